// cuBLASLt: matrix products that descriptors describe. Its handle is not used, and may be a cuBLAS handle.
#include <cstring>
#include <new>

#include "runtime/entry/cuda/cublas_product.h"

using namespace rankle::cublas;  // NOLINT(google-build-using-namespace)

struct cublasLtContext {};

namespace {

// These two live inside the opaque structures of NVIDIA's header.
struct Layout {
  cudaDataType type;
  int32_t order = CUBLASLT_ORDER_COL;
  int64_t rows, columns, leading;
  int32_t batches = 1;
  int64_t batch_step = 0;

  Matrix matrix(const void* data) const {
    return Matrix{data, type, 1, leading, batch_step}.transposed_if(order == CUBLASLT_ORDER_ROW ? CUBLAS_OP_T
                                                                                                : CUBLAS_OP_N);
  }
  bool has_shape(int64_t m, int64_t n, cublasOperation_t operation = CUBLAS_OP_N) const {
    const bool fits = leading >= (order == CUBLASLT_ORDER_ROW ? columns : rows);
    return fits && (operation == CUBLAS_OP_N ? rows == m && columns == n : rows == n && columns == m);
  }
};

struct Description {
  cudaDataType scale_type;
  int32_t pointer_mode = CUBLASLT_POINTER_MODE_HOST;
  cublasOperation_t op_a = CUBLAS_OP_N, op_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
  int64_t bias_batch_step = 0;
  int32_t bias_type = -1;  // That of the result.
};

template <class Contents, class Opaque>
Contents& inside(Opaque* opaque) {
  static_assert(sizeof(Contents) <= sizeof(Opaque));
  return *std::launder(reinterpret_cast<Contents*>(opaque));
}

template <class Opaque, class Contents>
cublasStatus_t create(Opaque** result, const Contents& contents) {
  if (result == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
  *result = new Opaque;
  new (*result) Contents(contents);
  return CUBLAS_STATUS_SUCCESS;
}

template <class Opaque>
cublasStatus_t destroy(Opaque* opaque) {
  delete opaque;
  return CUBLAS_STATUS_SUCCESS;
}

// The new value of an attribute.
struct Value {
  const void* bytes;
  size_t size;

  template <class T>
  cublasStatus_t into(T& field) const {
    if (bytes == nullptr || size != sizeof(T)) return CUBLAS_STATUS_INVALID_VALUE;
    std::memcpy(&field, bytes, size);
    return CUBLAS_STATUS_SUCCESS;
  }
};

}  // namespace

extern "C" {

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle, cublasLtContext{}); }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy(handle); }
size_t cublasLtGetVersion() { return CUBLAS_VERSION; }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  return create(layout, Layout{.type = type, .rows = int64_t(rows), .columns = int64_t(columns), .leading = leading});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy(layout); }

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t opaque,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void* bytes,
                                                size_t size) {
  if (opaque == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
  auto& layout = inside<Layout>(opaque);
  const Value value{bytes, size};
  switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_TYPE:
      return value.into(layout.type);
    case CUBLASLT_MATRIX_LAYOUT_ORDER:
      return value.into(layout.order);
    case CUBLASLT_MATRIX_LAYOUT_ROWS:
      return value.into(layout.rows);
    case CUBLASLT_MATRIX_LAYOUT_COLS:
      return value.into(layout.columns);
    case CUBLASLT_MATRIX_LAYOUT_LD:
      return value.into(layout.leading);
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT:
      return value.into(layout.batches);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
      return value.into(layout.batch_step);
    default:
      return not_modelled(__func__, " with this attribute");
  }
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* description, cublasComputeType_t,
                                        cudaDataType scale_type) {
  return create(description, Description{scale_type});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t description) { return destroy(description); }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t opaque, cublasLtMatmulDescAttributes_t attribute,
                                              const void* bytes, size_t size) {
  if (opaque == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
  auto& description = inside<Description>(opaque);
  const Value value{bytes, size};
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_SCALE_TYPE:
      return value.into(description.scale_type);
    case CUBLASLT_MATMUL_DESC_POINTER_MODE:
      return value.into(description.pointer_mode);
    case CUBLASLT_MATMUL_DESC_TRANSA:
      return value.into(description.op_a);
    case CUBLASLT_MATMUL_DESC_TRANSB:
      return value.into(description.op_b);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
      return value.into(description.epilogue);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
      return value.into(description.bias);
    case CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE:
      return value.into(description.bias_batch_step);
    case CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE:
      return value.into(description.bias_type);
    case CUBLASLT_MATMUL_DESC_COMPUTE_TYPE:
    case CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET:
      return CUBLAS_STATUS_SUCCESS;
    default:
      return not_modelled(__func__, " with this attribute");
  }
}

// Preferences steer the choice of an algorithm, and there is only one.
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, cublasLtMatmulPreferenceOpaque_t{});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) { return destroy(preference); }

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t, cublasLtMatmulPreferenceAttributes_t,
                                                    const void*, size_t) {
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int* count) {
  if (wanted < 1 || results == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
  results[0] = {.state = CUBLAS_STATUS_SUCCESS, .wavesCount = 1};
  return give(count, 1);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t opaque, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t*, void*, size_t,
                              cudaStream_t stream) {
  if (!opaque || !a_layout || !b_layout || !c_layout || !d_layout || !alpha || !beta)
    return CUBLAS_STATUS_INVALID_VALUE;
  const auto& how = inside<Description>(opaque);
  const auto &left = inside<Layout>(a_layout), &right = inside<Layout>(b_layout);
  const auto &added = inside<Layout>(c_layout), &result = inside<Layout>(d_layout);
  const int64_t m = result.rows, n = result.columns, k = how.op_a == CUBLAS_OP_N ? left.columns : left.rows;
  for (const Layout* layout : {&left, &right, &added, &result}) {
    if (layout->order > CUBLASLT_ORDER_ROW) return not_modelled(__func__, " with a tiled order");
  }
  if (how.pointer_mode > CUBLASLT_POINTER_MODE_DEVICE) return not_modelled(__func__, " with vectors of scales");
  if (how.epilogue & ~(CUBLASLT_EPILOGUE_DEFAULT | CUBLASLT_EPILOGUE_RELU_BIAS | CUBLASLT_EPILOGUE_GELU)) {
    return not_modelled(__func__, " with an epilogue other than bias, ReLU and GELU");
  }
  if (!left.has_shape(m, k, how.op_a) || !right.has_shape(k, n, how.op_b) || !added.has_shape(m, n) ||
      !result.has_shape(m, n)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }

  Product product{m,
                  n,
                  k,
                  result.batches,
                  left.matrix(a).transposed_if(how.op_a),
                  right.matrix(b).transposed_if(how.op_b),
                  added.matrix(c),
                  result.matrix(d)};
  product.alpha = alpha;
  product.beta = beta;
  product.scale_type = how.scale_type;
  product.scales_on_device = how.pointer_mode == CUBLASLT_POINTER_MODE_DEVICE;
  if (how.epilogue & CUBLASLT_EPILOGUE_BIAS) {
    const cudaDataType type = how.bias_type < 0 ? result.type : static_cast<cudaDataType>(how.bias_type);
    product.bias = {how.bias, type, 1, 0, how.bias_batch_step};
  }
  if (how.epilogue & CUBLASLT_EPILOGUE_RELU) product.activation = Activation::kRelu;
  if (how.epilogue & CUBLASLT_EPILOGUE_GELU) product.activation = Activation::kGelu;
  return enqueue(this_call(), stream, product);
}
}
