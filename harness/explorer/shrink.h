// Cuts a failing schedule down to the switches that matter, and finds the two steps whose order decides it.
#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "explorer/shrink_pair.h"

namespace rankle::explorer {

struct Shrunk {
  Run run;
  std::optional<CriticalSteps> critical_steps;
};

// Asked after each trial whether there is time for another.
using HasTime = std::function<bool(const Run& best, bool seeks_pair)>;

// The effort is bounded in runs and steps, so the result repeats unless it is cut short.
Shrunk shrink(Runner& runner, const Run& failing, const HasTime& has_time = nullptr);

}  // namespace rankle::explorer
