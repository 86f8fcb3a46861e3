// Whether a program that was built without -fsanitize=thread uses atomics, which are then no scheduling points.
#pragma once

#include "explorer/worker.h"
#include "trace/finding.h"

namespace rankle::explorer {

// One gap for each of the program's own modules that has some. The worker has run an exhaustive search.
std::vector<trace::Gap> unseen_atomics(const Worker& worker);

}  // namespace rankle::explorer
