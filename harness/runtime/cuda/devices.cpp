// Initialisation, devices and contexts.
#include <algorithm>

#include "gpu/wait.h"
#include "runtime/cuda/handles.h"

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

cudaError_t reset(Context& context) {
  free_everything(context);
  context.peers.clear();
  context.active = false;
  return cudaSuccess;
}

// A null handle is the thread's context.
template <class Body>
cudaError_t with_context(CUcontext handle, Body body) {
  Context* context = handle != nullptr ? find_context(handle) : thread().context;
  return context != nullptr ? body(*context) : cudaErrorDeviceUninitialized;
}

cudaError_t push(Context& context) {
  thread().pushed_contexts.push_back(std::exchange(thread().context, &context));
  context.active = true;
  return cudaSuccess;
}

Context* pop() {
  auto& pushed = thread().pushed_contexts;
  Context* const top = std::exchange(thread().context, pushed.empty() ? nullptr : pushed.back());
  if (!pushed.empty()) pushed.pop_back();
  return top;
}

cudaError_t create_context(CUcontext* handle, unsigned flags, CUdevice device) {
  if (primary_context(device) == nullptr) return cudaErrorInvalidDevice;
  Context& context = make_context(device);
  context.flags = flags;
  RANKLE_TRY(give(handle, handle_of(&context)));
  return push(context);
}

}  // namespace

Context* rankle::cuda::find_context(CUcontext handle) {
  for (const auto& context : process().contexts) {
    if (handle_of(context.get()) == handle) return context.get();
  }
  return nullptr;
}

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

cudaError_t cudaDeviceReset() {
  return api(Needs::kDevices, [] { return reset(current_context()); });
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

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  return driver([&] {
    return with_device(device, [&](Context& context) {
      context.active = true;
      return give(handle, handle_of(&context));
    });
  });
}

// The runtime holds on to primary contexts until the process ends.
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return driver(Needs::kDevices, [&] { return with_device(device, [](Context&) { return cudaSuccess; }); });
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return driver(Needs::kDevices, [&] { return with_device(device, reset); });
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
  return driver([&] { return with_device(device, [&](Context& context) { return give(&context.flags, flags); }); });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return driver(Needs::kDevices, [&] {
    return with_device(device, [&](Context& context) {
      give_if_asked(flags, context.flags);
      return give(active, context.active);
    });
  });
}

CUresult cuCtxCreate_v2(CUcontext* handle, unsigned flags, CUdevice device) {
  return driver([&] { return create_context(handle, flags, device); });
}

CUresult rankleCtxCreateWithParameters(CUcontext* handle, const void* const* parameters, unsigned flags,
                                       CUdevice device) {
  return driver([&] {
    if (parameters != nullptr && parameters[0] != nullptr) not_modelled("with an execution affinity");
    return create_context(handle, flags, device);
  });
}

CUresult cuCtxDestroy(CUcontext handle) {
  return driver(Needs::kDevices, [&] {
    Context* context = find_context(handle);
    if (context == nullptr || context == primary_context(context->device)) return cudaErrorDeviceUninitialized;
    if (context == thread().context) pop();
    return reset(*context);
  });
}

CUresult cuCtxPushCurrent(CUcontext handle) {
  return driver(Needs::kDevices,
                [&] { return handle != nullptr ? with_context(handle, push) : cudaErrorInvalidValue; });
}

CUresult cuCtxPopCurrent(CUcontext* handle) {
  return driver(Needs::kDevices, [&] {
    RANKLE_TRY(ensure_context());
    give_if_asked(handle, handle_of(pop()));
    return cudaSuccess;
  });
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return driver(Needs::kDevices, [&] {
    if (handle == nullptr) return pop(), cudaSuccess;
    return with_context(handle, [](Context& context) { return make_current(context), cudaSuccess; });
  });
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  return driver(Needs::kDevices, [&] { return give(handle, handle_of(thread().context)); });
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext handle) {
  return driver(Needs::kDevices,
                [&] { return with_context(handle, [&](Context& c) { return give(device, c.device); }); });
}

CUresult cuCtxGetDevice(CUdevice* device) { return cuCtxGetDevice_v2(device, nullptr); }

CUresult cuCtxGetId(CUcontext handle, unsigned long long* id) {
  return driver(Needs::kDevices, [&] { return with_context(handle, [&](Context& c) { return give(id, c.topic); }); });
}

CUresult cuCtxGetApiVersion(CUcontext handle, unsigned* version) {
  return driver(Needs::kDevices, [&] { return with_context(handle, [&](Context&) { return give(version, 3020); }); });
}

CUresult cuCtxSynchronize_v2(CUcontext handle) {
  return driver([&] { return with_context(handle, [](Context& context) { return synchronize(context); }); });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  return driver(Needs::kContext,
                [&] { return flags == 0 ? enable_peer(find_context(peer), true) : cudaErrorInvalidValue; });
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
  return driver(Needs::kContext, [&] { return enable_peer(find_context(peer), false); });
}
}
