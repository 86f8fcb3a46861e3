// Finds the two steps of a failing run whose order alone decides it.
#pragma once

#include <optional>

#include "explorer/shrink_trials.h"

namespace rankle::explorer {

// Indices of steps. The program passes when the second runs before the first, and all else stays in order.
struct CriticalSteps {
  uint64_t first;
  uint64_t second;
  // If the failing run ends before the second, that is a step of the run with these choices.
  std::optional<trace::Choices> passing;
};

// A failure that no order avoids has none.
std::optional<CriticalSteps> find_critical_steps(Runner& runner, const Run& failing,
                                                 const std::function<bool()>& has_time);

}  // namespace rankle::explorer
