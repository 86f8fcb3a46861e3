// The one operation behind the cuBLAS stand-in: a batch of matrix products, computed on the host in stream order.
#pragma once

#include <cublasLt.h>

#include <cstdint>

namespace rankle::cublas {

// Steps are in elements. A matrix without data reads as zeros.
struct Matrix {
  const void* data = nullptr;
  cudaDataType type = CUDA_R_32F;
  int64_t row_step = 0, column_step = 0, batch_step = 0;

  Matrix transposed_if(cublasOperation_t operation) const {
    return operation == CUBLAS_OP_N ? *this : Matrix{data, type, column_step, row_step, batch_step};
  }
};

enum class Activation : uint8_t { kNone, kRelu, kGelu };

// d = activation(alpha * a * b + beta * c + bias), where a is m by k and b is k by n.
struct Product {
  int64_t m = 0, n = 0, k = 0, batches = 1;
  Matrix a, b, c, d, bias;
  const void* alpha = nullptr;  // Null means 1.
  const void* beta = nullptr;   // Null means 0.
  cudaDataType scale_type = CUDA_R_32F;
  bool scales_on_device = false;
  bool result_on_host = false;  // Then the call waits for it.
  Activation activation = Activation::kNone;
};

// The program's call.
struct Call {
  const char* name;
  void* site;
};

[[gnu::always_inline]] inline Call this_call(const char* name = __builtin_FUNCTION()) {
  return {name, __builtin_return_address(0)};
}

cublasStatus_t enqueue(const Call& call, cudaStream_t stream, const Product& product);

// Ends the run as inconclusive.
cublasStatus_t not_modelled(const char* call, const char* use);

template <class T, class Value>
cublasStatus_t give(T* place, Value value) {
  if (place == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
  *place = value;
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace rankle::cublas
