// Cuts a failing schedule down to the switches that matter, and finds the two steps whose order decides it.
#pragma once

#include <optional>
#include <utility>

#include "explorer/runner.h"

namespace rankle::explorer {

struct Shrunk {
  Run run;  // It has the kind and cause of the original, and no more preemptions.
  // Indexes of two steps of `run`. With the first one put off until after the second, the program was run and passed.
  std::optional<std::pair<uint64_t, uint64_t>> critical_steps;
};

// The effort is bounded in runs and steps, so the result repeats unless Runner::must_stop cuts it short.
Shrunk shrink(Runner& runner, const Run& failing);

}  // namespace rankle::explorer
