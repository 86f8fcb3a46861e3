// NVML: the calls with which frameworks count and name GPUs before they start CUDA. The toolkit may lack nvml.h, so
// the few types and numbers that they need are repeated here. Programs find NVML's calls with dlsym, and so learn
// which are missing.
#include <cuda.h>

#include <cstdio>
#include <cstring>

#include "runtime/core/api.h"

namespace {

enum Result : int {  // NOLINT(performance-enum-size): it is nvmlReturn_t.
  kSuccess = 0,
  kInvalidArgument = 2,
  kNotSupported = 3,
  kNotFound = 6,
  kInsufficientSize = 7,
  kDriverNotLoaded = 9,
};

// A handle is the GPU's number plus one. Unlike CUDA, NVML ignores CUDA_VISIBLE_DEVICES.
using Device = uintptr_t;

uint32_t gpus() { return rankle::runtime::controlled() ? rankle::runtime::the_world().settings().gpus : 0; }
bool exists(Device device) { return device - 1 < gpus(); }

template <class T, class Value>
Result give(T* place, Value value) {
  if (place == nullptr) return kInvalidArgument;
  *place = value;
  return kSuccess;
}

Result give_text(Device device, char* buffer, unsigned size, const char* text) {
  if (!exists(device) || buffer == nullptr) return kInvalidArgument;
  return std::snprintf(buffer, size, "%s", text) < static_cast<int64_t>(size) ? kSuccess : kInsufficientSize;
}

}  // namespace

extern "C" {

int nvmlInit_v2() { return gpus() > 0 ? kSuccess : kDriverNotLoaded; }
int nvmlInit() { return nvmlInit_v2(); }
int nvmlInitWithFlags(unsigned) { return nvmlInit_v2(); }
int nvmlShutdown() { return kSuccess; }
const char* nvmlErrorString(int result) { return result == kSuccess ? "Success" : "Refused by the stand-in NVML"; }

int nvmlSystemGetCudaDriverVersion_v2(int* version) { return give(version, CUDA_VERSION); }
int nvmlDeviceGetCount_v2(unsigned* count) { return give(count, gpus()); }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device* device) {
  return index < gpus() ? give(device, index + 1) : kInvalidArgument;
}

int nvmlDeviceGetIndex(Device device, unsigned* index) {
  return exists(device) ? give(index, device - 1) : kInvalidArgument;
}

// The bus ids, names and UUIDs are those that properties.cpp gives through CUDA.
int nvmlDeviceGetHandleByPciBusId_v2(const char* id, Device* device) {
  unsigned domain = 0, bus = 0;
  if (id == nullptr || std::sscanf(id, "%8x:%2x:", &domain, &bus) != 2) return kInvalidArgument;
  const Device found = Device{domain} * 256 + bus + 1;
  return exists(found) ? give(device, found) : kNotFound;
}

int nvmlDeviceGetName(Device device, char* name, unsigned size) {
  return give_text(device, name, size, "rankle virtual GPU");
}

int nvmlDeviceGetUUID(Device device, char* uuid, unsigned size) {
  char text[48];
  std::snprintf(text, sizeof text, "GPU-72616e6b-6c65-0000-0000-0000%08x", __builtin_bswap32(device - 1));
  return give_text(device, uuid, size, text);
}

// PyTorch insists that these exist. A real GPU may refuse them too.
int nvmlDeviceGetNvLinkRemoteDeviceType(Device, unsigned, void*) { return kNotSupported; }
int nvmlDeviceGetNvLinkRemotePciInfo_v2(Device, unsigned, void*) { return kNotSupported; }
int nvmlDeviceGetComputeRunningProcesses(Device, unsigned*, void*) { return kNotSupported; }
}
