#include "gpu/nccl/signature.h"

#include <algorithm>
#include <cstring>

#include "gpu/platform.h"

namespace rankle::gpu::nccl {
namespace {

struct KindNames {
  const char* call;
  const char* fault;
};
constexpr KindNames kKinds[] = {{"ncclAllReduce", "allreduce"},
                                {"ncclBroadcast", "broadcast"},
                                {"ncclReduce", "reduce"},
                                {"ncclAllGather", "allgather"},
                                {"ncclReduceScatter", "reducescatter"},
                                {"ncclAlltoAll", "alltoall"},
                                {"ncclGather", "gather"},
                                {"ncclScatter", "scatter"},
                                {"ncclSend", "send"},
                                {"ncclRecv", "recv"}};
constexpr const char* kReductions[] = {"sum", "prod", "max", "min", "avg", "pre-multiplied sum"};
constexpr const char* kTypes[] = {"int8",    "uint8",   "int32",   "uint32",   "int64",      "uint64",
                                  "float16", "float32", "float64", "bfloat16", "float8e4m3", "float8e5m2"};

// `Math` is the type in which two elements are combined. Integers wrap around, so theirs is unsigned.
template <class Stored, class Math>
struct Element {
  static constexpr size_t kSize = sizeof(Stored);
  using Ordered = std::conditional_t<std::is_integral_v<Stored>, Stored, Math>;

  static Ordered load(const std::byte* elements, size_t index) {
    Stored value;
    std::memcpy(static_cast<void*>(&value), elements + index * kSize, kSize);
    return static_cast<Ordered>(value);
  }
  static Math widen(Ordered value) { return static_cast<Math>(value); }
  template <class Value>
  static void store(std::byte* elements, size_t index, Value value) {
    const auto stored = static_cast<Stored>(value);
    std::memcpy(elements + index * kSize, &stored, kSize);
  }
};

template <class Visit>
void with_element(ncclDataType_t type, Visit visit) {
  switch (type) {
    case ncclInt8:
      return visit(Element<int8_t, uint32_t>());
    case ncclUint8:
      return visit(Element<uint8_t, uint32_t>());
    case ncclInt32:
      return visit(Element<int32_t, uint32_t>());
    case ncclUint32:
      return visit(Element<uint32_t, uint32_t>());
    case ncclInt64:
      return visit(Element<int64_t, uint64_t>());
    case ncclUint64:
      return visit(Element<uint64_t, uint64_t>());
    case ncclFloat16:
      return visit(Element<__half, float>());
    case ncclFloat32:
      return visit(Element<float, float>());
    case ncclFloat64:
      return visit(Element<double, double>());
    case ncclBfloat16:
      return visit(Element<__nv_bfloat16, float>());
    default:
      // By number, since older headers have no names for them.
      return static_cast<int>(type) == 10 ? visit(Element<__nv_fp8_e4m3, float>())
                                          : visit(Element<__nv_fp8_e5m2, float>());
  }
}

template <class E, class Combine>
void fold(std::byte* blocks, size_t count, size_t ranks, Combine combine) {
  for (size_t rank = 1; rank < ranks; ++rank) {
    for (size_t index = 0; index < count; ++index) {
      E::store(blocks, index, combine(E::load(blocks, index), E::load(blocks, rank * count + index)));
    }
  }
}

template <class E>
void divide(std::byte* elements, size_t count, size_t ranks) {
  for (size_t index = 0; index < count; ++index) {
    const auto value = E::load(elements, index);
    if constexpr (std::is_integral_v<typename E::Ordered>) {
      E::store(elements, index, value / static_cast<int64_t>(ranks));
    } else {
      E::store(elements, index, value / static_cast<typename E::Ordered>(ranks));
    }
  }
}

template <class E>
void reduce_as(Reduction reduction, std::byte* blocks, size_t count, size_t ranks) {
  using Value = typename E::Ordered;
  if (reduction == Reduction::kMax)
    return fold<E>(blocks, count, ranks, [](Value a, Value b) { return std::max(a, b); });
  if (reduction == Reduction::kMin)
    return fold<E>(blocks, count, ranks, [](Value a, Value b) { return std::min(a, b); });
  if (reduction == Reduction::kProduct) {
    return fold<E>(blocks, count, ranks, [](Value a, Value b) { return E::widen(a) * E::widen(b); });
  }
  // NCCL's average divides integers after the sum, and floating-point numbers before it, so that they do not overflow.
  const bool averages = reduction == Reduction::kAverage;
  if (averages && !std::is_integral_v<Value>) divide<E>(blocks, count * ranks, ranks);
  fold<E>(blocks, count, ranks, [](Value a, Value b) { return E::widen(a) + E::widen(b); });
  if (averages && std::is_integral_v<Value>) divide<E>(blocks, count, ranks);
}

}  // namespace

uint64_t Signature::bytes() const { return count * size_of(type); }

const char* difference(const Signature& a, const Signature& b) {
  if (a.kind != b.kind && !a.is_transfer()) return "operation";
  if (a.count != b.count) return "count";
  if (a.type != b.type) return "type";
  if (a.reduction != b.reduction) return "reduction";
  return a.root != b.root && !a.is_transfer() ? "root" : nullptr;
}

std::string describe(const Signature& signature) {
  std::string words = text(call_of(signature.kind), "(", signature.count, " x ", kTypes[signature.type]);
  if (signature.reduction != Reduction::kNone) words += text(", ", kReductions[static_cast<int>(signature.reduction)]);
  const char* role = signature.kind == Kind::kSend   ? ", to rank "
                     : signature.kind == Kind::kRecv ? ", from rank "
                                                     : ", root ";
  if (signature.root >= 0) words += text(role, signature.root);
  return words + ")";
}

const char* call_of(Kind kind) { return kKinds[static_cast<int>(kind)].call; }
std::string_view fault_name_of(Kind kind) { return kKinds[static_cast<int>(kind)].fault; }

size_t size_of(ncclDataType_t type) {
  size_t size = 0;
  with_element(type, [&]<class E>(E) { size = E::kSize; });
  return size;
}

void scale(ncclDataType_t type, std::byte* elements, size_t count, const std::byte* scalar) {
  with_element(type, [&]<class E>(E) {
    const auto factor = E::widen(E::load(scalar, 0));
    for (size_t index = 0; index < count; ++index)
      E::store(elements, index, E::widen(E::load(elements, index)) * factor);
  });
}

void reduce(ncclDataType_t type, Reduction reduction, std::byte* blocks, size_t count, size_t ranks) {
  with_element(type, [&]<class E>(E) { reduce_as<E>(reduction, blocks, count, ranks); });
}

}  // namespace rankle::gpu::nccl
