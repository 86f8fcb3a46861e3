// Kernels in plain CUDA. kernels_test.cpp has a host reference for each.
#include <cassert>
#include <cstdint>
#include <cstdio>

#define KERNEL extern "C" __global__ void

constexpr unsigned kAll = 0xffffffff;

__device__ int global_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// ---- Element-wise

KERNEL saxpy(float a, const float* x, float* y, int n) {
  const int i = global_index();
  if (i < n) y[i] = a * x[i] + y[i];
}

KERNEL scale_vectors(const float4* in, float4* out, int n) {
  for (int i = global_index(); i < n; i += gridDim.x * blockDim.x) {
    const float4 v = __ldg(in + i);
    out[i] = {2 * v.w, 2 * v.z, 2 * v.y, 2 * v.x};
  }
}

KERNEL float_math(const float* in, float* out) {
  const float x = in[global_index()];
  out[global_index()] =
      sinf(x * 1e5f) + expf(x) + log1pf(x * x) + erff(x) + tanhf(x) + powf(fabsf(x), 1.5f) + atan2f(x, 2);
}

KERNEL double_math(const double* in, double* out) {
  const double x = in[global_index()];
  out[global_index()] = cos(x * 1e12) + exp(x) + log(1 + x * x) + cbrt(x) + sqrt(fabs(x)) + fmod(x, 0.3) + 1 / (x + 9);
}

KERNEL divide(const int64_t* in, int64_t* out) {
  const int64_t x = in[global_index()];
  out[global_index()] = x / (global_index() - 1000) + x % 7 + static_cast<uint64_t>(x) / 10 + int16_t(x) / 3;
}

KERNEL clamp_bytes(const int8_t* in, uint8_t* out) { out[global_index()] = min(max(in[global_index()] * 3, 0), 255); }

KERNEL collatz(int* steps) {
  int count = 0;
  for (unsigned n = global_index() + 1; n != 1; ++count) n = n % 2 ? 3 * n + 1 : n / 2;
  steps[global_index()] = count;
}

KERNEL coordinates(int* out) {
  const int x = global_index(), y = blockIdx.y * blockDim.y + threadIdx.y, z = blockIdx.z * blockDim.z + threadIdx.z;
  out[(z * gridDim.y * blockDim.y + y) * gridDim.x * blockDim.x + x] = x + 100 * y + 10000 * z;
}

// ---- Reductions and scans

KERNEL tree_sum(const int* in, int* sums) {
  extern __shared__ int partial[];
  partial[threadIdx.x] = in[global_index()];
  for (int half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

KERNEL shuffle_sum(const double* in, double* total) {
  double value = in[global_index()];
  for (int offset = 16; offset > 0; offset /= 2) value += __shfl_down_sync(kAll, value, offset);
  if (threadIdx.x % 32 == 0) atomicAdd(total, value);
}

KERNEL segment_scan(int* data) {
  int value = data[global_index()];
  for (int offset = 1; offset < 8; offset *= 2) {
    const int below = __shfl_up_sync(kAll, value, offset, 8);
    if (threadIdx.x % 8 >= offset) value += below;
  }
  data[global_index()] = value;
}

KERNEL block_scan(int* data) {
  __shared__ int buffers[2][256];
  int from = 0;
  buffers[0][threadIdx.x] = data[threadIdx.x];
  for (int offset = 1; offset < 256; offset *= 2, from ^= 1) {
    __syncthreads();
    buffers[from ^ 1][threadIdx.x] =
        buffers[from][threadIdx.x] + (threadIdx.x >= offset ? buffers[from][threadIdx.x - offset] : 0);
  }
  data[threadIdx.x] = buffers[from][threadIdx.x];
}

// Each block waits for the one after it, which has not started yet.
KERNEL chained_scan(volatile int* totals) {
  const int after = blockIdx.x + 1;
  while (after < gridDim.x && totals[after] == 0) {
  }
  totals[blockIdx.x] = after + (after < gridDim.x ? totals[after] : 0);
}

KERNEL keep_positive(const int* in, int* out) {
  const int value = in[threadIdx.x];
  const unsigned kept = __ballot_sync(kAll, value > 0);
  if (value > 0) out[__popc(kept & ((1U << threadIdx.x) - 1))] = value;
}

KERNEL sum_by_key(const int* keys, int* out) {
  out[threadIdx.x] = __reduce_add_sync(__match_any_sync(kAll, keys[threadIdx.x]), threadIdx.x);
}

KERNEL count_positive(const int* in, int* out) {
  const int value = in[threadIdx.x];
  out[threadIdx.x] =
      __syncthreads_count(value > 0) + 1000 * __syncthreads_or(value == in[77]) + 2000 * __syncthreads_and(value > 0);
}

// ---- Matrices

KERNEL tiled_matmul(const float* a, const float* b, float* c, int n) {
  __shared__ float tile_a[16][16], tile_b[16][16];
  const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
  float sum = 0;
  for (int start = 0; start < n; start += 16) {
    tile_a[y][x] = row < n && start + x < n ? a[row * n + start + x] : 0;
    tile_b[y][x] = column < n && start + y < n ? b[(start + y) * n + column] : 0;
    __syncthreads();
    for (int k = 0; k < 16; ++k) sum += tile_a[y][k] * tile_b[k][x];
    __syncthreads();
  }
  if (row < n && column < n) c[row * n + column] = sum;
}

KERNEL transpose(const int* in, int* out) {
  __shared__ int tile[32][33];
  tile[threadIdx.y][threadIdx.x] = in[threadIdx.y * 32 + threadIdx.x];
  __syncthreads();
  out[threadIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

// One warp for each row.
KERNEL softmax(const float* in, float* out, int width) {
  in += blockIdx.x * width;
  float largest = -INFINITY, sum = 0;
  for (int i = threadIdx.x; i < width; i += 32) largest = fmaxf(largest, in[i]);
  for (int bit = 1; bit < 32; bit *= 2) largest = fmaxf(largest, __shfl_xor_sync(kAll, largest, bit));
  for (int i = threadIdx.x; i < width; i += 32) sum += __expf(in[i] - largest);
  for (int bit = 1; bit < 32; bit *= 2) sum += __shfl_xor_sync(kAll, sum, bit);
  for (int i = threadIdx.x; i < width; i += 32) out[blockIdx.x * width + i] = __expf(in[i] - largest) / sum;
}

__constant__ float weights[3] = {1, 2, 3};

KERNEL stencil(const float* in, float* out) {
  for (int k = 0; k < 3; ++k) out[threadIdx.x] += weights[k] * in[threadIdx.x + k];
}

// ---- Atomics

KERNEL histogram(const int* in, unsigned* bins) {
  __shared__ unsigned local_bins[16];
  if (threadIdx.x < 16) local_bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&local_bins[in[global_index()] & 15], 1);
  __syncthreads();
  if (threadIdx.x < 16) atomicAdd(&bins[threadIdx.x], local_bins[threadIdx.x]);
}

KERNEL extremes(const int* in, int* out) {
  atomicMin(out, in[global_index()]);
  atomicMax(out + 1, in[global_index()]);
  atomicXor(out + 2, in[global_index()]);
}

KERNEL locked_increment(int* lock, volatile int* counter) {
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  *counter = *counter + 1;
  __threadfence();
  atomicExch(lock, 0);
}

// ---- Calls, local memory and variables

__device__ __noinline__ int fibonacci_of(int n) { return n < 2 ? n : fibonacci_of(n - 1) + fibonacci_of(n - 2); }
KERNEL fibonacci(int* out) { out[threadIdx.x] = fibonacci_of(threadIdx.x); }

struct Pair {
  int8_t small;
  double large;
};
__device__ Pair twice(Pair p) { return {int8_t(2 * p.small), 2 * p.large}; }
__device__ Pair negated(Pair p) { return {int8_t(-p.small), -p.large}; }
__device__ Pair (*operations[2])(Pair) = {twice, negated};

KERNEL call_through_table(Pair pair, double* out) {
  const Pair result = operations[threadIdx.x % 2](pair);
  out[threadIdx.x] = result.small + result.large;
}

__device__ __noinline__ void insertion_sort(int* values, int n) {
  for (int i = 1; i < n; ++i) {
    for (int j = i; j > 0 && values[j - 1] > values[j]; --j) {
      const int moved = values[j];
      values[j] = values[j - 1];
      values[j - 1] = moved;
    }
  }
}

KERNEL medians(const int* in, int* out) {
  int values[9];
  for (int i = 0; i < 9; ++i) values[i] = in[threadIdx.x + i];
  insertion_sort(values, 9);
  out[threadIdx.x] = values[4];
}

__device__ int counters[3] = {5, 6};
__device__ int* second_counter = counters + 1;
KERNEL bump_counter() { atomicAdd(second_counter, 1); }

// ---- Output, failures and time

KERNEL greet(const char* name) {
  printf("%s %03u %.2f %lld %c %%\n", name, threadIdx.x, 0.5f * threadIdx.x, -5000000000LL, 'x');
}

KERNEL check_small(int limit) { assert(global_index() < limit); }

KERNEL spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
}
