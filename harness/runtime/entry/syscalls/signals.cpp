// The system calls about signals.
#include "runtime/core/signals.h"

#include <cerrno>

#include "runtime/core/call.h"
#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/clock.h"

namespace rankle::runtime {
namespace {

using world::signal_bit;
using world::SignalSet;

// A signal that was on its way may come just before the caller changes what it does or shuts it out, and just after the
// caller lets it in.
void step_for_signal(const Syscall& call, const char* name) {
  auto& world = the_world();
  const bool can_be_sent = world.has_company() || world.my_process().threads > 1 || world.state().alarms > 0;
  if (!can_be_sent || !world.state().searching || world.settings().first_edition()) return;
  step({.kind = OpKind::kSignal,
        .access = Access::kRead,
        .minor = true,
        .object = world.my_process().events,
        .site = call.site()},
       name);
}

// The end of a child only reads its parent's state, as long as SIGCHLD is thrown away.
void note_change_to(SignalSet signals) {
  the_world().touch(the_world().my_process().events,
                    (signals & signal_bit(SIGCHLD)) != 0 ? Access::kWrite : Access::kRead);
}

long change_action(const Syscall& call) {
  const int signal = call.integer(0);
  const auto* wanted = call.pointer<const Action>(1);
  if (signal < 1 || signal > kLastSignal || (wanted != nullptr && (signal_bit(signal) & kUnblockable) != 0)) {
    return -EINVAL;
  }
  if (wanted != nullptr) {
    const bool is_exposed =
        the_world().my_process().threads > 1 || (the_world().me().signals_blocked & signal_bit(signal)) == 0;
    if (is_exposed) step_for_signal(call, "sigaction");
    note_change_to(signal_bit(signal));
  }
  Action before = action_of(signal);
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
    const SignalSet after = (how == SIG_BLOCK     ? before | *set
                             : how == SIG_UNBLOCK ? before & ~*set
                                                  : *set) &
                            ~kUnblockable;
    // Only glibc and the sanitizers block glibc's own signal, and only for a moment.
    const bool is_internal = ((before | after) & signal_bit(world::kFirstRealTimeSignal)) != 0;
    if (!is_internal && (after & ~before) != 0) step_for_signal(call, "sigprocmask");
    if (!is_internal) note_change_to(before ^ after);
    blocked = after;
    const bool lets_in = (before & ~after & the_world().my_process().signals_handled) != 0;
    if (!is_internal && lets_in && !the_world().has_signal()) step_for_signal(call, "sigprocmask");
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
  const SignalSet wanted = *call.pointer<const SignalSet>(0) & ~kUnblockable;
  const Nanos deadline = deadline_after(call.pointer<const timespec>(2));
  const ObjectId events = world.my_process().events;
  step({.kind = OpKind::kSignal, .object = events, .site = call.site()}, "sigwait");
  const auto describe = [](WaitReport& report) { report.what << "a signal"; };
  for (Wake wake = Wake::kWoken;;) {
    if (const world::Signal signal = world.take_signal(wanted); signal.number != 0) {
      if (auto* info = call.pointer<siginfo_t>(1)) *info = info_for(signal);
      return signal.number;
    }
    if (wake != Wake::kWoken) return wake == Wake::kTimeout ? -EAGAIN : -EINTR;
    world.me().signals_awaited = world.settings().first_edition() ? 0 : wanted;
    wake = wait({"sigwait", events, deadline, world::Timer::kTimeout, true, ~uint64_t{0}, call.site(), describe});
    world.me().signals_awaited = 0;
    world.touch(events, Access::kWrite);
  }
}

long signal_thread(const Syscall& call, int tid, const world::Signal& signal) {
  auto& world = the_world();
  if (signal.number < 0 || signal.number > kLastSignal) return -EINVAL;
  if (tid != world.me().tid) step({.kind = OpKind::kSignal, .site = call.site()}, call.name());
  const ActorId thread = world.find_thread(tid);
  if (thread == kNone) return -ESRCH;
  if (signal.number != 0) raise_signal(world.actors()[thread].process, thread, signal);
  return 0;
}

// Only processes of the program exist for it, so it can signal no other.
long signal_processes(const Syscall& call, int pid, const world::Signal& signal) {
  auto& world = the_world();
  if (signal.number < 0 || signal.number > kLastSignal) return -EINVAL;
  step({.kind = OpKind::kSignal, .site = call.site()}, "kill");
  const int group = pid == 0 ? world.my_process().group : -pid;
  long result = -ESRCH;
  for (ProcessId n = 1; n <= world.processes().size(); ++n) {
    const ProcessId id = (local.process + n) % world.processes().size();  // The caller comes last.
    const world::Process& process = world.processes()[id];
    const bool matches = pid > 0 ? process.pid == pid : pid == -1 ? id != local.process : process.group == group;
    if (!matches) continue;
    world.touch(world.fate_of(id), Access::kRead);
    if (process.state == world::ProcessState::kReaped) continue;
    result = 0;
    if (signal.number != 0) raise_signal(id, kNone, signal);
  }
  return result;
}

world::Signal from_caller(int signal, int code) {
  return {.number = signal, .code = code, .sender = the_world().my_process().pid};
}

// sigqueue() and pthread_sigqueue(). The caller fills in the information, but may not pose as the kernel to others.
long queue_signal(const Syscall& call, bool to_thread) {
  const int first = to_thread ? 1 : 0;
  const int target = call.integer(first);
  const auto* info = call.pointer<const siginfo_t>(first + 2);
  if (info == nullptr) return -EFAULT;
  if ((info->si_code >= 0 || info->si_code == SI_TKILL) && target != the_world().me().tid) return -EPERM;
  if (target <= 0) return to_thread ? -EINVAL : -ESRCH;
  const world::Signal signal{.number = call.integer(first + 1),
                             .code = info->si_code,
                             .sender = info->si_pid,
                             .value = reinterpret_cast<uintptr_t>(info->si_ptr)};
  return to_thread ? signal_thread(call, target, signal) : signal_processes(call, target, signal);
}

}  // namespace

Answer on_signal_call(Syscall& call) {
  switch (call.number) {
    case SYS_rt_sigaction:
      return change_action(call);
    case SYS_rt_sigprocmask:
      return change_mask(call);
    case SYS_sigaltstack:
      return change_stack(call);
    case SYS_rt_sigpending:
      the_world().touch(the_world().my_process().events, Access::kRead);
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
      return signal_processes(call, call.integer(0), from_caller(call.integer(1), SI_USER));
    case SYS_tkill:
      return signal_thread(call, call.integer(0), from_caller(call.integer(1), SI_TKILL));
    case SYS_tgkill:
      return signal_thread(call, call.integer(1), from_caller(call.integer(2), SI_TKILL));
    case SYS_rt_sigqueueinfo:
    case SYS_rt_tgsigqueueinfo:
      return queue_signal(call, call.number == SYS_rt_tgsigqueueinfo);
    default:
      return std::nullopt;
  }
}

}  // namespace rankle::runtime
