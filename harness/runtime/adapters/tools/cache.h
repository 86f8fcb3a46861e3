// The runs of build tools in this search, which all workers share.
#pragma once

#include "runtime/adapters/tools/launch.h"

namespace rankle::runtime::tools {

// Does what the tool does, from an earlier run with the same command and inputs if there is one. Fills `record`.
void run_or_replay(const Job& job, Record& record);

}  // namespace rankle::runtime::tools
