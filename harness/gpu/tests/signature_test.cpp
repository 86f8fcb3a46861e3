#include "gpu/nccl/signature.h"

#include <gtest/gtest.h>

namespace rankle::gpu::nccl {
namespace {

template <class T>
T reduced(ncclDataType_t type, Reduction reduction, std::vector<T> by_rank) {
  reduce(type, reduction, reinterpret_cast<std::byte*>(by_rank.data()), 1, by_rank.size());
  return by_rank[0];
}

TEST(Reductions, IntegersWrapAndKeepTheirSign) {
  EXPECT_EQ(reduced<int8_t>(ncclInt8, Reduction::kSum, {100, 100}), -56);
  EXPECT_EQ(reduced<int32_t>(ncclInt32, Reduction::kProduct, {INT32_MAX, 2}), -2);
  EXPECT_EQ(reduced<int64_t>(ncclInt64, Reduction::kMax, {-3, 2, -7}), 2);
  EXPECT_EQ(reduced<uint64_t>(ncclUint64, Reduction::kMin, {UINT64_MAX, 2}), 2U);
}

TEST(Reductions, AnAverageOfIntegersRoundsTowardsZero) {
  EXPECT_EQ(reduced<int32_t>(ncclInt32, Reduction::kAverage, {-3, -4}), -3);
  EXPECT_EQ(reduced<uint64_t>(ncclUint64, Reduction::kAverage, {UINT64_MAX, 0}), UINT64_MAX / 2);
}

TEST(Reductions, HalvesRoundAtEachStepAndAverageWithoutOverflow) {
  EXPECT_EQ(static_cast<float>(reduced<__half>(ncclFloat16, Reduction::kSum, {2048.0F, 1.0F, 1.0F})), 2048);
  EXPECT_EQ(static_cast<float>(reduced<__half>(ncclFloat16, Reduction::kAverage, {60000.0F, 60000.0F})), 60000);
}

TEST(Signatures, ASendMatchesAReceiveOfTheSameCountAndType) {
  const Signature send{Kind::kSend, ncclFloat, 4, Reduction::kNone, 1};
  EXPECT_EQ(difference(send, {Kind::kRecv, ncclFloat, 4, Reduction::kNone, 0}), nullptr);
  EXPECT_STREQ(difference(send, {Kind::kRecv, ncclInt32, 4, Reduction::kNone, 0}), "type");
  EXPECT_EQ(describe(send), "ncclSend(4 x float32, to rank 1)");
}

}  // namespace
}  // namespace rankle::gpu::nccl
