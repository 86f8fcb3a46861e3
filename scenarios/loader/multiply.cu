#include "multiply.h"

namespace scenarios {

__global__ void multiply_kernel(float* out, const float* in, float factor, unsigned size) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < size) out[index] = in[index] * factor;
}

cudaError_t multiply(float* out, const float* in, float factor, unsigned size, cudaStream_t stream) {
  constexpr unsigned kBlockSize = 32;
  multiply_kernel<<<(size + kBlockSize - 1) / kBlockSize, kBlockSize, 0, stream>>>(out, in, factor, size);
  return cudaGetLastError();
}

}  // namespace scenarios
