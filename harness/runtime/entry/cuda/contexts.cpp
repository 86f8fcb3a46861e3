// Contexts, primary or not.
#include "gpu/wait.h"
#include "runtime/entry/cuda/handles.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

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

cudaError_t cudaDeviceReset() {
  return api(Needs::kDevices, [] { return reset(current_context()); });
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
}
