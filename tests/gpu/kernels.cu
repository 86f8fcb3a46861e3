// The rules for kernels and modules, and the driver API.
#include <cuda.h>
#include <dlfcn.h>

#include <cassert>

#include "gpu_test.h"

__device__ float offset;
__managed__ int counter;

__global__ void add(float* data, float value) { data[threadIdx.x] += value + offset; }
__global__ void count() { atomicAdd(&counter, 1); }
__global__ void check_positive(const float* data) { assert(*data > 0); }
__global__ void await_flag(volatile float* flag, const float* data, float* result) {
  while (*flag == 0) {
  }
  *result = *data;
}

constexpr const char* kPtx = R"(.version 7.0
.target sm_70
.address_size 64
.visible .entry store(.param .u64 to, .param .u32 value) {
  .reg .b64 %address; .reg .b32 %value;
  ld.param.u64 %address, [to]; ld.param.u32 %value, [value]; st.global.u32 [%address], %value; ret;
})";

void load_eagerly() { OK(setenv("CUDA_MODULE_LOADING", "EAGER", 1)); }

BEHAVIOUR(kernel_results) {
  float* data = on_device(1);
  const float ten = 10;
  cudaEvent_t start = new_event(), stop = new_event();
  float milliseconds = 0;
  counter = 5;
  OK(cudaMemcpyToSymbol(offset, &ten, sizeof ten), cudaEventRecord(start));
  add<<<1, kCount>>>(data, 2);
  OK(cudaEventRecord(stop));
  for (int stream = 0; stream < 2; ++stream) count<<<2, 8, 0, new_stream()>>>();
  OK(cudaDeviceSynchronize(), cudaEventElapsedTime(&milliseconds, start, stop));
  CHECK(value_at(data + kCount - 1, nullptr) == 13 && counter == 37 && milliseconds > 0);
  add<<<1, 2048>>>(data, 0);
  CHECK(cudaGetLastError() == cudaErrorInvalidConfiguration);
}

BEHAVIOUR(kernel_races_with_a_collective) {
  load_eagerly();
  const Ranks ranks(1);
  add<<<1, 4, 0, new_stream()>>>(ranks[0].data + (bad ? kCount - 1 : kCount), 1);
  OK(ranks[0].all_reduce(), cudaDeviceSynchronize());
}

BEHAVIOUR(kernel_polls_a_flag) {
  load_eagerly();
  float* data = on_device();
  cudaStream_t waiter = new_stream(), writer = new_stream();
  await_flag<<<1, 1, 0, waiter>>>(data, data + 1, data + 2);
  add<<<1, 1, 0, writer>>>(data + 1, 7);
  if (!bad) OK(cudaMemsetAsync(data, 1, sizeof(float), writer));
  CHECK(value_at(data + 2, waiter) == 7);
}

BEHAVIOUR(kernel_uses_freed_memory) {
  float* data = on_device();
  if (bad) OK(cudaFree(data));
  add<<<1, 1>>>(data, 1);
  OK(cudaDeviceSynchronize());
}

BEHAVIOUR(kernel_needs_peer_access) {
  float* data = on_device();
  OK(cudaSetDevice(1));
  if (!bad) OK(cudaDeviceEnablePeerAccess(0, 0));
  add<<<1, 1>>>(data, 1);
  OK(cudaDeviceSynchronize());
}

BEHAVIOUR(kernel_errors_stick) {
  check_positive<<<1, 1>>>(on_device(-1));
  void* more = nullptr;
  CHECK(cudaDeviceSynchronize() == cudaErrorAssert);
  CHECK(cudaGetLastError() == cudaErrorAssert && cudaGetLastError() == cudaErrorAssert);
  on_threads(1, [&](int) { CHECK(cudaMalloc(&more, 4) == cudaErrorAssert); });
}

BEHAVIOUR(blocking_launches) {
  OK(setenv("CUDA_LAUNCH_BLOCKING", "1", 1));
  check_positive<<<1, 1>>>(on_device(-1));
  CHECK(cudaGetLastError() == cudaErrorAssert);
}

BEHAVIOUR(lazy_loading) {
  float* data = on_device();
  cudaFuncAttributes attributes{};
  OK(cudaSetDevice(bad ? 1 : 0), cudaFuncGetAttributes(&attributes, add));
  const Unfinished collective;
  add<<<1, 1, 0, new_stream()>>>(data, 1);
}

BEHAVIOUR(eager_loading) {
  load_eagerly();
  lazy_loading(true);
}

BEHAVIOUR(loading_holds_other_threads) {
  float* data = on_device();
  cudaStream_t busy = new_stream(), other = new_stream();
  keep_busy_for_a_minute(busy);
  on_threads(2, [&](int thread) {
    if (thread == 0) return add<<<1, 1, 0, busy>>>(data, 1);
    sleep(1);
    CHECK(!takes_long([&] { OK(cudaMemsetAsync(data + 1, 0, 4, other)); }));
  });
}

BEHAVIOUR(module_load_behind_a_collective) {
  const Unfinished collective;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  OK(cuModuleLoadData(&module, kPtx));
  if (bad) OK(cuModuleGetFunction(&function, module, "store"));
  OK(cuModuleUnload(module));
}

BEHAVIOUR(driver_api) {
  CUcontext context = nullptr, current = nullptr;
  CUdeviceptr data = 0;
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  CUstream stream = nullptr;
  unsigned value = 42;
  int device = 0;
  void* arguments[] = {&data, &value};
  CHECK(cuDeviceGetCount(&device) == CUDA_ERROR_NOT_INITIALIZED);
  OK(cuInit(0));
  CHECK(cuMemAlloc(&data, 4) == CUDA_ERROR_INVALID_CONTEXT);
  OK(cuDevicePrimaryCtxRetain(&context, 1), cuCtxPushCurrent(context), cudaGetDevice(&device), cudaGetLastError());
  CHECK(device == 1);
  OK(cuMemAlloc(&data, 8), cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), cuMemsetD32Async(data, 7, 2, stream));
  CHECK(cuLibraryLoadData(&library, "no image", nullptr, nullptr, 0, nullptr, nullptr, 0) != CUDA_SUCCESS);
  OK(cuLibraryLoadData(&library, kPtx, nullptr, nullptr, 0, nullptr, nullptr, 0));
  CHECK(cuLibraryGetKernel(&kernel, library, "missing") == CUDA_ERROR_NOT_FOUND);
  OK(cuLibraryGetKernel(&kernel, library, "store"));
  OK(cuLaunchKernel(reinterpret_cast<CUfunction>(kernel), 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));

  decltype(&cuMemcpyDtoH) copy = nullptr;
  unsigned result[2] = {};
  OK(cuGetProcAddress("cuMemcpyDtoH", reinterpret_cast<void**>(&copy), 12000, 0, nullptr));
  CHECK(copy == dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemcpyDtoH_v2"));
  if (!bad) OK(cuStreamSynchronize(stream));
  OK(copy(result, data, sizeof result), cuCtxSynchronize(), cuMemFree(data), cuCtxPopCurrent(&current));
  CHECK(result[0] == 42 && result[1] == 7 && current == context);
}

// The offsets are those of multiProcessorCount and reservedSharedMemPerBlock in each version's driver_types.h.
BEHAVIOUR(runtime_versions) {
  const auto check = [](const char* soname, const char* call, int expected, size_t count_at, size_t last_at,
                        size_t size) {
    void* runtime = dlopen(soname, RTLD_NOW);
    int version = 0;
    std::vector<int> words(300, -1);
    OK(reinterpret_cast<int (*)(int*)>(dlvsym(runtime, "cudaRuntimeGetVersion", soname))(&version));
    OK(reinterpret_cast<int (*)(void*, int)>(dlsym(runtime, call))(words.data(), 0));
    CHECK(version / 1000 == expected && words[count_at / 4] == 8 && words[last_at / 4] == 1024 &&
          words[size / 4] == -1);
  };
  check("libcudart.so.11.0", "cudaGetDeviceProperties", 11, 388, 720, 728);
  check("libcudart.so.12", "cudaGetDeviceProperties_v2", 12, 388, 720, 1032);
  check("libcudart.so.13", "cudaGetDeviceProperties", 13, offsetof(cudaDeviceProp, multiProcessorCount),
        offsetof(cudaDeviceProp, reservedSharedMemPerBlock), sizeof(cudaDeviceProp));
}
