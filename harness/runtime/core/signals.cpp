#include "runtime/core/signals.h"

#include <cerrno>
#include <utility>

#include "runtime/core/alarms.h"
#include "runtime/core/call.h"
#include "runtime/core/hooks.h"
#include "runtime/core/page_guard.h"
#include "runtime/core/points.h"
#include "runtime/core/random_instructions.h"
#include "runtime/core/spin/spin.h"
#include "runtime/core/steps.h"
#include "runtime/core/trap.h"

namespace rankle::runtime {
namespace {

using world::signal_bit;
using world::SignalSet;

constexpr int kContinueSignal = SIGVTALRM;  // Debuggers pass it on silently.
constexpr SignalSet kStopping = signal_bit(SIGSTOP) | signal_bit(SIGTSTP) | signal_bit(SIGTTIN) | signal_bit(SIGTTOU);

Action actions[kLastSignal + 1];
char fault_stack[1 << 18];  // So that a stack overflow is caught too.
void (*continuation)(ucontext_t&);
siginfo_t fault;
uint64_t handler_calls;

void call_handler(int signal, siginfo_t* info, ucontext_t* context) {
  const Action action = actions[signal];
  if ((action.flags & SA_RESETHAND) != 0) set_action(signal, {});
  SignalSet& blocked = the_world().me().signals_blocked;
  const SignalSet before = blocked;
  blocked |= (action.mask | ((action.flags & SA_NODEFER) != 0 ? 0 : signal_bit(signal))) & ~kUnblockable;
  ++handler_calls;
  action.handler(signal, info, context);
  the_world().me().signals_blocked = before;
}

void on_real_signal(int signal, siginfo_t* info, void* raw_context) {
  auto* context = static_cast<ucontext_t*>(raw_context);
  if (signal == SIGSEGV && emulate_timestamp(*info, *context)) return;
  if (on_guard_signal(signal, *info, *context)) return;
  if (signal == protocol::kNudgeSignal && interrupt_for_alarm(*context)) return;
  if ((signal == protocol::kNudgeSignal || signal == SIGTRAP) && spin::on_signal(signal, info, context)) return;
  if (signal == SIGILL && (make_loader_call(*context) || emulate_random_instruction(*context))) return;
  if (points::on_fault(signal, *info, *context)) return;
  if (signal == SIGPIPE || signal == SIGXFSZ) return;  // The call fails too, and the descriptor's family raises it.
  if (!local.controlled) sys(SYS_exit_group, 128 + signal);
  const SignalSet deliverable = the_world().my_process().signals_handled & ~the_world().me().signals_blocked;
  if ((deliverable & signal_bit(signal)) == 0 || local.inside_unwinder) exit_process(signal);
  // A handler that asks for another stack may be there for an overflow of the thread's own.
  if ((actions[signal].flags & SA_ONSTACK) != 0 && signal != SIGTRAP) return call_handler(signal, info, context);
  fault = *info;
  continue_on_thread_stack([](ucontext_t& same_context) {
    siginfo_t kept = fault;
    call_handler(kept.si_signo, &kept, &same_context);
  });
}

void on_continue(int, siginfo_t*, void* context) {
  if (continuation != nullptr) std::exchange(continuation, nullptr)(*static_cast<ucontext_t*>(context));
}

}  // namespace

const Action& action_of(int signal) { return actions[signal]; }

void set_action(int signal, const Action& action) {
  actions[signal] = action;
  world::Process& process = the_world().my_process();
  const auto handler = reinterpret_cast<uintptr_t>(action.handler);
  const SignalSet bit = signal_bit(signal);
  process.signals_ignored = handler == 1 ? process.signals_ignored | bit : process.signals_ignored & ~bit;
  process.signals_handled = handler > 1 ? process.signals_handled | bit : process.signals_handled & ~bit;
  if (handler == 1 && !the_world().settings().first_edition()) the_world().discard_signals(local.process, kNone, bit);
}

siginfo_t info_for(const world::Signal& signal) {
  siginfo_t info{};
  info.si_signo = signal.number;
  info.si_code = signal.code;
  if (signal.code == SI_KERNEL) return info;
  if (signal.code == SI_TIMER) {
    info.si_timerid = signal.sender;
    info.si_overrun = signal.overrun;
  } else {
    info.si_pid = signal.sender;
    info.si_uid = traceless_sys(SYS_getuid);
  }
  info.si_ptr = reinterpret_cast<void*>(signal.value);  // si_status lies in the same place.
  return info;
}

void use_fault_stack() {
  const stack_t stack{.ss_sp = fault_stack, .ss_size = sizeof fault_stack};
  sys(SYS_sigaltstack, &stack, nullptr);
}

void catch_real_signals() {
  use_fault_stack();
  for (const int signal : {SIGBUS, SIGILL, SIGFPE, SIGPIPE, SIGXFSZ}) install_handler(signal, on_real_signal);
  // These come at real times, so they must leave nothing on the program's stack.
  for (const int signal : {SIGTRAP, protocol::kNudgeSignal}) {
    install_handler(signal, on_real_signal, SA_ONSTACK, signal_bit(protocol::kNudgeSignal));
  }
  install_handler(kContinueSignal, on_continue);
  install_handler(SIGSEGV, on_real_signal, SA_ONSTACK);
  // Exit statuses come from the world, so the kernel need keep no zombies.
  const Action no_zombies{.flags = SA_NOCLDWAIT};
  sys(SYS_rt_sigaction, SIGCHLD, &no_zombies, nullptr, sizeof(SignalSet));
  const SignalSet none = 0;
  sys(SYS_rt_sigprocmask, SIG_SETMASK, &none, nullptr, sizeof none);
}

void continue_on_thread_stack(void (*next)(ucontext_t& context)) {
  continuation = next;
  const SignalSet until_return = signal_bit(kContinueSignal);
  sys(SYS_rt_sigprocmask, SIG_BLOCK, &until_return, nullptr, sizeof until_return);
  sys(SYS_tgkill, sys(SYS_getpid), sys(SYS_gettid), kContinueSignal);
}

uint64_t handlers_run() { return handler_calls; }

bool handle_signals(ucontext_t* context) {
  auto& world = the_world();
  bool restart = true;
  while (world.has_signal()) {
    const world::Signal taken = world.take_signal(~world.me().signals_blocked);
    const int signal = taken.number;
    const world::Process& process = world.my_process();
    if ((process.signals_handled & signal_bit(signal)) == 0) {
      if (((process.signals_ignored | world::kIgnoredByDefault) & signal_bit(signal)) == 0) exit_process(signal);
      continue;
    }
    restart &= (actions[signal].flags & SA_RESTART) != 0;
    siginfo_t info = info_for(taken);
    ucontext_t blank{};
    call_handler(signal, &info, context != nullptr ? context : &blank);
  }
  return restart;
}

void raise_signal(ProcessId process, ActorId thread, int signal) {
  raise_signal(process, thread, world::Signal{.number = signal, .sender = the_world().my_process().pid});
}

void raise_signal(ProcessId process, ActorId thread, const world::Signal& signal) {
  if (!the_world().send_signal(process, thread, signal)) return;
  if ((signal_bit(signal.number) & kStopping) != 0)
    lose_control("the program stopped a process, which is not modelled");
  kill_process(process, signal.number);
}

void reset_signal_handlers() { the_world().my_process().signals_handled = 0; }

}  // namespace rankle::runtime
