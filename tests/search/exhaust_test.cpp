#include "explorer/exhaust.h"

#include <gtest/gtest.h>

#include <set>

#include "tests/search/toy.h"

namespace rankle::toy {
namespace {

struct Walked {
  explorer::Exhaustion exhaustion;
  std::set<uint64_t> outcomes;
  uint64_t reported = 0;
};

Walked walk(Machine& machine, std::optional<uint32_t> bound = std::nullopt) {
  Walked walked;
  walked.exhaustion = explorer::exhaust(machine, bound, [&](const explorer::Run& run) {
    EXPECT_LE(run.preemptions, bound.value_or(UINT32_MAX));
    walked.outcomes.insert(machine.outcome());
    ++walked.reported;
    return true;
  });
  return walked;
}

const Body kSection = {{Do::kLock, 0}, {Do::kAdd, 0, 1}, {Do::kUnlock, 0}, {Do::kProceed}};

// RANKLE_RANDOM_PROGRAMS sets how many are tried.
TEST(Exhaust, ReachesExactlyTheOutcomesOfBruteForce) {
  const char* wanted = std::getenv("RANKLE_RANDOM_PROGRAMS");
  const uint64_t programs = wanted == nullptr ? 1000 : std::stoull(wanted);
  uint64_t compared = 0;
  for (uint64_t seed = 0; seed < programs; ++seed) {
    Machine machine(random_program(seed));
    const auto all = machine.brute_force(10'000);
    if (!all) continue;
    ++compared;
    for (const std::optional<uint32_t> bound : {std::optional<uint32_t>(), {0}, {1}, {2}}) {
      std::set<uint64_t> expected;
      for (const auto& [outcome, preemptions] : *all) {
        if (preemptions <= bound.value_or(UINT32_MAX)) expected.insert(outcome);
      }
      const Walked walked = walk(machine, bound);
      SCOPED_TRACE("seed " + std::to_string(seed) + ", bound " + (bound ? std::to_string(*bound) : "none"));
      EXPECT_TRUE(walked.exhaustion.complete);
      EXPECT_EQ(walked.outcomes, expected);
    }
  }
  EXPECT_GT(compared, programs / 2);
  RecordProperty("compared", std::to_string(compared));
}

TEST(Exhaust, RunsEachOrderOfCriticalSectionsOnce) {
  Machine machine(threads({kSection, kSection, kSection, kSection}));
  const Walked walked = walk(machine);
  EXPECT_TRUE(walked.exhaustion.complete);
  EXPECT_EQ(walked.exhaustion.distinct, 24U);
  EXPECT_EQ(walked.reported, 24U);
  EXPECT_LE(machine.runs(), 48U);
}

TEST(Exhaust, NeedsOneScheduleForThreadsThatOnlyReadWhatTheyShare) {
  std::vector<Body> bodies;
  for (int own = 1; own <= 8; ++own) bodies.push_back({{Do::kLoad, 0}, {Do::kAdd, own, 1}, {Do::kLoad, 0}});
  Machine machine(threads(bodies));
  EXPECT_TRUE(walk(machine).exhaustion.complete);
  EXPECT_EQ(machine.runs(), 1U);
}

TEST(Exhaust, OrdersStepsAroundSwitchPointsThatNameNoObject) {
  Machine machine(threads({{{Do::kSwitch}}, {{Do::kSwitch}}}));
  EXPECT_EQ(walk(machine).exhaustion.distinct, 6U);  // Each thread has a step before its point and one after.
}

TEST(Exhaust, RunsThreadsThatTheExitCutsOffOnceAndFindsTheirFailures) {
  for (const int fatal : {1, 2}) {
    Program program{{{}}};
    for (int own = 1; own <= 8; ++own) {
      program.bodies[0].push_back({Do::kSpawn, own});
      program.bodies.push_back({{Do::kAdd, own, 1}, {Do::kAdd, own, 1}, {Do::kFailIf, own == 5 ? fatal : 2}});
    }
    program.bodies[0].push_back({Do::kExit});
    Machine machine(program);
    const auto result = explorer::exhaust(machine, std::nullopt,
                                          [](const explorer::Run& run) { return run.ending == world::Ending::kPass; });
    EXPECT_EQ(result.complete, fatal == 2);
    EXPECT_EQ(machine.runs(), 2U);
  }
}

TEST(Exhaust, FindsAnEarlyRaceBeforeTheManyLateOnes) {
  Body early = {{Do::kAdd, 1, 1}, {Do::kSleep, 1}};
  Body late = {{Do::kAdd, 1, 1}, {Do::kFailIf, 0}, {Do::kSleep, 1}};
  for (Body* body : {&early, &late}) body->insert(body->end(), 12, {Do::kAdd, 0, 1});  // 2.7 million orders.
  Machine machine(threads({early, late}));
  explorer::Run last;
  explorer::exhaust(machine, std::nullopt, [&](const explorer::Run& run) {
    last = run;
    return run.ending == world::Ending::kPass && machine.runs() < 200;
  });
  EXPECT_EQ(last.ending, world::Ending::kFinding);
}

TEST(Exhaust, CountsEachScheduleOnceThoughProbesRepeatSome) {
  Machine machine(threads(std::vector<Body>(5, kSection)));
  const Walked walked = walk(machine);
  EXPECT_TRUE(walked.exhaustion.complete);
  EXPECT_EQ(walked.exhaustion.distinct, 120U);
  EXPECT_EQ(walked.reported, 120U);
}

TEST(Exhaust, IsCompleteOnlyIfNothingIsLeft) {
  for (const uint64_t allowed : {1, 5, 7}) {
    Machine machine(threads({kSection, kSection, kSection}));
    uint64_t runs = 0;
    const auto result =
        explorer::exhaust(machine, std::nullopt, [&](const explorer::Run&) { return ++runs < allowed; });
    EXPECT_EQ(result.complete, allowed > 6);
    EXPECT_FALSE(result.assumptions.empty());
  }
}

TEST(Exhaust, GivesUpOnAProgramThatDoesNotRepeat) {
  struct Fickle : Machine {
    using Machine::Machine;
    explorer::Run run(world::Mode mode, const trace::Choices& script, bool hasty) override {
      auto& plan = world().searcher().exhaustive().plan;
      if (plan.actors.size() > 1) plan.actors.resize(1);
      return Machine::run(mode, script, hasty);
    }
  } machine(threads({kSection, kSection}));
  const Walked walked = walk(machine);
  EXPECT_FALSE(walked.exhaustion.complete);
  EXPECT_NE(walked.exhaustion.assumptions.at(0).find("did not repeat"), std::string::npos);
}

}  // namespace
}  // namespace rankle::toy
