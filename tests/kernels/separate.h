// What separate.cu and separate_other.cu share.
#pragma once

extern __device__ int total;
__device__ int twice(int value);
inline __device__ __noinline__ int shared_helper() { return total * 20; }
