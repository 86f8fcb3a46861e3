// Running one chosen schedule at a time, for shrinking and exhaustive search.
#pragma once

#include "trace/schedule.h"
#include "world/world.h"

namespace rankle::explorer {

// What one schedule gave.
struct Run {
  world::Ending ending = world::Ending::kRunning;
  trace::FindingKind kind = trace::FindingKind::kFailure;
  std::string summary;
  uint64_t cause = 0;
  uint64_t index = 0;
  uint64_t trace_hash = 0;
  uint64_t steps = 0;
  uint64_t journalled_steps = 0;
  uint64_t first_choice = 0;  // The index of the step at which `choices` begin.
  uint32_t preemptions = 0;
  uint32_t turns_to_last_preemption = 0;
  trace::Nanos delay = 0;
  trace::Choices choices;  // As taken, whatever the script asked for.
};

// Without the choices, which are long.
inline Run outcome_of(const world::World& world) {
  const world::Outcome& outcome = world.state().outcome;
  return {.ending = outcome.ending,
          .kind = outcome.kind,
          .summary = std::string(world.journal().text(outcome.summary)),
          .cause = outcome.cause,
          .index = world.order().index,
          .trace_hash = world.state().trace_hash,
          .steps = world.scene().step,
          .journalled_steps = world.state().journalled_steps,
          .first_choice = world.state().search_began_at,
          .preemptions = world.state().preemptions,
          .turns_to_last_preemption = world.state().turns_to_last_preemption,
          .delay = world.state().delay};
}

inline trace::Choices choices_of(const world::World& world) {
  const world::Script& taken = world.taken();
  return {{taken.turns.begin(), taken.turns.end()}, {taken.picks.begin(), taken.picks.end()}};
}

class Runner {
 public:
  virtual ~Runner() = default;

  // Under Mode::kSearch the strategy takes over where the script ends.
  virtual Run run(world::Mode mode, const trace::Choices& script, bool hasty) = 0;

  // The worker's world. Between runs, its searcher may be read and prepared.
  virtual world::World& world() = 0;

  // The time limit has passed, or the user has interrupted.
  virtual bool must_stop() const = 0;
};

}  // namespace rankle::explorer
