#include "runtime/kernel/signals.h"

#include <cerrno>
#include <utility>

#include "runtime/hooks.h"
#include "runtime/kernel/call.h"
#include "runtime/kernel/clock.h"
#include "runtime/kernel/trap.h"
#include "runtime/process/lifetime.h"
#include "runtime/steps.h"

namespace rankle::runtime {
namespace {

using world::signal_bit;
using world::SignalSet;

constexpr int kLastSignal = 64;
constexpr int kContinueSignal = SIGVTALRM;  // Debuggers pass it on silently.
constexpr SignalSet kUnblockable = signal_bit(SIGKILL) | signal_bit(SIGSTOP);
constexpr SignalSet kStopping = signal_bit(SIGSTOP) | signal_bit(SIGTSTP) | signal_bit(SIGTTIN) | signal_bit(SIGTTOU);

// The kernel's struct sigaction.
struct Action {
  void (*handler)(int, siginfo_t*, void*);
  uint64_t flags;
  void (*restorer)();
  SignalSet mask;
};
Action actions[kLastSignal + 1];
char fault_stack[1 << 18];  // So that a stack overflow is caught too.
void (*continuation)(ucontext_t&);
siginfo_t fault;
uint64_t handler_calls;

void set_action(int signal, const Action& action) {
  actions[signal] = action;
  world::Process& process = the_world().my_process();
  const auto handler = reinterpret_cast<uintptr_t>(action.handler);
  const SignalSet bit = signal_bit(signal);
  process.signals_ignored = handler == 1 ? process.signals_ignored | bit : process.signals_ignored & ~bit;
  process.signals_handled = handler > 1 ? process.signals_handled | bit : process.signals_handled & ~bit;
}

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

siginfo_t info_for(int signal) {
  siginfo_t info{};
  info.si_signo = signal;
  info.si_code = signal >= 32 && signal < 34 ? SI_TKILL : SI_USER;  // glibc checks this for its own two signals.
  info.si_pid = the_world().my_process().pid;
  return info;
}

void on_real_signal(int signal, siginfo_t* info, void* raw_context) {
  auto* context = static_cast<ucontext_t*>(raw_context);
  if (signal == SIGSEGV && emulate_timestamp(*info, *context)) return;
  if ((signal == spin::kNudgeSignal || signal == SIGTRAP) && spin::on_signal(signal, info, context)) return;
  if (signal == SIGILL && make_loader_call(*context)) return;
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

long change_action(const Syscall& call) {
  const int signal = call.integer(0);
  const auto* wanted = call.pointer<const Action>(1);
  if (signal < 1 || signal > kLastSignal || (wanted != nullptr && (signal_bit(signal) & kUnblockable) != 0)) {
    return -EINVAL;
  }
  Action before = actions[signal];
  if ((the_world().my_process().signals_ignored & signal_bit(signal)) != 0) {
    before.handler = reinterpret_cast<decltype(before.handler)>(1);
  }
  if (wanted != nullptr) set_action(signal, *wanted);
  if (auto* old = call.pointer<Action>(2)) *old = before;
  return 0;
}

long change_mask(const Syscall& call) {
  SignalSet& blocked = the_world().me().signals_blocked;
  const SignalSet before = blocked;
  if (const auto* set = call.pointer<const SignalSet>(1)) {
    const int how = call.integer(0);
    if (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK) return -EINVAL;
    blocked = (how == SIG_BLOCK ? before | *set : how == SIG_UNBLOCK ? before & ~*set : *set) & ~kUnblockable;
  }
  if (auto* old = call.pointer<SignalSet>(2)) *old = before;
  return 0;
}

long change_stack(const Syscall& call) {
  stack_t& stack = this_thread().signal_stack;
  const stack_t before = stack.ss_sp == nullptr ? stack_t{.ss_flags = SS_DISABLE} : stack;
  if (const auto* wanted = call.pointer<const stack_t>(0)) stack = wanted->ss_flags == SS_DISABLE ? stack_t{} : *wanted;
  if (auto* old = call.pointer<stack_t>(1)) *old = before;
  return 0;
}

long suspend(const Syscall& call, SignalSet mask) {
  auto& world = the_world();
  const SignalSet before = world.me().signals_blocked;
  world.me().signals_blocked = mask & ~kUnblockable;
  const auto describe = [](WaitReport& report) { report.what << "a signal"; };
  while (!world.has_signal()) {
    wait({.call = call.name(),
          .object = world.my_process().events,
          .interruptible = true,
          .site = call.site(),
          .describe = describe});
  }
  handle_signals(call.context);
  world.me().signals_blocked = before;
  return -EINTR;
}

long wait_for_signal(const Syscall& call) {
  auto& world = the_world();
  const SignalSet wanted = *call.pointer<const SignalSet>(0);
  const Nanos deadline = deadline_after(call.pointer<const timespec>(2));
  const ObjectId events = world.my_process().events;
  step({.kind = OpKind::kSignal, .object = events, .site = call.site()}, "sigwait");
  const auto describe = [](WaitReport& report) { report.what << "a signal"; };
  for (Wake wake = Wake::kWoken;;) {
    const SignalSet blocked = std::exchange(world.me().signals_blocked, ~wanted);
    const int signal = world.take_signal();
    world.me().signals_blocked = blocked;
    if (signal != 0) {
      if (auto* info = call.pointer<siginfo_t>(1)) *info = info_for(signal);
      return signal;
    }
    if (wake != Wake::kWoken) return wake == Wake::kTimeout ? -EAGAIN : -EINTR;
    wake = wait({"sigwait", events, deadline, world::Timer::kTimeout, true, ~uint64_t{0}, call.site(), describe});
  }
}

long signal_thread(const Syscall& call, int tid, int signal) {
  auto& world = the_world();
  if (signal < 0 || signal > kLastSignal) return -EINVAL;
  if (tid != world.me().tid) step({.kind = OpKind::kSignal, .site = call.site()}, call.name());
  const ActorId thread = world.find_thread(tid);
  if (thread == kNone) return -ESRCH;
  if (signal != 0) raise_signal(world.actors[thread].process, thread, signal);
  return 0;
}

// Only processes of the program exist for it, so it can signal no other.
long signal_processes(const Syscall& call) {
  auto& world = the_world();
  const int pid = call.integer(0);
  const int signal = call.integer(1);
  if (signal < 0 || signal > kLastSignal) return -EINVAL;
  step({.kind = OpKind::kSignal, .site = call.site()}, "kill");
  const int group = pid == 0 ? world.my_process().group : -pid;
  long result = -ESRCH;
  for (ProcessId n = 1; n <= world.processes.size(); ++n) {
    const ProcessId id = (local.process + n) % world.processes.size();  // The caller comes last.
    const world::Process& process = world.processes[id];
    const bool matches = pid > 0 ? process.pid == pid : pid == -1 ? id != local.process : process.group == group;
    if (!matches) continue;
    world.touch(process.parent == kNone ? process.events : world.processes[process.parent].events, Access::kRead);
    if (process.state == world::ProcessState::kReaped) continue;
    result = 0;
    if (signal != 0) raise_signal(id, kNone, signal);
  }
  return result;
}

}  // namespace

void use_fault_stack() {
  const stack_t stack{.ss_sp = fault_stack, .ss_size = sizeof fault_stack};
  sys(SYS_sigaltstack, &stack, nullptr);
}

void catch_real_signals() {
  use_fault_stack();
  for (const int signal : {SIGBUS, SIGILL, SIGFPE, SIGPIPE, SIGXFSZ}) install_handler(signal, on_real_signal);
  // These come at real times, so they must leave nothing on the program's stack.
  for (const int signal : {SIGTRAP, spin::kNudgeSignal}) {
    install_handler(signal, on_real_signal, SA_ONSTACK, signal_bit(spin::kNudgeSignal));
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
  while (const int signal = world.take_signal()) {
    const world::Process& process = world.my_process();
    if ((process.signals_handled & signal_bit(signal)) == 0) {
      if (((process.signals_ignored | world::kIgnoredByDefault) & signal_bit(signal)) == 0) exit_process(signal);
      continue;
    }
    restart &= (actions[signal].flags & SA_RESTART) != 0;
    siginfo_t info = info_for(signal);
    ucontext_t blank{};
    call_handler(signal, &info, context != nullptr ? context : &blank);
  }
  return restart;
}

void raise_signal(ProcessId process, ActorId thread, int signal) {
  if (!the_world().send_signal(process, thread, signal)) return;
  if ((signal_bit(signal) & kStopping) != 0) lose_control("the program stopped a process, which is not modelled");
  kill_process(process, signal);
}

void reset_signal_handlers() { the_world().my_process().signals_handled = 0; }

Answer on_signal_call(Syscall& call) {
  switch (call.number) {
    case SYS_rt_sigaction:
      return change_action(call);
    case SYS_rt_sigprocmask:
      return change_mask(call);
    case SYS_sigaltstack:
      return change_stack(call);
    case SYS_rt_sigpending:
      *call.pointer<SignalSet>(0) = the_world().me().signals_pending | the_world().my_process().signals_pending;
      return 0;
    case SYS_pause:
      step({.kind = OpKind::kSignal, .object = the_world().my_process().events, .site = call.site()},
           "pause");  // A signal may come just before it.
      return suspend(call, the_world().me().signals_blocked);
    case SYS_rt_sigsuspend:
      return suspend(call, *call.pointer<SignalSet>(0));
    case SYS_rt_sigtimedwait:
      return wait_for_signal(call);
    case SYS_kill:
      return signal_processes(call);
    case SYS_tkill:
      return signal_thread(call, call.integer(0), call.integer(1));
    case SYS_tgkill:
      return signal_thread(call, call.integer(1), call.integer(2));
    default:
      return std::nullopt;
  }
}

}  // namespace rankle::runtime
