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

BEHAVIOUR(kernel_that_cannot_run) {
  constexpr const char* kHalfKnown = R"(.version 7.0
.target sm_70
.address_size 64
.visible .entry half_known(.param .u64 to) {
  .reg .b64 %address; .reg .b32 %value;
  ld.param.u64 %address, [to]; st.global.u32 [%address], 1;
  vmad.u32.u32.u32 %value, 1, 2, 3; st.global.u32 [%address+4], 1; ret;
})";
  auto* data = reinterpret_cast<int*>(on_device());
  void* arguments[] = {&data};
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  OK(cuModuleLoadData(&module, kHalfKnown), cuModuleGetFunction(&function, module, "half_known"));
  OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  CHECK(value_at(data, nullptr) == 1 && value_at(data + 1, nullptr) == 0);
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

// Two blocks of memory, side by side in one range of addresses.
struct Mapped {
  Mapped() {
    OK(cudaFree(nullptr), cuMemGetAllocationGranularity(&size, &where, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    OK(cuMemAddressReserve(&base, 4 * size, 0, 0, 0));
    for (int i = 0; i < 2; ++i)
      OK(cuMemCreate(&blocks[i], size, &where, 0), cuMemMap(base + i * size, size, 0, blocks[i], 0));
  }
  CUresult open(CUdeviceptr begin, size_t bytes) const {
    const CUmemAccessDesc right{where.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return cuMemSetAccess(begin, bytes, &right, 1);
  }
  float* at(size_t bytes) const { return reinterpret_cast<float*>(base + bytes); }

  CUmemAllocationProp where{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  size_t size = 0;
  CUdeviceptr base = 0;
  CUmemGenericAllocationHandle blocks[2] = {};
};

BEHAVIOUR(mapped_memory) {
  const Mapped m;
  CUmemGenericAllocationHandle odd = 0;
  size_t free = 0, total = 0;
  CHECK(cuMemCreate(&odd, m.size + 4096, &m.where, 0) == CUDA_ERROR_INVALID_VALUE);
  CHECK(cuMemMap(m.base, m.size, 0, m.blocks[1], 0) == CUDA_ERROR_INVALID_VALUE);
  CHECK(m.open(m.base, 3 * m.size) == CUDA_ERROR_INVALID_VALUE);
  CHECK(cuMemUnmap(m.base, m.size / 2) == CUDA_ERROR_INVALID_VALUE);
  CHECK(cuMemAddressFree(m.base, 4 * m.size) == CUDA_ERROR_INVALID_VALUE);
  OK(m.open(m.base, (bad ? 1 : 2) * m.size));
  add<<<1, 2>>>(m.at(m.size - sizeof(float)), 5);
  OK(cudaDeviceSynchronize());

  // A block keeps its contents when it moves, and its memory until it is both unmapped and released.
  OK(cuMemUnmap(m.base + m.size, m.size), cuMemMap(m.base + 3 * m.size, m.size, 0, m.blocks[1], 0));
  OK(m.open(m.base + 3 * m.size, m.size), cuMemRelease(m.blocks[0]), cuMemRelease(m.blocks[1]));
  CHECK(value_at(m.at(3 * m.size), nullptr) == 5);
  OK(cuMemUnmap(m.base, m.size), cudaMemGetInfo(&free, &total));
  CHECK(total - free >= m.size && total - free < 2 * m.size);
  OK(cuMemUnmap(m.base + 3 * m.size, m.size), cuMemAddressFree(m.base, 4 * m.size));
}

BEHAVIOUR(unmap_does_not_wait) {
  const Mapped m;
  OK(m.open(m.base, 2 * m.size), cudaMemsetAsync(m.at(bad ? m.size : 0), 1, 8, new_stream()));
  OK(cuMemUnmap(m.base + m.size, m.size), cudaDeviceSynchronize());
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
