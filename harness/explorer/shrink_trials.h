// Trial runs of edited schedules, on a budget that does not depend on the machine's speed.
#pragma once

#include <functional>

#include "explorer/runner.h"

namespace rankle::explorer {

using Turns = std::vector<trace::Turn>;

constexpr uint32_t kUntilItWaits = UINT32_MAX;  // As the steps of a guide's turn.
constexpr uint64_t kStepsOfASlowTrial = 100'000;

// An actor, and the index of one of its steps.
struct Stop {
  trace::ActorId actor = trace::kNone;
  uint64_t step = 0;
};

// The run's turns before step `end`. The actor of `held` takes none from its step on.
inline Turns turns_before(const Run& run, uint64_t end, Stop held = {}) {
  Turns turns;
  uint64_t step = run.first_choice;
  for (auto turn = run.choices.turns.begin(); turn != run.choices.turns.end() && step < end; ++turn) {
    const uint64_t until = std::min({step + turn->steps, end, turn->actor == held.actor ? held.step : end});
    if (until > step) turns.push_back({turn->actor, static_cast<uint32_t>(until - step)});
    step += turn->steps;
  }
  return turns;
}

struct Budget {
  uint64_t runs;
  uint64_t steps;
  uint64_t fewest_runs = 0;  // These are made however many steps they take.
  std::function<bool()> has_time;
};

class Trials {
 public:
  Trials(Runner& runner, const Run& failing, Budget budget)
      : runner_(runner), kind_(failing.kind), cause_(failing.cause), left_(std::move(budget)) {}

  bool spent() const { return left_.runs == 0 || (left_.steps == 0 && left_.fewest_runs == 0) || runner_.must_stop(); }

  Run run(const trace::Choices& script) {
    Run run = runner_.run(world::Mode::kGuide, script, kind_ == trace::FindingKind::kLivelock);
    left_.runs -= std::min<uint64_t>(left_.runs, 1);
    left_.fewest_runs -= std::min<uint64_t>(left_.fewest_runs, 1);
    if (left_.has_time && !left_.has_time()) left_.runs = 0;
    // Start-up is not run again, but a long one leaves a large process, whose forks and steps are slow.
    left_.steps -= std::min(left_.steps, run.steps + run.first_choice);
    return run;
  }

  bool fails_alike(const Run& run) const {
    return run.ending == world::Ending::kFinding && run.kind == kind_ && run.cause == cause_;
  }

  static bool passes(const Run& run) {
    return run.ending == world::Ending::kPass || run.ending == world::Ending::kBehindFault;
  }

 private:
  Runner& runner_;
  trace::FindingKind kind_;
  uint64_t cause_;
  Budget left_;
};

}  // namespace rankle::explorer
