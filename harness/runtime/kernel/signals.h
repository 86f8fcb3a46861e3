// The program's signals are virtual: its handlers, masks and pending sets never reach the kernel, and handlers are
// called at scheduling points. Only faults, such as SIGSEGV, arrive for real.
#pragma once

#include <ucontext.h>

#include "runtime/api.h"

namespace rankle::runtime {

void catch_real_signals();

// Runs the handlers of the current actor's pending signals. Returns whether they all have SA_RESTART.
bool handle_signals(ucontext_t* context = nullptr);

// Sends a signal to a process, or to one of its threads. It may end the process, even the caller's.
void raise_signal(ProcessId process, ActorId thread, int signal);

// Handlers do not survive an exec.
void reset_signal_handlers();

}  // namespace rankle::runtime
