// Tests as a user writes them. Those of the suite Bad must fail; test_googletest.py checks how.
#include <rankle/gtest.h>

#include <mutex>
#include <thread>

namespace {

// Two threads add one each. Unless `atomic`, an update is lost if both read before either writes.
int add_twice(bool atomic) {
  std::mutex mutex;
  int counter = 0;
  const auto add = [&](const char* actor, const char* has_read, const char* will_write) {
    rankle::name_actor(actor);
    std::unique_lock lock(mutex);
    const int seen = counter;
    if (!atomic) {
      lock.unlock();
      rankle::point(has_read);
      rankle::point(will_write);
      lock.lock();
    }
    counter = seen + 1;
  };
  std::thread first(add, "alice", "alice has read", "alice will write");
  std::thread second(add, "bob", "bob has read", "bob will write");
  first.join();
  second.join();
  return counter;
}

RANKLE_TEST(Good, Locked, "--schedules 50") { EXPECT_EQ(add_twice(true), 2); }

RANKLE_TEST(Good, ForcedOrderAlwaysLosesAnUpdate, "--schedules 50") {
  rankle::order("alice has read", "bob will write");
  rankle::order("bob has read", "alice will write");
  EXPECT_EQ(add_twice(false), 1);
}

TEST(Good, KnownBug) {
  rankle::expect_finding("failure", "", {"alice", "bob"}, [] { EXPECT_EQ(add_twice(false), 2); });
}

class WithParameter : public testing::TestWithParam<int> {};

TEST_P(WithParameter, RunsUnderRankle) {
  rankle::explore("--schedules 5", [] { EXPECT_TRUE(rankle::controlled() && GetParam() > 0); });
}

INSTANTIATE_TEST_SUITE_P(Good, WithParameter, testing::Values(1, 2));

RANKLE_TEST(Bad, LostUpdate, "") { EXPECT_EQ(add_twice(false), 2); }

RANKLE_TEST(Kept, LostUpdate, "--kept=kept.schedule --schedules 1") { EXPECT_EQ(add_twice(false), 2); }

RANKLE_TEST(Bad, WrongOption, "--no-such-option") {}

TEST(Bad, OtherKind) {
  rankle::expect_finding("deadlock", "", {}, [] { FAIL() << R"("kind": "deadlock")"; });
}

TEST(Bad, TwoBodies) {
  rankle::explore("--schedules 1", [] {});
  rankle::explore("--schedules 1", [] {});
}

// Knows nothing of rankle.
TEST(Plain, LostUpdate) { EXPECT_EQ(add_twice(false), 2); }

}  // namespace
