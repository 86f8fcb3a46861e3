// Alarms during a computation that takes no step, and so no virtual time.
#pragma once

#include <ucontext.h>

namespace rankle::runtime {

// At a nudge. If the thread has computed for as long as the next alarm had left, it is made to wait for that alarm.
bool interrupt_for_alarm(const ucontext_t& context);

}  // namespace rankle::runtime
