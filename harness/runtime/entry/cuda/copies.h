// The runtime's descriptions of copies, which graphs use too.
#pragma once

#include "gpu/copy.h"
#include "runtime/entry/cuda/handles.h"

namespace rankle::cuda {

inline Copy linear_copy(const void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return {{address_of(to)}, {address_of(from)}, {bytes}, kind};
}

cudaError_t translate(const cudaMemcpy3DParms* parameters, Copy& copy);

}  // namespace rankle::cuda
