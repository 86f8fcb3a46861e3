#pragma once

#include <optional>
#include <utility>

#include "explorer/shrink_trials.h"

namespace rankle::explorer {

// See Shrunk::critical_steps. A failure that no order avoids has none, and neither has one that is avoided only by a
// step that the failing run never takes.
std::optional<std::pair<uint64_t, uint64_t>> find_critical_steps(Runner& runner, const Run& failing);

}  // namespace rankle::explorer
