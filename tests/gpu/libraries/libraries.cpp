// cuBLAS, cuBLASLt, cuRAND and NVML on the virtual GPUs.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <curand.h>
#include <dlfcn.h>

#include <string>

#include "gpu/gpu_test.h"

namespace {

using Floats = std::vector<float>;
constexpr float kZero = 0, kOne = 1, kTwo = 2;

float* upload(const Floats& values) {
  float* data = on_device(0, values.size());
  OK(cudaMemcpy(data, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice), cudaDeviceSynchronize());
  return data;
}

bool holds(const float* data, const Floats& expected) {
  Floats actual(expected.size());
  OK(cudaDeviceSynchronize(), cudaMemcpy(actual.data(), data, actual.size() * sizeof(float), cudaMemcpyDeviceToHost));
  return actual == expected;
}

cublasHandle_t new_handle() {
  cublasHandle_t handle = nullptr;
  OK(cublasCreate(&handle), cublasSetStream(handle, new_stream()));
  return handle;
}

template <class... Arguments>
int nvml(const char* name, Arguments... arguments) {
  void* function = dlsym(dlopen("libnvidia-ml.so.1", RTLD_NOW), name);
  CHECK(function != nullptr);
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

}  // namespace

BEHAVIOUR(random_numbers) {
  curandGenerator_t on_gpu = nullptr, on_host = nullptr;
  OK(curandCreateGenerator(&on_gpu, CURAND_RNG_PSEUDO_DEFAULT), curandSetPseudoRandomGeneratorSeed(on_gpu, 7));
  OK(curandCreateGeneratorHost(&on_host, CURAND_RNG_PSEUDO_DEFAULT), curandSetPseudoRandomGeneratorSeed(on_host, 7));
  Floats expected(16);
  float* numbers = upload(expected);
  OK(curandSetStream(on_gpu, new_stream()), curandGenerateUniform(on_gpu, numbers, expected.size()));
  if (bad) OK(cudaMemsetAsync(numbers, 0, sizeof(float), new_stream()));
  OK(curandGenerateUniform(on_host, expected.data(), expected.size()));
  CHECK(expected[0] != 0 && holds(numbers, expected));
  OK(curandDestroyGenerator(on_gpu), curandDestroyGenerator(on_host));
}

BEHAVIOUR(products) {
  cublasHandle_t handle = new_handle();
  const float* a = upload({1, 2, 3, 4, 5, 6});  // Columns (1, 2), (3, 4) and (5, 6).
  float* c = upload({1, 1, 9, 1, 1, 9});
  OK(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_T, 2, 2, 3, &kTwo, a, 2, a, 2, &kOne, c, 3));
  CHECK(holds(c, {71, 89, 9, 89, 113, 9}));
  OK(cublasSgemmStridedBatched(handle, CUBLAS_OP_T, CUBLAS_OP_N, 1, 1, 2, &kOne, a, 2, 2, a, 2, 0, &kZero, c, 1, 2, 3));
  CHECK(holds(c, {5, 89, 11, 89, 17, 9}));
  OK(cublasSgemv(handle, CUBLAS_OP_T, 2, 3, &kOne, a, 2, a, -1, &kZero, c, 1));
  CHECK(holds(c, {4, 10, 16}));
  float dot = 0;
  OK(cublasSdot(handle, 3, a, 2, a, 1, &dot));
  CHECK(dot == 22);
  OK(cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE));
  OK(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, a + 1, a + 2, 1, a + 3, 1, a + 4, c, 1));
  CHECK(holds(c, {44}));
  CHECK(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, a, a, 1, a, 2, a, c, 2) == CUBLAS_STATUS_INVALID_VALUE);
  OK(cublasDestroy(handle));
}

BEHAVIOUR(epilogue) {
  const float *a = upload({1, 2, 3, 4}), *bias = upload({-8, 100});
  float* d = upload({0, 0, 0, 0});
  cublasLtHandle_t handle = nullptr;
  cublasLtMatmulDesc_t how = nullptr;
  cublasLtMatrixLayout_t layout = nullptr;
  const cublasLtEpilogue_t steps = CUBLASLT_EPILOGUE_RELU_BIAS;
  OK(cublasLtCreate(&handle), cublasLtMatmulDescCreate(&how, CUBLAS_COMPUTE_32F, CUDA_R_32F),
     cublasLtMatrixLayoutCreate(&layout, CUDA_R_32F, 2, 2, 2));
  OK(cublasLtMatmulDescSetAttribute(how, CUBLASLT_MATMUL_DESC_EPILOGUE, &steps, sizeof steps),
     cublasLtMatmulDescSetAttribute(how, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias));
  OK(cublasLtMatmul(handle, how, &kOne, a, layout, a, layout, &kZero, d, layout, d, layout, nullptr, nullptr, 0,
                    nullptr));
  CHECK(holds(d, {0, 110, 7, 122}));
}

// Two products write every other element of one buffer. In the bad form they write the same ones.
BEHAVIOUR(interleaved_results) {
  const float* a = upload({1, 2});
  float* c = on_device();
  for (float* start : {c, c + (bad ? 0 : 1)}) {
    OK(cublasSgemm(new_handle(), CUBLAS_OP_N, CUBLAS_OP_N, 1, 2, 1, &kOne, a, 1, a, 1, &kZero, start, 2));
  }
  OK(cudaDeviceSynchronize());
}

BEHAVIOUR(result_fits) {
  const float* a = on_device();
  OK(cublasSgemv(new_handle(), CUBLAS_OP_N, 4, 4, &kOne, a, 4, a, 1, &kZero, on_device(0, bad ? 3 : 4), 1));
  OK(cudaDeviceSynchronize());
}

BEHAVIOUR(unmodelled) { cublasSscal(new_handle(), 1, &kOne, on_device(), 1); }

BEHAVIOUR(nvml_agrees_with_cuda) {
  unsigned count = 0;
  OK(nvml("nvmlInit_v2"), nvml("nvmlDeviceGetCount_v2", &count));
  CHECK(count == 2);
  cudaDeviceProp properties{};
  char bus[32], name[96], uuid[96];
  void *by_index = nullptr, *by_bus = nullptr;
  OK(cudaGetDeviceProperties(&properties, 1), cudaDeviceGetPCIBusId(bus, sizeof bus, 1));
  OK(nvml("nvmlDeviceGetHandleByIndex_v2", 1U, &by_index), nvml("nvmlDeviceGetHandleByPciBusId_v2", bus, &by_bus));
  OK(nvml("nvmlDeviceGetName", by_bus, name, 96U), nvml("nvmlDeviceGetUUID", by_bus, uuid, 96U));
  CHECK(by_index == by_bus && std::string(name) == properties.name);
  std::string digits = uuid + 4;
  std::erase(digits, '-');
  for (int index = 0; index < 16; ++index) {
    CHECK(std::stoi(digits.substr(2 * index, 2), nullptr, 16) == static_cast<uint8_t>(properties.uuid.bytes[index]));
  }
  CHECK(nvml("nvmlDeviceGetHandleByIndex_v2", 2U, &by_index) != 0);
}
