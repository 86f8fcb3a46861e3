// CUDA arrays. Their layout is opaque to programs, so each is device memory with its rows one after another.
#pragma once

#include "runtime/entry/cuda/copies.h"

namespace rankle::cuda {

struct Array {
  uint64_t address = 0;
  cudaChannelFormatDesc format{};
  cudaExtent extent{};  // As it was asked for: in elements, with 0 for a dimension that it lacks.
  unsigned flags = 0;
};

// Null if the handle is not an array's.
std::shared_ptr<Array> find_array(cudaArray_const_t handle);
// 0 if no array or texture can have this format.
uint32_t element_bytes(const cudaChannelFormatDesc& format);

// For a copy that names an array. `copy` has its other side already.
cudaError_t place_arrays(const cudaMemcpy3DParms& parameters, Copy& copy);

}  // namespace rankle::cuda
