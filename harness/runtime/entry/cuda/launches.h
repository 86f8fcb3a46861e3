// The descriptions of launches, which graphs use too.
#pragma once

#include "runtime/entry/cuda/handles.h"
#include "runtime/entry/cuda/operators.h"

namespace rankle::cuda {

// `extra` is the driver's list of options, which may hold the arguments as one buffer.
Launch make_launch(dim3 grid, dim3 block, size_t shared_bytes, void** arguments, void** extra = nullptr);

// The function is loaded first.
template <class Body>
cudaError_t with_function(const void* handle, Body body) {
  Function* function = find_function(handle);
  if (function == nullptr) return is_driver_call() ? cudaErrorInvalidResourceHandle : cudaErrorInvalidDeviceFunction;
  if (function->module->context == nullptr) RANKLE_TRY(ensure_context());
  Context& context = function->module->context != nullptr ? *function->module->context : current_context();
  RANKLE_TRY(replaces_kernels() ? load_unread(*function, context) : load(*function, context));
  return body(replaces_kernels() ? blank_kernel() : *function);
}

}  // namespace rankle::cuda
