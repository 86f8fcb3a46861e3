// Running schedule after schedule in one process, by putting its memory back in place of a fork.
//
// That is right only while the kernel's state stays as it was. So the first system call that could change it gives this
// up: the schedule ends as any other does, and the next one is forked.
#pragma once

#include "runtime/core/call.h"

namespace rankle::runtime {

// In a new fork of the lone process `frozen`. Returns at once, and again at the start of each later schedule.
void begin_in_place(long frozen);
bool runs_in_place();
// At the end of a schedule. Returns only if the process cannot be put back.
void end_in_place();

// mmap, mprotect and brk, which a new thread needs. Their results stay from one schedule to the next, and the same
// calls in the same order get the same answers without the kernel.
long change_mappings(const Syscall& call);

}  // namespace rankle::runtime
