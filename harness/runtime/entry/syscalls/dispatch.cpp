// Sends each system call to its family. A call that no family knows ends the run, by name.
#include <array>
#include <cerrno>

#include "runtime/core/call.h"
#include "runtime/core/hooks.h"
#include "runtime/core/signals.h"
#include "runtime/core/steps.h"

namespace rankle::runtime {
namespace {

struct NamedCall {
  int number;
  const char* name;
};
constexpr NamedCall kCalls[] = {
#include "syscall_names.inc"
};

constexpr auto kNames = [] {
  std::array<const char*, 1024> names{};
  for (const NamedCall& call : kCalls) names[call.number] = call.name;
  return names;
}();

Answer on_plain_call(Syscall& call) {
  switch (call.number) {
    // These neither block nor share anything that a schedule could reorder.
    case SYS_arch_prctl:
    case SYS_capget:
    case SYS_fadvise64:
    case SYS_fgetxattr:
    case SYS_flistxattr:
    case SYS_fstatfs:
    case SYS_getegid:
    case SYS_geteuid:
    case SYS_getgid:
    case SYS_getgroups:
    case SYS_getresgid:
    case SYS_getresuid:
    case SYS_getrlimit:
    case SYS_getuid:
    case SYS_personality:
    case SYS_readahead:
    case SYS_sched_get_priority_max:
    case SYS_sched_get_priority_min:
    case SYS_setfsgid:
    case SYS_setfsuid:
    case SYS_setgid:
    case SYS_setgroups:
    case SYS_setregid:
    case SYS_setresgid:
    case SYS_setresuid:
    case SYS_setreuid:
    case SYS_setrlimit:
    case SYS_setuid:
    case SYS_uname:
      return call.run();
    // With one actor running at a time, and no crash of the machine, these have nothing to do.
    case SYS_fdatasync:
    case SYS_fsync:
      return std::min(0L, sys(SYS_fcntl, call.arg[0], 1 /* F_GETFD */));
    case SYS_membarrier:
    case SYS_set_robust_list:
    case SYS_sync:
    case SYS_sync_file_range:
    case SYS_syncfs:
      return 0;
    // Programs are written to do without these, since older kernels and sandboxes lack them.
    case SYS_clone3:
    case SYS_get_mempolicy:
    case SYS_io_setup:
    case SYS_io_uring_setup:
    case SYS_mbind:
    case SYS_openat2:
    case SYS_perf_event_open:
    case SYS_pidfd_open:
    case SYS_rseq:
    case SYS_set_mempolicy:
    case SYS_splice:
    case SYS_tee:
    case SYS_vmsplice:
      return -ENOSYS;
    default:
      return std::nullopt;
  }
}

using Family = Answer (*)(Syscall&);
// Those that starting and ending a thread needs come first.
constexpr Family kFamilies[] = {on_signal_call,    on_process_call,    on_plain_call,           on_memory_call,
                                on_futex_call,     on_time_call,       on_socket_call,          on_poll_call,
                                on_file_lock_call, on_descriptor_call, sanitizers::on_own_call, on_path_call,
                                on_identity_call};

long answer(Syscall& call) {
  for (const Family family : kFamilies) {
    if (const Answer result = family(call)) return *result;
  }
  lose_control(Text("the program made the system call ", call.name(), " (", call.number, "), which is not modelled"));
}

}  // namespace

const char* Syscall::name() const {
  const bool known = number >= 0 && number < static_cast<long>(kNames.size()) && kNames[number] != nullptr;
  return known ? kNames[number] : "unknown";
}

long dispatch(Syscall& call) {
  if (!in_control()) return call.run();
  for (;;) {
    const long result = answer(call);
    spin::note_call(call, result);
    const bool restart = !the_world().has_signal() || handle_signals(call.context);
    if (result == kRestart && restart) continue;
    if (result < 0 && !the_world().my_process().has_execed)
      the_world().my_process().last_errno = static_cast<int>(-result);
    return result == kRestart ? -EINTR : result;
  }
}

}  // namespace rankle::runtime
