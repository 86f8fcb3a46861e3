// Sees each path that a build tool and its children use, through seccomp's user notifications (seccomp_unotify(2)).
#pragma once

#include "runtime/tools/record.h"

namespace rankle::runtime::tools {

// In the tool's process. Its calls on paths, and its children's, wait for whoever holds the returned descriptor.
long submit_to_observer();

// Notes those calls until the process `pid` has ended.
void observe(const File& listener, long pid, Record& record);

}  // namespace rankle::runtime::tools
