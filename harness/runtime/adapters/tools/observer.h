// Follows a build tool and its children with ptrace. A seccomp filter stops them at each call that names a file, so
// that the call can be noted and sent to the schedule's private files.
#pragma once

#include "runtime/adapters/tools/record.h"

namespace rankle::runtime::tools {

// In the parent, before the tool's process goes on. False if this system does not allow it.
bool attach_observer(long pid);
// In the tool's process, once the observer is attached.
void submit_to_observer();

// Serves those calls until the process `pid` has ended. Returns its wait status, and whether any call was seen.
std::pair<int, bool> observe(long pid, Record& record);

}  // namespace rankle::runtime::tools
