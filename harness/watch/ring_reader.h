// The parts of reading a ring that are also needed to look at a running job.
#pragma once

#include <optional>

#include "watch/job.h"

namespace rankle::watch {

// The wait that a thread was in at `last_seen`, without what it is behind.
std::optional<Wait> current_wait(const ThreadRecord& thread, Time last_seen);

}  // namespace rankle::watch
