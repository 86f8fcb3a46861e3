// Kernels that use the toolkit's libraries. library_kernels_test.cpp has a host reference for each.
#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>

#define KERNEL extern "C" __global__ void

namespace cg = cooperative_groups;

__device__ int global_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL half_arithmetic(const __half2* a, const __half2* b, __half2* sums, __half2* products) {
  const int i = global_index();
  sums[i] = __hadd2_rn(a[i], b[i]);
  products[i] = __hmul2_rn(a[i], b[i]);
}

KERNEL bfloat16_arithmetic(const __nv_bfloat162* a, const __nv_bfloat162* b, __nv_bfloat162* sums,
                           __nv_bfloat162* products) {
  const int i = global_index();
  sums[i] = __hadd2_rn(a[i], b[i]);
  products[i] = __hmul2_rn(a[i], b[i]);
}

KERNEL narrow_floats(const float* in, uint16_t* out) {
  const float x = in[global_index()];
  out += 6 * global_index();
  out[0] = __half_as_ushort(__float2half_rn(x));
  out[1] = __half_as_ushort(__float2half_rz(x));
  out[2] = __half_as_ushort(__float2half_ru(x));
  out[3] = __half_as_ushort(__float2half_rd(x));
  out[4] = __bfloat16_as_ushort(__float2bfloat16_rn(x));
  out[5] = __bfloat16_as_ushort(__float2bfloat16_rz(x));
}

// c = a * b for row-major matrices of 16 by 16 and 16 by 8.
KERNEL tensor_core_matmul(const __half* a, const __half* b, float* c) {
  __shared__ alignas(16) __half tile_a[16][16], tile_b[16][8];
  const int lane = threadIdx.x;
  for (int i = lane; i < 256; i += 32) tile_a[i / 16][i % 16] = a[i];
  for (int i = lane; i < 128; i += 32) tile_b[i / 8][i % 8] = b[i];
  __syncwarp();
  float* row = c + lane / 4 * 8 + lane % 4 * 2;
  asm volatile(
      "{ .reg .b32 a<4>, b<2>;"
      "ldmatrix.sync.aligned.m8n8.x4.b16 {a0, a1, a2, a3}, [%4];"
      "ldmatrix.sync.aligned.m8n8.x2.trans.b16 {b0, b1}, [%5];"
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {a0, a1, a2, a3}, {b0, b1},"
      "{%0, %1, %2, %3}; }"
      : "+f"(row[0]), "+f"(row[1]), "+f"(row[64]), "+f"(row[65])
      : "l"(&tile_a[lane % 16][lane / 16 * 8]), "l"(tile_b[lane % 16])
      : "memory");
}

KERNEL cub_block_reduce(const int* in, int* sums) {
  using Reduce = cub::BlockReduce<int, 96>;
  __shared__ Reduce::TempStorage storage;
  const int sum = Reduce(storage).Sum(in[global_index()]);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

KERNEL cub_warp_reduce(const float* in, float* sums) {
  using Reduce = cub::WarpReduce<float, 8>;
  __shared__ Reduce::TempStorage storage[8];
  const float sum = Reduce(storage[threadIdx.x / 8]).Sum(in[threadIdx.x]);
  if (threadIdx.x % 8 == 0) sums[threadIdx.x / 8] = sum;
}

KERNEL cub_block_scan(const long long* in, long long* out) {
  using Load = cub::BlockLoad<long long, 128, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Scan = cub::BlockScan<long long, 128, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Load::TempStorage load_storage;
  __shared__ Scan::TempStorage scan_storage;
  long long items[4];
  Load(load_storage).Load(in, items);
  Scan(scan_storage).ExclusiveSum(items, items);
  for (int i = 0; i < 4; ++i) out[4 * threadIdx.x + i] = items[i];
}

KERNEL cub_radix_sort(float* data) {
  using Sort = cub::BlockRadixSort<float, 64, 4>;
  __shared__ Sort::TempStorage storage;
  float items[4];
  for (int i = 0; i < 4; ++i) items[i] = data[4 * threadIdx.x + i];
  Sort(storage).Sort(items);
  for (int i = 0; i < 4; ++i) data[4 * threadIdx.x + i] = items[i];
}

KERNEL reverse_across_grid(int* data) {
  const cg::grid_group grid = cg::this_grid();
  const int mine = data[grid.thread_rank()];
  grid.sync();
  data[grid.size() - 1 - grid.thread_rank()] = mine;
}

KERNEL rank_among_active(int* out) {
  if (threadIdx.x % 3 != 0) return;
  const cg::coalesced_group active = cg::coalesced_threads();
  out[threadIdx.x] = 100 * active.thread_rank() + active.shfl(threadIdx.x, active.size() - 1);
}
