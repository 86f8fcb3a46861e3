// Built as machine code alone. It succeeds only if its kernel takes time and does nothing.
__global__ void store(int* to) { *to = 1; }

int main() {
  int* value = nullptr;
  cudaEvent_t start, stop;
  float milliseconds = 0;
  cudaMallocManaged(&value, sizeof *value);
  cudaEventCreate(&start);
  cudaEventCreate(&stop);
  cudaEventRecord(start);
  store<<<1, 1>>>(value);
  cudaEventRecord(stop);
  cudaDeviceSynchronize();
  cudaEventElapsedTime(&milliseconds, start, stop);
  return cudaGetLastError() == cudaSuccess && *value == 0 && milliseconds >= 0.01F ? 0 : 1;
}
