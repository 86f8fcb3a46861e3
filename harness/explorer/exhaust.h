// Exhaustive search: runs one schedule for each way to order the steps that do not commute.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "explorer/runner.h"

namespace rankle::explorer {

struct Exhaustion {
  bool complete = false;  // Every distinct schedule, within the bound if there is one, was given to `on_run`.
  uint64_t distinct = 0;
  std::vector<std::string> assumptions;  // Sentences for the report: what a proof rests on, or why there is none.
};

// `runner` must run Mode::kSearch with Strategy::kExhaustive. `on_run` sees each run that reaches an end of its own,
// and returns false to stop the search.
Exhaustion exhaust(Runner& runner, std::optional<uint32_t> preemption_bound,
                   const std::function<bool(const Run&)>& on_run);

}  // namespace rankle::explorer
