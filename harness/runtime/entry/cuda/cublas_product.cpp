#include "runtime/entry/cuda/cublas_product.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "gpu/ptx/types.h"
#include "runtime/core/api.h"
#include "runtime/entry/cuda/extension.h"

namespace rankle::cublas {
namespace {

using ptx::Range;

constexpr uint64_t kLaunchNanos = 2000;
constexpr double kMultiplicationsPerNano = 128 * ptx::DeviceModel::kMultiprocessors;

// 0 for a type that is not modelled.
int64_t size_of(cudaDataType type) {
  switch (type) {
    case CUDA_R_8I:
      return 1;
    case CUDA_R_16F:
    case CUDA_R_16BF:
      return 2;
    case CUDA_R_32F:
    case CUDA_R_32I:
      return 4;
    default:
      return type == CUDA_R_64F ? 8 : 0;
  }
}

ptx::Type half_type(cudaDataType type) { return {type == CUDA_R_16F ? ptx::Kind::kFloat : ptx::Kind::kBrainFloat, 16}; }

double load(const void* place, cudaDataType type) {
  switch (type) {
    case CUDA_R_8I:
      return *static_cast<const int8_t*>(place);
    case CUDA_R_32I:
      return *static_cast<const int32_t*>(place);
    case CUDA_R_32F:
      return *static_cast<const float*>(place);
    case CUDA_R_64F:
      return *static_cast<const double*>(place);
    default:
      return ptx::widen(*static_cast<const uint16_t*>(place), half_type(type));
  }
}

void store(void* place, cudaDataType type, double value) {
  if (type == CUDA_R_64F) {
    *static_cast<double*>(place) = value;
  } else if (type == CUDA_R_32F) {
    *static_cast<float*>(place) = static_cast<float>(value);
  } else if (type == CUDA_R_32I) {
    *static_cast<int32_t*>(place) = static_cast<int32_t>(std::llrint(value));
  } else if (type == CUDA_R_8I) {
    *static_cast<int8_t*>(place) = static_cast<int8_t>(std::clamp(std::llrint(value), -128LL, 127LL));
  } else {
    *static_cast<uint16_t*>(place) = ptx::narrow(value, half_type(type));
  }
}

uint64_t address_in(const Matrix& matrix, int64_t batch, int64_t row, int64_t column) {
  const int64_t index = batch * matrix.batch_step + row * matrix.row_step + column * matrix.column_step;
  return reinterpret_cast<uint64_t>(matrix.data) + index * size_of(matrix.type);
}

double element(const Matrix& matrix, int64_t batch, int64_t row, int64_t column) {
  return matrix.data ? load(reinterpret_cast<void*>(address_in(matrix, batch, row, column)), matrix.type) : 0;
}

// Adds exactly the bytes of the elements: other work may use the gaps between columns.
void add_ranges(std::vector<Range>& ranges, Matrix matrix, int64_t batches, int64_t rows, int64_t columns) {
  if (matrix.data == nullptr || rows == 0 || columns == 0) return;
  if (matrix.row_step != 1) {
    matrix = matrix.transposed_if(CUBLAS_OP_T);
    std::swap(rows, columns);
  }
  const int64_t run = matrix.row_step == 1 ? rows : 1;
  for (int64_t batch = 0; batch < batches; ++batch) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; row += run) {
        const uint64_t begin = address_in(matrix, batch, row, column);
        ranges.push_back({begin, begin + run * size_of(matrix.type)});
      }
    }
  }
}

std::vector<Range> merged(std::vector<Range> ranges) {
  std::sort(ranges.begin(), ranges.end(), [](const Range& a, const Range& b) { return a.begin < b.begin; });
  std::vector<Range> result;
  for (const Range& range : ranges) {
    if (result.empty() || result.back().end < range.begin) result.push_back(range);
    result.back().end = std::max(result.back().end, range.end);
  }
  return result;
}

// cuBLASLt's GELU is the approximation with tanh.
double activate(Activation activation, double x) {
  if (activation == Activation::kRelu) return std::max(x, 0.0);
  if (activation == Activation::kNone) return x;
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

struct Job {
  Product product;
  double alpha = 1, beta = 0;

  void read_scales() {
    if (product.alpha) alpha = load(product.alpha, product.scale_type);
    if (product.beta) beta = load(product.beta, product.scale_type);
  }

  // As in BLAS, an operand whose factor is zero is not read, so it may hold anything.
  void compute() {
    const Product& p = product;
    if (p.scales_on_device) read_scales();
    const int64_t depth = alpha == 0 ? 0 : p.k;
    std::vector<double> left(p.m * depth), sums(p.m);
    for (int64_t batch = 0; batch < p.batches; ++batch) {
      for (int64_t index = 0; index < p.m * depth; ++index) left[index] = element(p.a, batch, index % p.m, index / p.m);
      for (int64_t column = 0; column < p.n; ++column) {
        std::fill(sums.begin(), sums.end(), 0);
        for (int64_t k = 0; k < depth; ++k) {
          const double factor = element(p.b, batch, k, column);
          for (int64_t row = 0; row < p.m; ++row) sums[row] += left[k * p.m + row] * factor;
        }
        for (int64_t row = 0; row < p.m; ++row) {
          const double added =
              (beta == 0 ? 0 : beta * element(p.c, batch, row, column)) + element(p.bias, batch, row, 0);
          store(reinterpret_cast<void*>(address_in(p.d, batch, row, column)), p.d.type,
                activate(p.activation, alpha * sums[row] + added));
        }
      }
    }
  }

  std::vector<Range> reads() const {
    const Product& p = product;
    std::vector<Range> ranges;
    if (p.scales_on_device) {
      for (const void* scale : {p.alpha, p.beta}) add_ranges(ranges, {scale, p.scale_type}, 1, 1, 1);
    }
    if (alpha != 0) {
      add_ranges(ranges, p.a, p.batches, p.m, p.k);
      add_ranges(ranges, p.b, p.batches, p.k, p.n);
    }
    if (beta != 0 || p.scales_on_device) add_ranges(ranges, p.c, p.batches, p.m, p.n);
    add_ranges(ranges, p.bias, p.batches, p.m, 1);
    return merged(std::move(ranges));
  }

  std::vector<Range> writes() const {
    std::vector<Range> ranges;
    if (!product.result_on_host) add_ranges(ranges, product.d, product.batches, product.m, product.n);
    return merged(std::move(ranges));
  }
};

}  // namespace

cublasStatus_t enqueue(const Call& call, cudaStream_t stream, const Product& product) {
  if (std::min({product.m, product.n, product.k, product.batches}) < 0) return CUBLAS_STATUS_INVALID_VALUE;
  for (const cudaDataType type :
       {product.a.type, product.b.type, product.c.type, product.d.type, product.bias.type, product.scale_type}) {
    if (size_of(type) == 0) return not_modelled(call.name, " with complex numbers or floats of 8 bits or fewer");
  }
  if (product.m == 0 || product.n == 0 || product.batches == 0) return CUBLAS_STATUS_SUCCESS;

  auto* job = new Job{product};
  if (!product.scales_on_device) job->read_scales();
  const bool lacks_operand = (job->alpha != 0 && product.k > 0 && (!product.a.data || !product.b.data)) ||
                             (job->beta != 0 && !product.c.data) || !product.d.data;
  if (lacks_operand) {
    delete job;
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const std::vector<Range> reads = job->reads(), writes = job->writes();
  const double multiplications = static_cast<double>(product.m * product.n) * product.k * product.batches;
  cudaError_t error = rankleEnqueueWork(
      stream, call.name, reads.data(), reads.size(), writes.data(), writes.size(),
      kLaunchNanos + static_cast<uint64_t>(multiplications / kMultiplicationsPerNano),
      [](void* data) { static_cast<Job*>(data)->compute(); }, job, [](void* data) { delete static_cast<Job*>(data); },
      call.site);
  if (error == cudaSuccess && product.result_on_host) error = cudaStreamSynchronize(stream);
  return error == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

cublasStatus_t not_modelled(const char* call, const char* use) {
  if (runtime::controlled()) rankleLacks(call, use);
  return CUBLAS_STATUS_NOT_SUPPORTED;
}

}  // namespace rankle::cublas

extern "C" cublasStatus_t blas_call_is_not_modelled(const char* name) { return rankle::cublas::not_modelled(name, ""); }
