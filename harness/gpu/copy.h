// Copies and memsets, and when they make the host wait ("API synchronization behavior" in the CUDA reference).
#pragma once

#include "gpu/stream.h"

namespace rankle::gpu {

// Rows of `width` bytes, in layers of `height` rows.
struct Extent {
  uint64_t width = 0;
  uint64_t height = 1;
  uint64_t depth = 1;
};

struct Place {
  uint64_t address = 0;
  uint64_t row_pitch = 0;
  uint64_t layer_pitch = 0;
};

struct Copy {
  Place to;
  Place from;
  Extent extent;
  cudaMemcpyKind kind = cudaMemcpyDefault;
};

struct Fill {
  Place to;
  Extent extent;
  uint32_t value = 0;
  uint32_t value_bytes = 1;
};

// `asynchronous` is whether the call's name ends in Async.
cudaError_t copy(const Copy& what, Stream& stream, bool asynchronous);
cudaError_t fill(const Fill& what, Stream& stream, bool asynchronous);
// cudaMemcpyPeer: a barrier for all work in the stream's context and in these two.
cudaError_t copy_between(const Copy& what, Stream& stream, Context& to, Context& from);

// For graphs. Pageable memory is read and written when the task runs.
cudaError_t make_task(const Copy& what, Task& task);
cudaError_t make_task(const Fill& what, Task& task);

}  // namespace rankle::gpu
