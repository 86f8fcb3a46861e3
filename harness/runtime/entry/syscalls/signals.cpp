// The system calls about signals.
#include "runtime/core/signals.h"

#include <cerrno>
#include <utility>

#include "runtime/core/call.h"
#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/clock.h"

namespace rankle::runtime {
namespace {

using world::signal_bit;
using world::SignalSet;

long change_action(const Syscall& call) {
  const int signal = call.integer(0);
  const auto* wanted = call.pointer<const Action>(1);
  if (signal < 1 || signal > kLastSignal || (wanted != nullptr && (signal_bit(signal) & kUnblockable) != 0)) {
    return -EINVAL;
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
  if (signal != 0) raise_signal(world.actors()[thread].process, thread, signal);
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
  for (ProcessId n = 1; n <= world.processes().size(); ++n) {
    const ProcessId id = (local.process + n) % world.processes().size();  // The caller comes last.
    const world::Process& process = world.processes()[id];
    const bool matches = pid > 0 ? process.pid == pid : pid == -1 ? id != local.process : process.group == group;
    if (!matches) continue;
    world.touch(process.parent == kNone ? process.events : world.processes()[process.parent].events, Access::kRead);
    if (process.state == world::ProcessState::kReaped) continue;
    result = 0;
    if (signal != 0) raise_signal(id, kNone, signal);
  }
  return result;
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
