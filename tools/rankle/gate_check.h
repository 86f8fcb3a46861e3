// Running one check of a suite, and judging it.
#pragma once

#include "tools/rankle/suite.h"

namespace rankle::tools {

// Replays the check's kept schedules and then searches. Schedules of findings go into `folder`. The result has its
// `expectation` set. Throws trace::UsageError if the program cannot be run.
trace::Result run_check(const Check& check, const std::string& folder);

// The result of a check that did not run.
trace::Result unfinished_check(const Check& check, const std::string& reason);

}  // namespace rankle::tools
