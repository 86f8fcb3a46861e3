// How processes begin and end.
#pragma once

#include "runtime/kernel/call.h"

namespace rankle::runtime {

// Ends the caller's process with a wait status: a signal's number, or an exit status shifted by 8.
[[noreturn]] void exit_process(int wait_status);
// exit(), with its scheduling point.
[[noreturn]] void exit_with_status(int status, uint64_t site);
// Ends any process of the program.
void kill_process(ProcessId process, int signal);

long execute(const Syscall& call);
// The new program, or the build tool, has taken over: a parent that waits in vfork() goes on.
void finish_exec();

}  // namespace rankle::runtime
