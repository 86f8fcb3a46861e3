#include "explorer/shrink.h"

#include <gtest/gtest.h>

#include "tests/search/toy.h"

namespace rankle::toy {
namespace {

using search::Strategy;

// Surrounds each instruction that takes a step with switch points that do not matter.
Body padded(const Body& body, size_t padding) {
  Body result;
  for (const Instruction& instruction : body) {
    if (instruction.what < Do::kSkipIf) result.insert(result.end(), padding, {Do::kSwitch});
    result.push_back(instruction);
  }
  return result;
}

TEST(Shrink, CutsALostUpdateToOnePreemptionAndNamesItsPair) {
  const Body bump = padded({{Do::kLoad, 0}, {Do::kStoreSeen, 0, 1}}, 300);
  const Program program = threads({bump, bump, padded({{Do::kAdd, 1, 1}}, 500)}, {{Do::kLoad, 0}, {Do::kFailIf, 1}});
  for (uint64_t seed = 0; seed < 10; ++seed) {
    const explorer::Run failing = explore(program, Strategy::kRandom, seed, 100).failure.value();
    ASSERT_GT(failing.preemptions, 500U);
    Machine machine(program);
    const explorer::Shrunk shrunk = explorer::shrink(machine, failing);
    EXPECT_LT(machine.runs(), 150U);
    EXPECT_EQ(shrunk.run.preemptions, 1U);
    EXPECT_EQ(shrunk.run.cause, failing.cause);
    EXPECT_EQ(shrunk.run.index, failing.index);
    EXPECT_EQ(machine.run(world::Mode::kReplay, shrunk.run.choices, false).trace_hash, shrunk.run.trace_hash);
    EXPECT_EQ(machine.instruction_at(shrunk.critical_steps.value().first).what, Do::kLoad);
    EXPECT_EQ(machine.instruction_at(shrunk.critical_steps.value().second).what, Do::kStoreSeen);
  }
}

TEST(Shrink, NamesTheStepsThatTakeALockAndNotItsRelease) {
  const auto locked = [](int name, Instruction access) { return Body{{Do::kLock, name}, access, {Do::kUnlock, name}}; };
  Body set = locked(0, {Do::kStore, 0, 1});
  Body check = locked(0, {Do::kLoad, 0});
  std::ranges::copy(locked(1, {Do::kStore, 1, 1}), std::back_inserter(set));
  check.push_back({Do::kSkipIf, 0, 4});
  std::ranges::copy(locked(1, {Do::kLoad, 1}), std::back_inserter(check));
  check.push_back({Do::kFailIf, 0});
  const Program program = threads({set, check});
  for (uint64_t seed = 0; seed < 10; ++seed) {
    Machine machine(program);
    const explorer::Shrunk shrunk =
        explorer::shrink(machine, explore(program, Strategy::kPos, seed, 500).failure.value());
    machine.run(world::Mode::kReplay, shrunk.run.choices, false);
    EXPECT_EQ(machine.instruction_at(shrunk.critical_steps.value().first).what, Do::kLock);
    machine.run(world::Mode::kReplay, shrunk.critical_steps.value().passing.value_or(shrunk.run.choices), false);
    EXPECT_EQ(machine.instruction_at(shrunk.critical_steps.value().second).what, Do::kLock);
  }
}

TEST(Shrink, NamesNoPairForAFailureThatNoOrderAvoids) {
  const Body add = padded({{Do::kAdd, 0, 1}}, 5);
  const Program program = threads({add, add}, {{Do::kLoad, 0}, {Do::kFailIf, 2}});
  Machine machine(program);
  const explorer::Shrunk shrunk = explorer::shrink(machine, explore(program, Strategy::kRandom, 0, 1).failure.value());
  EXPECT_EQ(shrunk.run.preemptions, 0U);
  EXPECT_FALSE(shrunk.critical_steps);
}

TEST(Shrink, DropsValueChoicesThatDoNotMatter) {
  Body body(12, {Do::kChoose, 3});
  body.push_back({Do::kFailIf, 2});
  const Program program = threads({body});
  Machine machine(program);
  const explorer::Run failing = explore(program, Strategy::kRandom, 0, 100).failure.value();
  EXPECT_EQ(explorer::shrink(machine, failing).run.choices.picks.size(), 1U);
}

TEST(Shrink, KeepsTheCauseAndNeverAddsPreemptions) {
  uint64_t failures = 0;
  for (uint64_t seed = 0; seed < 400; ++seed) {
    const Program program = random_program(seed);
    const auto failing = explore(program, Strategy::kRandom, seed, 20).failure;
    if (!failing) continue;
    ++failures;
    Machine machine(program);
    const explorer::Run shrunk = explorer::shrink(machine, *failing).run;
    EXPECT_LE(shrunk.preemptions, failing->preemptions) << "seed " << seed;
    EXPECT_EQ(machine.run(world::Mode::kReplay, shrunk.choices, false).cause, failing->cause) << "seed " << seed;
  }
  EXPECT_GT(failures, 50U);
}

}  // namespace
}  // namespace rankle::toy
