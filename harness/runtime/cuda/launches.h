// The descriptions of launches, which graphs use too.
#pragma once

#include "runtime/cuda/handles.h"

namespace rankle::cuda {

// `extra` is the driver's list of options, which may hold the arguments as one buffer.
Launch make_launch(dim3 grid, dim3 block, size_t shared_bytes, void** arguments, void** extra = nullptr);

// The function is loaded first.
template <class Body>
cudaError_t with_function(const void* handle, Body body) {
  Function* function = find_function(handle);
  if (function == nullptr) return is_driver_call() ? cudaErrorInvalidResourceHandle : cudaErrorInvalidDeviceFunction;
  if (function->module->context == nullptr) RANKLE_TRY(ensure_context());
  RANKLE_TRY(load(*function, function->module->context != nullptr ? *function->module->context : current_context()));
  return body(*function);
}

}  // namespace rankle::cuda
