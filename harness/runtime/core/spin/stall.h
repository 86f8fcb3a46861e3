// A thread that runs on with no step, and whose state keeps changing, may be computing or may never end. It is given a
// bounded amount of processor time, and then reported with its stack.
#pragma once

#include "trace/op.h"

namespace rankle::runtime::spin {

trace::Nanos processor_time();
// By gdb or rr, which keep single-stepping for themselves.
bool is_debugged();

// Returns for how many instructions to watch the thread now. May arrange for the schedule to end as inconclusive.
uint32_t note_nudge();

// What watching it has shown. A loop of few instructions and no call is given less time.
void note_instruction(uintptr_t address);
void note_call_in_stall();

}  // namespace rankle::runtime::spin
