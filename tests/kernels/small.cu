// One kernel, in a program or in a library.
#include <cuda_runtime_api.h>

namespace {
__global__ void store(int* result) { *result = 42; }
}  // namespace

extern "C" int run_kernel() {
  int* result = nullptr;
  cudaDeviceProp properties{};
  if (cudaGetDeviceProperties(&properties, 0) != cudaSuccess || properties.major != 8) return 1;
  if (cudaMallocManaged(&result, sizeof *result) != cudaSuccess) return 2;
  store<<<1, 1>>>(result);
  return cudaDeviceSynchronize() == cudaSuccess && *result == 42 ? 0 : 3;
}
