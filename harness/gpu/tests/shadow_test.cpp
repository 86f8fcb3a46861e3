#include "gpu/shadow.h"

#include <gtest/gtest.h>

#include <random>

namespace rankle::gpu {
namespace {

TEST(Shadow, FindsAConflictExactlyWhenTheWholeHistoryHasOne) {
  constexpr uint32_t kSlots = 3;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    std::mt19937_64 random(seed);
    Shadow shadow;
    std::vector<Shadow::Visit> history;
    for (uint32_t sequence = 1; sequence < 60; ++sequence) {
      const uint64_t begin = random() % 64;
      const Shadow::Visit visit{{begin, begin + 1 + random() % 12},
                                static_cast<Use>(random() % 3),
                                {static_cast<uint32_t>(random() % kSlots), sequence}};
      Clock clock;
      for (uint32_t slot = 0; slot < kSlots; ++slot)
        clock.join(Epoch{slot, static_cast<uint32_t>(random() % sequence)});
      const auto conflicts = [&](const Shadow::Visit& old) {
        return old.range.begin < visit.range.end && visit.range.begin < old.range.end && !clock.covers(old.epoch) &&
               old.epoch.slot != visit.epoch.slot && (old.use != visit.use || old.use == Use::kWrite);
      };
      const auto found = shadow.find_conflict(visit.range, visit.use, clock, visit.epoch.slot);
      ASSERT_EQ(found.has_value(), std::any_of(history.begin(), history.end(), conflicts)) << "seed " << seed;
      ASSERT_TRUE(!found.has_value() || conflicts(history[found->epoch.sequence - 1])) << "seed " << seed;
      shadow.record(history.emplace_back(visit));
    }
  }
}

TEST(Clock, CopiesDoNotSeeLaterJoins) {
  Clock first;
  first.join(Epoch{1, 5});
  Clock second = first;
  second.join(Epoch{1, 6});
  second.join(Epoch{4, 1});
  EXPECT_FALSE(first.covers({1, 6}));
  EXPECT_FALSE(first.covers({4, 1}));
  first.join(second);
  EXPECT_TRUE(first.covers({1, 6}));
  EXPECT_TRUE(first.covers({4, 1}));
  EXPECT_FALSE(first.covers({2, 1}));
}

}  // namespace
}  // namespace rankle::gpu
