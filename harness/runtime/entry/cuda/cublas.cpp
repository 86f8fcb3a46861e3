// cuBLAS: handles, and the products of real matrices and vectors.
#include <algorithm>
#include <cstdlib>

#include "runtime/entry/cuda/cublas_product.h"

using namespace rankle::cublas;  // NOLINT(google-build-using-namespace)

struct cublasContext {
  cudaStream_t stream = nullptr;
  cublasPointerMode_t pointer_mode = CUBLAS_POINTER_MODE_HOST;
  cublasMath_t math_mode = CUBLAS_DEFAULT_MATH;  // Results are never less exact than the default's.
};

namespace {

// A matrix in column-major order, or a vector with its increment in `step`.
struct Operand {
  const void* data;
  cudaDataType type;
  int64_t step;
  cublasOperation_t operation = CUBLAS_OP_N;
  int64_t batch_step = 0;

  Matrix matrix() const { return Matrix{data, type, 1, step, batch_step}.transposed_if(operation); }
  bool holds(int64_t rows, int64_t columns) const {
    return step >= std::max<int64_t>(1, operation == CUBLAS_OP_N ? rows : columns);
  }
};

struct Scales {
  const void* alpha;
  const void* beta;
  cudaDataType type;
};

// A vector with a negative increment starts at its far end.
Matrix column_of(const Operand& vector, int64_t length) {
  const int64_t bytes = vector.type == CUDA_R_64F ? 8 : vector.type == CUDA_R_32F ? 4 : 2;
  const int64_t offset = vector.step < 0 && length > 0 ? (1 - length) * vector.step * bytes : 0;
  return {static_cast<const char*>(vector.data) + offset, vector.type, vector.step};
}

cudaDataType scale_type_of(cublasComputeType_t compute) {
  if (compute == CUBLAS_COMPUTE_16F || compute == CUBLAS_COMPUTE_16F_PEDANTIC) return CUDA_R_16F;
  if (compute == CUBLAS_COMPUTE_32I || compute == CUBLAS_COMPUTE_32I_PEDANTIC) return CUDA_R_32I;
  if (compute == CUBLAS_COMPUTE_64F || compute == CUBLAS_COMPUTE_64F_PEDANTIC) return CUDA_R_64F;
  // Programs from before CUDA 11 pass a cudaDataType, whose values are lower, and cuBLAS still takes that.
  return compute < CUBLAS_COMPUTE_16F ? static_cast<cudaDataType>(compute) : CUDA_R_32F;
}

template <class Body>
cublasStatus_t with(cublasHandle_t handle, Body body) {
  return handle == nullptr ? CUBLAS_STATUS_NOT_INITIALIZED : body(*handle);
}

cublasStatus_t multiply(const Call& call, cublasHandle_t handle, Product product, const Scales& scales) {
  return with(handle, [&](const cublasContext& context) {
    if (scales.alpha == nullptr || scales.beta == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
    product.d = product.c;
    product.alpha = scales.alpha;
    product.beta = scales.beta;
    product.scale_type = scales.type;
    product.scales_on_device = context.pointer_mode == CUBLAS_POINTER_MODE_DEVICE;
    return enqueue(call, context.stream, product);
  });
}

cublasStatus_t gemm(const Call& call, cublasHandle_t handle, int m, int n, int k, const Operand& a, const Operand& b,
                    const Operand& c, const Scales& scales, int batches = 1) {
  if (!a.holds(m, k) || !b.holds(k, n) || !c.holds(m, n)) return CUBLAS_STATUS_INVALID_VALUE;
  return multiply(call, handle, {m, n, k, batches, a.matrix(), b.matrix(), c.matrix()}, scales);
}

// `m` and `n` are the shape of the matrix as it is stored.
cublasStatus_t gemv(const Call& call, cublasHandle_t handle, int m, int n, const Operand& a, const Operand& x,
                    const Operand& y, const Scales& scales) {
  if (a.operation != CUBLAS_OP_N) std::swap(m, n);
  if (!a.holds(m, n) || x.step == 0 || y.step == 0) return CUBLAS_STATUS_INVALID_VALUE;
  return multiply(call, handle, {n == 0 ? 0 : m, 1, n, 1, a.matrix(), column_of(x, n), column_of(y, m)}, scales);
}

cublasStatus_t dot(const Call& call, cublasHandle_t handle, int n, const Operand& x, const Operand& y, void* result,
                   cudaDataType type) {
  return with(handle, [&](const cublasContext& context) {
    Product product{1, 1, std::max(n, 0), 1, column_of(x, n).transposed_if(CUBLAS_OP_T), column_of(y, n)};
    product.d = {result, type};
    product.result_on_host = context.pointer_mode == CUBLAS_POINTER_MODE_HOST;
    return enqueue(call, context.stream, product);
  });
}

}  // namespace

extern "C" {

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  if (handle == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
  return cudaFree(nullptr) == cudaSuccess ? give(handle, new cublasContext) : CUBLAS_STATUS_NOT_INITIALIZED;
}

// It synchronises the device (cuBLAS manual, cublasDestroy).
cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  return with(handle, [](cublasContext& context) {
    delete &context;
    cudaDeviceSynchronize();
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasGetVersion_v2(cublasHandle_t, int* version) { return give(version, CUBLAS_VERSION); }

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  return with(handle, [&](cublasContext& context) { return give(&context.stream, stream); });
}

cublasStatus_t cublasGetStream_v2(cublasHandle_t handle, cudaStream_t* stream) {
  return with(handle, [&](cublasContext& context) { return give(stream, context.stream); });
}

cublasStatus_t cublasSetPointerMode_v2(cublasHandle_t handle, cublasPointerMode_t mode) {
  return with(handle, [&](cublasContext& context) { return give(&context.pointer_mode, mode); });
}

cublasStatus_t cublasGetPointerMode_v2(cublasHandle_t handle, cublasPointerMode_t* mode) {
  return with(handle, [&](cublasContext& context) { return give(mode, context.pointer_mode); });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return with(handle, [&](cublasContext& context) { return give(&context.math_mode, mode); });
}

cublasStatus_t cublasGetMathMode(cublasHandle_t handle, cublasMath_t* mode) {
  return with(handle, [&](cublasContext& context) { return give(mode, context.math_mode); });
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void*, size_t) {
  return with(handle, [](cublasContext&) { return CUBLAS_STATUS_SUCCESS; });
}

const char* cublasGetStatusName(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS:
      return "CUBLAS_STATUS_SUCCESS";
    case CUBLAS_STATUS_NOT_INITIALIZED:
      return "CUBLAS_STATUS_NOT_INITIALIZED";
    case CUBLAS_STATUS_INVALID_VALUE:
      return "CUBLAS_STATUS_INVALID_VALUE";
    case CUBLAS_STATUS_EXECUTION_FAILED:
      return "CUBLAS_STATUS_EXECUTION_FAILED";
    case CUBLAS_STATUS_NOT_SUPPORTED:
      return "CUBLAS_STATUS_NOT_SUPPORTED";
    default:
      return "a status that the stand-in cuBLAS never returns";
  }
}

const char* cublasGetStatusString(cublasStatus_t status) { return cublasGetStatusName(status); }

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define RANKLE_GEMM(plain, batched, T, type)                                                                           \
  cublasStatus_t plain(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,     \
                       const T* alpha, const T* a, int lda, const T* b, int ldb, const T* beta, T* c, int ldc) {       \
    return gemm(this_call(), handle, m, n, k, {a, type, lda, op_a}, {b, type, ldb, op_b}, {c, type, ldc},              \
                {alpha, beta, type});                                                                                  \
  }                                                                                                                    \
  cublasStatus_t batched(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,   \
                         const T* alpha, const T* a, int lda, long long step_a, const T* b, int ldb, long long step_b, \
                         const T* beta, T* c, int ldc, long long step_c, int batches) {                                \
    return gemm(this_call(), handle, m, n, k, {a, type, lda, op_a, step_a}, {b, type, ldb, op_b, step_b},              \
                {c, type, ldc, CUBLAS_OP_N, step_c}, {alpha, beta, type}, batches);                                    \
  }

#define RANKLE_VECTOR_PRODUCTS(gemv_name, dot_name, T, type)                                                           \
  cublasStatus_t gemv_name(cublasHandle_t handle, cublasOperation_t op, int m, int n, const T* alpha, const T* a,      \
                           int lda, const T* x, int incx, const T* beta, T* y, int incy) {                             \
    return gemv(this_call(), handle, m, n, {a, type, lda, op}, {x, type, incx}, {y, type, incy}, {alpha, beta, type}); \
  }                                                                                                                    \
  cublasStatus_t dot_name(cublasHandle_t handle, int n, const T* x, int incx, const T* y, int incy, T* result) {       \
    return dot(this_call(), handle, n, {x, type, incx}, {y, type, incy}, result, type);                                \
  }
// NOLINTEND(bugprone-macro-parentheses)

RANKLE_GEMM(cublasHgemm, cublasHgemmStridedBatched, __half, CUDA_R_16F)
RANKLE_GEMM(cublasSgemm_v2, cublasSgemmStridedBatched, float, CUDA_R_32F)
RANKLE_GEMM(cublasDgemm_v2, cublasDgemmStridedBatched, double, CUDA_R_64F)
RANKLE_VECTOR_PRODUCTS(cublasSgemv_v2, cublasSdot_v2, float, CUDA_R_32F)
RANKLE_VECTOR_PRODUCTS(cublasDgemv_v2, cublasDdot_v2, double, CUDA_R_64F)

cublasStatus_t cublasSgemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,
                             const float* alpha, const void* a, cudaDataType a_type, int lda, const void* b,
                             cudaDataType b_type, int ldb, const float* beta, void* c, cudaDataType c_type, int ldc) {
  return gemm(this_call(), handle, m, n, k, {a, a_type, lda, op_a}, {b, b_type, ldb, op_b}, {c, c_type, ldc},
              {alpha, beta, CUDA_R_32F});
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,
                            const void* alpha, const void* a, cudaDataType a_type, int lda, const void* b,
                            cudaDataType b_type, int ldb, const void* beta, void* c, cudaDataType c_type, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t) {
  return gemm(this_call(), handle, m, n, k, {a, a_type, lda, op_a}, {b, b_type, ldb, op_b}, {c, c_type, ldc},
              {alpha, beta, scale_type_of(compute)});
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m,
                                          int n, int k, const void* alpha, const void* a, cudaDataType a_type, int lda,
                                          long long step_a, const void* b, cudaDataType b_type, int ldb,
                                          long long step_b, const void* beta, void* c, cudaDataType c_type, int ldc,
                                          long long step_c, int batches, cublasComputeType_t compute,
                                          cublasGemmAlgo_t) {
  return gemm(this_call(), handle, m, n, k, {a, a_type, lda, op_a, step_a}, {b, b_type, ldb, op_b, step_b},
              {c, c_type, ldc, CUBLAS_OP_N, step_c}, {alpha, beta, scale_type_of(compute)}, batches);
}

cublasStatus_t cublasDotEx(cublasHandle_t handle, int n, const void* x, cudaDataType x_type, int incx, const void* y,
                           cudaDataType y_type, int incy, void* result, cudaDataType result_type, cudaDataType) {
  return dot(this_call(), handle, n, {x, x_type, incx}, {y, y_type, incy}, result, result_type);
}
}
