// Its own names are the same as those of separate.cu.
#include "kernels/separate.h"

__device__ int total = 20;

namespace {
__device__ int own = 2;
__device__ __noinline__ int helper() { return own; }
}  // namespace

__device__ int twice(int value) { return value * helper() + shared_helper() - 1000; }
