// The few calls of CUDA and NCCL that idle_gpu.cpp has, with the same binary interface.
#pragma once

#include <cstddef>

constexpr int kFloat = 7;
constexpr int kNotReady = 600;
constexpr int kInvalidArgument = 4;
constexpr unsigned kNonBlocking = 1;

struct Dim3 {
  unsigned x, y, z;
};

struct UniqueId {
  char bytes[128];
};

extern "C" {
int cudaDeviceSynchronize();
int cuCtxSynchronize();
int cuGetProcAddress_v2(const char* name, void** function, int version, unsigned long flags, void* status);
int cudaStreamSynchronize(void* stream);
int cudaEventSynchronize(void* event);
int cudaEventQuery(void* event);
int cudaStreamCreateWithFlags(void** stream, unsigned flags);
int cudaEventCreate(void** event);
int cudaEventRecord(void* event, void* stream);
int cudaStreamWaitEvent(void* stream, void* event, unsigned flags);
int cudaLaunchKernel(const void* kernel, Dim3 grid, Dim3 block, void** arguments, size_t shared, void* stream);
int ncclCommInitRank(void** comm, int size, UniqueId id, int rank);
int ncclAllReduce(const void* in, void* out, size_t count, int type, int op, void* comm, void* stream);
int ncclBroadcast(const void* in, void* out, size_t count, int type, int root, void* comm, void* stream);
int ncclSend(const void* in, size_t count, int type, int peer, void* comm, void* stream);
int ncclRecv(void* out, size_t count, int type, int peer, void* comm, void* stream);
}
