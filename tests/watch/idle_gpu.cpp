// Stands in for CUDA and NCCL where the watcher must run in real time. Every call returns at once, except that a
// synchronisation waits while the file named by HOLD exists.
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "idle_gpu.h"

namespace {

std::atomic<long> handles = 0x1000;

int make(void** handle) {
  *handle = reinterpret_cast<void*>(handles += 16);
  return 0;
}

bool held() {
  static const char* const path = std::getenv("HOLD");
  return path && access(path, F_OK) == 0;
}

int synchronize() {
  while (held()) usleep(5000);
  return 0;
}

}  // namespace

int cudaDeviceSynchronize() { return synchronize(); }
int cuCtxSynchronize() { return synchronize(); }
// Like the driver, it gives its own function, whatever has been preloaded.
int cuGetProcAddress_v2(const char*, void** function, int, unsigned long, void*) {
  *function = reinterpret_cast<void*>(synchronize);
  return 0;
}
int cudaStreamSynchronize(void*) { return synchronize(); }
int cudaEventSynchronize(void*) { return synchronize(); }
int cudaEventQuery(void*) { return held() ? kNotReady : 0; }
int cudaStreamCreateWithFlags(void** stream, unsigned) { return make(stream); }
int cudaEventCreate(void** event) { return make(event); }
int cudaEventRecord(void*, void*) { return 0; }
int cudaStreamWaitEvent(void*, void*, unsigned) { return 0; }
int cudaLaunchKernel(const void*, Dim3, Dim3, void**, size_t, void*) { return 0; }
int ncclCommInitRank(void** comm, int, UniqueId, int) { return make(comm); }
int ncclAllReduce(const void*, void*, size_t, int type, int, void*, void*) {
  return type == kFloat ? 0 : kInvalidArgument;
}
int ncclBroadcast(const void*, void*, size_t, int, int, void*, void*) { return 0; }
int ncclSend(const void*, size_t, int, int, void*, void*) { return 0; }
int ncclRecv(void*, size_t, int, int, void*, void*) { return 0; }
