// What ranks must agree on for an operation, and the arithmetic of reductions.
#pragma once

#include <nccl.h>

#include <cstddef>
#include <string>

namespace rankle::gpu::nccl {

enum class Kind : uint8_t {
  kAllReduce,
  kBroadcast,
  kReduce,
  kAllGather,
  kReduceScatter,
  kAllToAll,
  kGather,
  kScatter,
  kSend,
  kRecv,
};

// The first five are ncclRedOp_t's.
enum class Reduction : uint8_t { kSum, kProduct, kMax, kMin, kAverage, kScaledSum, kNone };

struct Signature {
  bool is_transfer() const { return kind == Kind::kSend || kind == Kind::kRecv; }
  bool reduces_float8() const { return reduction != Reduction::kNone && type > ncclBfloat16; }
  uint64_t bytes() const;

  Kind kind = Kind::kAllReduce;
  ncclDataType_t type = ncclInt8;
  uint64_t count = 0;
  Reduction reduction = Reduction::kNone;
  int root = -1;  // Or the peer of a send or receive.
};

// Which part of two signatures differs: "count", say. Null if they match.
const char* difference(const Signature& a, const Signature& b);
// "ncclAllReduce(1024 x float32, sum)"
std::string describe(const Signature& signature);
const char* call_of(Kind kind);
// As `--fault kind=` spells it.
std::string_view fault_name_of(Kind kind);
size_t size_of(ncclDataType_t type);

// Multiplies each element by the one at `scalar`.
void scale(ncclDataType_t type, std::byte* elements, size_t count, const std::byte* scalar);
// `blocks` holds `count` elements from each rank. They are combined in rank order, into the first block.
void reduce(ncclDataType_t type, Reduction reduction, std::byte* blocks, size_t count, size_t ranks);

}  // namespace rankle::gpu::nccl
