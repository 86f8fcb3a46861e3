// Running schedule after schedule in one process, which puts back its memory, mappings and descriptors in place of a
// fork. The explorer puts back the files.
//
// The first system call that cannot be undone gives this up: the schedule ends as any other does, and the next one is
// forked.
#pragma once

#include "runtime/core/call.h"

namespace rankle::runtime {

// In a new fork of the lone process `frozen`. Returns at once, and again at the start of each later schedule.
void begin_in_place(long frozen);
bool runs_in_place();
// The process goes on as a plain fork would.
void stop_restoring();
// At the end of a schedule. Returns only if the process cannot be put back.
void end_in_place();

// Later schedules may make the call without a trap.
void note_trapped_call(const Syscall& call);

}  // namespace rankle::runtime
