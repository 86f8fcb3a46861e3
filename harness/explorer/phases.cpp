#include "explorer/phases.h"

#include "explorer/shrink_trials.h"

namespace rankle::explorer {
namespace {

constexpr uint64_t kPhases = 8;
// A program with a long start-up is a large one, whose steps are slow. In any other, whole schedules are cheap, and
// find more.
constexpr uint64_t kFewestSteps = 20'000;

// Only whole schedules teach the strategies, and they have most to learn at first.
uint64_t whole_one_in(uint64_t index) { return index <= 16 ? 1 : index <= 64 ? 2 : 4; }

// Every nth schedule would always meet the same strategy of the portfolio.
uint64_t draw_for(uint64_t index) { return trace::mix(trace::hash_text("phase"), index); }

}  // namespace

void Phases::offer(const Run& run) {
  if (run.first_choice >= kFewestSteps && run.steps - run.first_choice >= kFewestSteps) trunk_ = run;
}

bool Phases::begins_midway(uint64_t index) const { return has_trunk() && draw_for(index) % whole_one_in(index) != 0; }

trace::Choices Phases::start_of(uint64_t index) const {
  if (!begins_midway(index)) return {};
  const uint64_t phase = 1 + (draw_for(index) >> 32) % (kPhases - 1);
  const uint64_t step = trunk_.first_choice + (trunk_.steps - trunk_.first_choice) * phase / kPhases;
  return {turns_before(trunk_, step), trunk_.choices.picks};
}

}  // namespace rankle::explorer
