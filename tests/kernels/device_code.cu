// What kernels can do beyond computing: wait, meet other kernels, allocate, launch, and use textures and tensor cores.
#include <cuda_bf16.h>
#include <mma.h>

#include <cuda/atomic>
#include <cuda/barrier>

#include "gpu/gpu_test.h"

namespace {

template <class T>
T* managed(size_t count = 1) {
  T* data = nullptr;
  OK(setenv("CUDA_MODULE_LOADING", "EAGER", 1), cudaMallocManaged(&data, count * sizeof(T)));
  return data;
}

using Flag = cuda::atomic_ref<int, cuda::thread_scope_system>;

__device__ uint64_t nanoseconds() { return cuda::std::chrono::system_clock::now().time_since_epoch().count(); }

__global__ void wait_by_backoff(int* flag) { Flag(*flag).wait(0); }

__global__ void wait_and_count(volatile int* flag, int* rounds) {
  int count = 0;
  while (*flag == 0) ++count;
  *rounds = count;
}

__global__ void wait_a_second(volatile int* flag, int* timed_out) {
  const uint64_t start = nanoseconds();
  while (*flag == 0 && nanoseconds() - start < 1'000'000'000) __nanosleep(1'000'000);
  *timed_out = *flag == 0;
}

__global__ void produce(int* data, volatile int* flag, bool flag_first) {
  if (flag_first) *flag = 1;
  __threadfence();
  *data = 42;
  __threadfence();
  if (!flag_first) *flag = 1;
}

__global__ void consume(const int* data, volatile int* flag, int* result) {
  while (*flag == 0) {
  }
  __threadfence();
  *result = *data;
}

__global__ void increment(volatile int* total, int* lock) {
  while (lock != nullptr && atomicCAS(lock, 0, 1) != 0) {
  }
  *total = *total + 1;
  if (lock != nullptr) ++lock[1];
  __threadfence();
  if (lock != nullptr) atomicExch(lock, 0);
}

__global__ void count_often(int* total) {
  for (int round = 0; round < 100; ++round) atomicAdd(total, round);
}

__global__ void rotate(int* data) {
  __shared__ int staged[64];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (threadIdx.x == 0) init(&barrier, blockDim.x);
  __syncthreads();
  for (int round = 0; round < 3; ++round) {
    cuda::memcpy_async(&staged[threadIdx.x], &data[threadIdx.x], cuda::aligned_size_t<4>(4), barrier);
    barrier.arrive_and_wait();
    data[threadIdx.x] = staged[(threadIdx.x + 11) % 64];
    barrier.wait(barrier.arrive());
  }
}

__global__ void make_block(int** block, size_t bytes) {
  *block = static_cast<int*>(malloc(bytes));
  if (*block != nullptr) **block = 7;
}
__global__ void read_block(int** block, int* result) { *result = **block; }
__global__ void free_block(int** block) { free(*block); }

namespace wmma = nvcuda::wmma;

// D = 2 * (A * B + C), with A by rows and B by columns.
template <int kM, int kN, int kK, class Tag, class In, class Out>
__global__ void multiply(const In* a, const In* b, Out* c) {
  wmma::fragment<wmma::matrix_a, kM, kN, kK, Tag, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, kM, kN, kK, Tag, wmma::col_major> right;
  wmma::fragment<wmma::accumulator, kM, kN, kK, Out> sum;
  wmma::load_matrix_sync(left, a, 32);
  wmma::load_matrix_sync(right, b, 32);
  wmma::load_matrix_sync(sum, c, 32, wmma::mem_row_major);
  wmma::mma_sync(sum, left, right, sum);
  for (Out& element : sum.x) element = element + element;
  wmma::store_matrix_sync(c, sum, 32, wmma::mem_col_major);
}

template <int kM, int kN, int kK, class In, class Out, class Tag = In>
void check_product() {
  In *a = managed<In>(1024), *b = managed<In>(1024);
  Out* c = managed<Out>(1024);
  for (int i = 0; i < 1024; ++i) a[i] = In(i % 7 - 3), b[i] = In(i % 5 - 1), c[i] = Out(i % 11);
  multiply<kM, kN, kK, Tag><<<1, 32>>>(a, b, c);
  OK(cudaDeviceSynchronize());
  for (int row = 0; row < kM; ++row) {
    for (int column = 0; column < kN; ++column) {
      int sum = (row * 32 + column) % 11;
      for (int k = 0; k < kK; ++k) sum += ((row * 32 + k) % 7 - 3) * ((column * 32 + k) % 5 - 1);
      CHECK(static_cast<float>(c[column * 32 + row]) == 2 * sum);
    }
  }
}

__global__ void fill_surface(cudaSurfaceObject_t surface) {
  surf2Dwrite(10.0F * threadIdx.y + threadIdx.x, surface, 4 * threadIdx.x, threadIdx.y);
}
__global__ void sample(cudaTextureObject_t texture, float x, float y, float* result) {
  *result = tex2D<float>(texture, x, y);
}

__global__ void scale(const float* from, float* to) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  to[index] = 2 * from[index];
}

}  // namespace

BEHAVIOUR(polling_kernels_let_the_host_run) {
  int* data = managed<int>(4);
  wait_by_backoff<<<1, 1, 0, new_stream()>>>(data);
  wait_and_count<<<1, 1, 0, new_stream()>>>(data, data + 1);
  usleep(1000);
  Flag(*data).store(1);
  OK(cudaDeviceSynchronize());
}

BEHAVIOUR(a_kernels_timeout_keeps_the_hosts_time) {
  int* data = managed<int>(2);
  wait_a_second<<<1, 1>>>(data, data + 1);
  usleep(bad ? 1'500'000 : 500'000);
  Flag(*data).store(1);
  OK(cudaDeviceSynchronize());
  CHECK(data[1] == 0);
}

BEHAVIOUR(flag_between_kernels) {
  managed<int>();
  int* data = reinterpret_cast<int*>(on_device());
  const cudaStream_t consumer = new_stream();
  consume<<<1, 1, 0, consumer>>>(data, data + 1, data + 2);
  produce<<<1, 1, 0, new_stream()>>>(data, data + 1, bad);
  OK(cudaDeviceSynchronize());
  CHECK(value_at(data + 2, consumer) == 42);
}

BEHAVIOUR(lock_between_kernels) {
  int* data = managed<int>(3);
  for (int kernel = 0; kernel < 2; ++kernel) increment<<<1, 1, 0, new_stream()>>>(data, bad ? nullptr : data + 1);
  OK(cudaDeviceSynchronize());
  CHECK(data[0] == 2);
}

BEHAVIOUR(many_atomics) {
  int* total = managed<int>();
  count_often<<<1, 1>>>(total);
  OK(cudaDeviceSynchronize());
  CHECK(*total == 4950);
}

BEHAVIOUR(barriers_in_shared_memory) {
  int* data = managed<int>(64);
  for (int i = 0; i < 64; ++i) data[i] = i;
  rotate<<<1, 64>>>(data);
  OK(cudaDeviceSynchronize());
  for (int i = 0; i < 64; ++i) CHECK(data[i] == (i + 33) % 64);
}

BEHAVIOUR(malloc_on_the_device) {
  int** blocks = managed<int*>(2);
  int* result = managed<int>();
  make_block<<<1, 1>>>(blocks, 6 << 20);
  make_block<<<1, 1>>>(blocks + 1, 6 << 20);
  if (bad) free_block<<<1, 1>>>(blocks);
  read_block<<<1, 1>>>(blocks, result);
  OK(cudaDeviceSynchronize());
  CHECK(*result == 7 && blocks[1] == nullptr);
  for (int round = 0; round < 60; ++round) {  // Enough to use every address.
    free_block<<<1, 1>>>(blocks);
    make_block<<<1, 1>>>(blocks, 6 << 20);
  }
  OK(cudaDeviceSynchronize());
  CHECK(blocks[0] != nullptr);
}

BEHAVIOUR(warp_matrices) {
  check_product<16, 16, 16, half, float>();
  check_product<32, 8, 16, half, half>();
  check_product<8, 32, 16, __nv_bfloat16, float>();
  check_product<8, 32, 16, signed char, int>();
  check_product<16, 16, 8, float, float, wmma::precision::tf32>();
  check_product<8, 8, 4, double, double>();
}

BEHAVIOUR(textures_and_surfaces) {
  float* result = managed<float>();
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaResourceDesc resource{};
  cudaSurfaceObject_t surface = 0;
  OK(cudaMallocArray(&resource.res.array.array, &format, 4, 2, cudaArraySurfaceLoadStore),
     cudaCreateSurfaceObject(&surface, &resource));
  fill_surface<<<1, dim3(4, 2)>>>(surface);
  const cudaStream_t stream = bad ? new_stream() : nullptr;
  const auto at = [&](float x, float y, cudaTextureAddressMode mode, cudaTextureFilterMode filter) {
    const cudaTextureDesc sampling{.addressMode = {mode, mode}, .filterMode = filter, .normalizedCoords = 1};
    cudaTextureObject_t texture = 0;
    OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    sample<<<1, 1, 0, stream>>>(texture, x / 4, y / 2, result);
    OK(cudaDestroyTextureObject(texture), cudaDeviceSynchronize());
    return *result;
  };
  CHECK(at(2.75F, 1, cudaAddressModeClamp, cudaFilterModePoint) == 12);
  CHECK(at(2.75F, 1, cudaAddressModeClamp, cudaFilterModeLinear) == 7.25F);
  CHECK(at(6.5F, 1, cudaAddressModeClamp, cudaFilterModePoint) == 13);
  CHECK(at(6.5F, 1, cudaAddressModeWrap, cudaFilterModePoint) == 12);
  CHECK(at(6.5F, 1, cudaAddressModeMirror, cudaFilterModePoint) == 11);
  CHECK(at(6.5F, 1, cudaAddressModeBorder, cudaFilterModePoint) == 0);
  float row[2] = {};
  OK(cudaMemcpy2DFromArray(row, 8, resource.res.array.array, 4, 1, 8, 1, cudaMemcpyDeviceToHost));
  CHECK(row[0] == 11 && row[1] == 12);
  CHECK(cudaMemcpy2DFromArray(row, 8, resource.res.array.array, 12, 0, 8, 1, cudaMemcpyDeviceToHost) != cudaSuccess);
}

// The launch is long enough to be kept, and its input and output change between launches.
BEHAVIOUR(repeated_launches) {
  constexpr int kLength = 1 << 17;
  float *from = managed<float>(kLength), *to = managed<float>(kLength);
  for (int round = 0; round < 8; ++round) {
    from[kLength - 1] = round / 4 + 1;
    to[kLength - 1] = 0;
    scale<<<kLength / 256, 256>>>(from, to);
    OK(cudaDeviceSynchronize());
    CHECK(to[kLength - 1] == 2 * from[kLength - 1]);
  }
  if (bad) OK(cudaFree(from));
  scale<<<kLength / 256, 256>>>(from, to);
  OK(cudaDeviceSynchronize());
}
