// Initialisation, devices, their settings, and peer access.
#include <algorithm>

#include "gpu/wait.h"
#include "runtime/entry/cuda/handles.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

constexpr int kDriverVersion = 13000;
constexpr const char* kReconfigureAdvice = "configure the device before the first collective is queued";

cudaError_t enable_peer(Context* peer, bool enables) {
  Context& context = current_context();
  if (peer == nullptr || peer == &context) return cudaErrorInvalidDevice;
  host_step(context.topic, Access::kWrite);
  if (!enables) return std::erase(context.peers, peer) > 0 ? cudaSuccess : cudaErrorPeerAccessNotEnabled;
  if (std::count(context.peers.begin(), context.peers.end(), peer) > 0) return cudaErrorPeerAccessAlreadyEnabled;
  context.peers.push_back(peer);
  return cudaSuccess;
}

void reconfigure() {
  host_step(current_context().topic, Access::kRead);
  may_drain(current_context(), kReconfigureAdvice);
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned flags) {
  return driver(Needs::kNothing, [&] { return flags == 0 ? initialize() : cudaErrorInvalidValue; });
}

cudaError_t cudaDriverGetVersion(int* version) {
  return api(Needs::kNothing, [&] { return give(version, kDriverVersion); });
}

cudaError_t rankleRuntimeGetVersion11(int* version) {
  return api(Needs::kNothing, [&] { return give(version, 11080); });
}
cudaError_t rankleRuntimeGetVersion12(int* version) {
  return api(Needs::kNothing, [&] { return give(version, 12090); });
}
cudaError_t rankleRuntimeGetVersion13(int* version) {
  return api(Needs::kNothing, [&] { return give(version, kDriverVersion); });
}

cudaError_t cudaGetDeviceCount(int* count) {
  give_if_asked(count, 0);
  return api(Needs::kDevices, [&] { return give(count, process().primaries.size()); });
}

cudaError_t cudaGetDevice(int* device) {
  return api(Needs::kDevices, [&] { return give(device, thread().context != nullptr ? thread().context->device : 0); });
}

cudaError_t cudaSetDevice(int device) {
  return api(Needs::kDevices,
             [&] { return with_device(device, [](Context& context) { return make_current(context), cudaSuccess; }); });
}

cudaError_t cudaInitDevice(int device, unsigned, unsigned) {
  return api([&] { return with_device(device, [](Context& context) { return context.active = true, cudaSuccess; }); });
}

cudaError_t cudaSetDeviceFlags(unsigned flags) {
  return api(Needs::kContext, [&] { return give(&current_context().flags, flags); });
}

cudaError_t cudaGetDeviceFlags(unsigned* flags) {
  return api(Needs::kContext, [&] { return give(flags, current_context().flags); });
}

cudaError_t cudaDeviceSynchronize() {
  return api(Needs::kContext, [] { return synchronize(current_context()); });
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  return api(Needs::kContext, [&] {
    if (static_cast<size_t>(limit) >= std::size(current_context().limits)) return cudaErrorUnsupportedLimit;
    if (limit == cudaLimitStackSize) reconfigure();
    return give(&current_context().limits[limit], value);
  });
}

cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
  return api(Needs::kContext, [&] {
    const auto& limits = current_context().limits;
    return static_cast<size_t>(limit) < std::size(limits) ? give(value, limits[limit]) : cudaErrorUnsupportedLimit;
  });
}

cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache config) {
  return api(Needs::kContext, [&] {
    reconfigure();
    return give(&current_context().cache_config, config);
  });
}

cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* config) {
  return api(Needs::kContext, [&] { return give(config, current_context().cache_config); });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return api([&] {
    give_if_asked(least, 0);
    give_if_asked(greatest, kHighestPriority);
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return api(Needs::kDevices, [&] {
    if (primary_context(device) == nullptr || primary_context(peer) == nullptr) return cudaErrorInvalidDevice;
    return give(can, device != peer);
  });
}

cudaError_t cudaDeviceGetP2PAttribute(int* value, cudaDeviceP2PAttr attribute, int from, int to) {
  return api(Needs::kDevices, [&] {
    if (primary_context(from) == nullptr || primary_context(to) == nullptr || from == to) return cudaErrorInvalidDevice;
    return give(value, attribute == cudaDevP2PAttrAccessSupported || attribute == cudaDevP2PAttrNativeAtomicSupported);
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return api([&] { return flags == 0 ? enable_peer(primary_context(peer), true) : cudaErrorInvalidValue; });
}

cudaError_t cudaDeviceDisablePeerAccess(int peer) {
  return api([&] { return enable_peer(primary_context(peer), false); });
}

// There is nothing to profile, and no cache to reset.
cudaError_t cudaProfilerStart() {
  return api([] { return cudaSuccess; });
}

CUresult cuDeviceGet(CUdevice* handle, int device) {
  return driver(Needs::kDevices, [&] { return with_device(device, [&](Context&) { return give(handle, device); }); });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  return driver(Needs::kContext,
                [&] { return flags == 0 ? enable_peer(find_context(peer), true) : cudaErrorInvalidValue; });
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
  return driver(Needs::kContext, [&] { return enable_peer(find_context(peer), false); });
}
}
