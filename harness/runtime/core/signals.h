// The program's signals are virtual: its handlers, masks and pending sets never reach the kernel, and handlers are
// called at scheduling points. Only faults, such as SIGSEGV, arrive for real.
#pragma once

#include <ucontext.h>

#include "runtime/core/api.h"

namespace rankle::runtime {

constexpr int kLastSignal = 64;
constexpr world::SignalSet kUnblockable = world::signal_bit(SIGKILL) | world::signal_bit(SIGSTOP);

// The kernel's struct sigaction.
struct Action {
  void (*handler)(int, siginfo_t*, void*);
  uint64_t flags;
  void (*restorer)();
  world::SignalSet mask;
};
const Action& action_of(int signal);
void set_action(int signal, const Action& action);
siginfo_t info_for(const world::Signal& signal);

void catch_real_signals();
// For each kernel thread. They can share one stack for faults, since one runs at a time.
void use_fault_stack();

// Faults and nudges arrive on a stack that all threads share, where no step may be taken. This makes `next` run as soon
// as such a handler returns, on the thread's own stack and before the program's next instruction.
void continue_on_thread_stack(void (*next)(ucontext_t& context));

// How many of the program's handlers this process has called.
uint64_t handlers_run();

// Runs the handlers of the current actor's pending signals. Returns whether they all have SA_RESTART.
bool handle_signals(ucontext_t* context = nullptr);

// Sends a signal to a process, or to one of its threads. It may end the process, even the caller's.
void raise_signal(ProcessId process, ActorId thread, const world::Signal& signal);
// The same, as kill() sends it from the caller's process.
void raise_signal(ProcessId process, ActorId thread, int signal);

// Handlers do not survive an exec.
void reset_signal_handlers();

}  // namespace rankle::runtime
