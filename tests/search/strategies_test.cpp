#include <gtest/gtest.h>

#include "search/portfolio.h"
#include "tests/search/toy.h"

namespace rankle::toy {
namespace {

using search::Strategy;

constexpr Strategy kSampling[] = {Strategy::kPortfolio, Strategy::kRandom,    Strategy::kPct,   Strategy::kPos,
                                  Strategy::kSurw,      Strategy::kReadsFrom, Strategy::kPause, Strategy::kOvertake};

// The most schedules that any of 20 seeds needs, or more than `schedules`.
uint64_t worst_seed(const Program& program, Strategy strategy, uint64_t schedules) {
  uint64_t worst = 0;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const auto failure = explore(program, strategy, seed, schedules).failure;
    worst = std::max(worst, failure ? failure->index : schedules + 1);
  }
  return worst;
}

Body joined(std::initializer_list<Body> parts) {
  Body body;
  for (const Body& part : parts) body.insert(body.end(), part.begin(), part.end());
  return body;
}

// Setters write two variables in turn, and a checker fails if it sees only the first.
Program setters(size_t count) {
  std::vector<Body> bodies(count, {{Do::kStore, 0, 1}, {Do::kStore, 1, 1}});
  bodies.push_back({{Do::kLoad, 0}, {Do::kSkipIf, 0, 2}, {Do::kLoad, 1}, {Do::kFailIf, 0}});
  return threads(bodies);
}

const Body kSection = {{Do::kLock, 0}, {Do::kAdd, 0, 1}, {Do::kUnlock, 0}, {Do::kProceed}};

TEST(Strategies, EachFindsALostUpdateAndALockCycle) {
  const Body bump = {{Do::kLoad, 0}, {Do::kStoreSeen, 0, 1}};
  const Body forward = {{Do::kLock, 0}, {Do::kLock, 1}, {Do::kUnlock, 1}, {Do::kUnlock, 0}};
  const Body backward = {{Do::kLock, 1}, {Do::kLock, 0}, {Do::kUnlock, 0}, {Do::kUnlock, 1}};
  for (const Strategy strategy : kSampling) {
    SCOPED_TRACE(search::kStrategyNames[static_cast<int>(strategy)]);
    EXPECT_LE(worst_seed(threads({bump, bump}, {{Do::kLoad, 0}, {Do::kFailIf, 1}}), strategy, 200), 200U);
    EXPECT_LE(worst_seed(threads({forward, backward}), strategy, 200), 200U);
  }
}

TEST(Strategies, SchedulesDoNotDependOnTheWorkers) {
  const Body body =
      joined({kSection, {{Do::kLoad, 1}, {Do::kSkipIf, 1, 1}, {Do::kAdd, 1, 1}, {Do::kMayDie}}, kSection});
  const Program program = threads({body, body, kSection});
  for (const Strategy strategy : kSampling) {
    const Search alone = explore(program, strategy, 7, 3000, 1);
    const Search shared = explore(program, strategy, 7, 3000, 3);
    EXPECT_EQ(alone.trace_hashes, shared.trace_hashes);
    EXPECT_EQ(alone.distinct, shared.distinct);
    EXPECT_EQ(alone.last_new_at, shared.last_new_at);
    EXPECT_NE(alone.trace_hashes, explore(program, strategy, 8, 3000, 1).trace_hashes);
  }
}

TEST(Strategies, InterleavingsAreCountedUpToCommutingSteps) {
  const Search found =
      explore(threads({kSection, kSection, kSection, {{Do::kAdd, 5, 1}}}), Strategy::kPortfolio, 0, 500);
  EXPECT_EQ(found.distinct, 6U);
  EXPECT_LT(found.last_new_at, 100U);
}

TEST(Strategies, SurwSamplesInterleavingsUniformly) {
  // A random walk puts the lone step first in half of its schedules, and last in one of 512.
  const Search found = explore(threads({Body(9, {Do::kAdd, 0, 1}), {{Do::kAdd, 0, 100}}}), Strategy::kSurw, 0, 5000);
  ASSERT_EQ(found.outcomes.size(), 10U);
  for (const auto& [outcome, count] : found.outcomes) EXPECT_NEAR(count, 500, 90);
}

TEST(Strategies, PointsFindOneCheckerAmongAHundredSetters) {
  EXPECT_LE(worst_seed(setters(100), Strategy::kReadsFrom, 100), 30U);
  EXPECT_LE(worst_seed(setters(100), Strategy::kPause, 100), 30U);
  EXPECT_GT(worst_seed(setters(100), Strategy::kRandom, 30), 30U);
}

TEST(Strategies, OvertakingFindsAShortWindowAmongThousandsOfPoints) {
  // Whoever claims the build must also be the first to take the lock.
  const Body load = joined({Body(700, {Do::kSwitch}),
                            {{Do::kAdd, 0, 1}},
                            Body(20, {Do::kSwitch}),
                            {{Do::kLock, 0}, {Do::kSkipIf, 0, 2}, {Do::kLoad, 1}, {Do::kFailIf, 0}, {Do::kStore, 1, 1}},
                            {{Do::kUnlock, 0}},
                            Body(700, {Do::kSwitch})});
  EXPECT_LE(worst_seed(threads({load, load, load}), Strategy::kOvertake, 100), 30U);
  EXPECT_LE(worst_seed(threads({load, load, load}), Strategy::kPortfolio, 100), 30U);
}

TEST(Strategies, ThePortfolioSwitchesAtMinorStepsToo) {
  const Program program =
      threads({{{Do::kLock, 0}, {Do::kUnlock, 0}}, {{Do::kTryLock, 0}, {Do::kFailIf, 0}, {Do::kUnlock, 0}}});
  EXPECT_LE(worst_seed(program, Strategy::kPortfolio, 500), 500U);
}

TEST(Strategies, KillsAreSpreadOverTheRunAndSometimesLeftOut) {
  Body body(41, {Do::kMayDie});
  body[0] = {Do::kLoad, 0};
  const Search found = explore({{body, {{Do::kLoad, 0}}}, 2}, Strategy::kPortfolio, 0, 4000);
  ASSERT_EQ(found.outcomes.size(), 41U);
  for (const auto& [outcome, count] : found.outcomes) EXPECT_GT(count, 40U);
}

TEST(Strategies, ThePortfolioNumbersEachRestraintsTurnsInARound) {
  for (const uint64_t done : {0, 5, 100}) {
    std::map<search::Restraint, uint32_t> turns;
    for (uint64_t index = done + 1; index < done + 60; ++index) {
      EXPECT_EQ(search::turn_at(Strategy::kPortfolio, done, index),
                turns[search::recipe_at(Strategy::kPortfolio, index).restraint]++);
    }
  }
}

TEST(Containers, ATableGrowsForgetsWhenFullAndEmptiesAtOnce) {
  const auto table = zeroed<search::Table<1024>>();
  for (int use = 0; use < 2; ++use, table->clear()) {
    for (uint32_t key = 0; key < 2000; ++key) (*table)[key] += key + 1;
    for (uint32_t key = 0; key < 2000; ++key) ASSERT_EQ(table->get(key), key < 1024 ? key + 1 : 0);
  }
}

TEST(Containers, TheCensusIsExactAndThenClose) {
  const auto census = zeroed<search::Census>();
  for (const uint64_t count : {30'000, 1'000'000}) {
    search::Random random(1);
    for (uint64_t n = 0; n < count; ++n) census->add(random.next());
    EXPECT_EQ(census->is_estimate(), count > search::Census::kExactUpTo);
    EXPECT_NEAR(census->count(), count, census->is_estimate() ? count / 40 : 0);
  }
}

}  // namespace
}  // namespace rankle::toy
