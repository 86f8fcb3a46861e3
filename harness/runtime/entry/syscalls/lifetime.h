// How processes begin and end.
#pragma once

#include "runtime/core/hooks.h"

namespace rankle::runtime {

// exit(), with its scheduling point.
[[noreturn]] void exit_with_status(int status, uint64_t site);

// clone() with CLONE_THREAD, and exit().
long create_thread(const Syscall& call);
[[noreturn]] void exit_thread(const Syscall& call);

long execute(const Syscall& call);
// The new program, or the build tool, has taken over: a parent that waits in vfork() goes on.
void finish_exec();

}  // namespace rankle::runtime
