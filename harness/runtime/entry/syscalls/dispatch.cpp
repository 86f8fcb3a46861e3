// Sends each system call to its family. A call that is not in the table ends the run, by name.
#include <cerrno>

#include "os/system_calls.h"
#include "runtime/core/call.h"
#include "runtime/core/hooks.h"
#include "runtime/core/signals.h"
#include "runtime/core/spin/spin.h"
#include "runtime/core/steps.h"

namespace rankle::runtime {
namespace {

Answer on_plain_call(const Syscall& call, os::Support support) {
  return support == os::Support::kPassed ? call.run() : support == os::Support::kAbsent ? -ENOSYS : 0;
}

Answer ask_family(Syscall& call, const os::SystemCall& row) {
  switch (row.family) {
    case os::Family::kPlain:
      return on_plain_call(call, row.support);
    case os::Family::kProcess:
      return on_process_call(call);
    case os::Family::kIdentity:
      return on_identity_call(call);
    case os::Family::kSignal:
      return on_signal_call(call);
    case os::Family::kTime:
      return on_time_call(call);
    case os::Family::kFutex:
      return on_futex_call(call);
    case os::Family::kMemory:
      return on_memory_call(call);
    case os::Family::kSocket:
      return on_socket_call(call);
    case os::Family::kPoll:
      return on_poll_call(call);
    case os::Family::kDescriptor:
      return on_descriptor_call(call);
    case os::Family::kTimer:
      return on_timer_call(call);
    case os::Family::kAlarm:
      return on_alarm_call(call);
    case os::Family::kSignalReader:
      return on_signal_reader_call(call);
    case os::Family::kQueue:
      return on_queue_call(call);
    case os::Family::kSystemV:
      return on_system_v_call(call);
    case os::Family::kNotification:
      return on_notification_call(call);
    case os::Family::kPath:
      if (const Answer result = sanitizers::on_own_call(call)) return result;
      return on_path_call(call);
  }
  return std::nullopt;
}

long answer(Syscall& call) {
  const os::SystemCall* row = os::find_system_call(call.number);
  if (const Answer result = row == nullptr ? std::nullopt : ask_family(call, *row)) return *result;
  lose_control(Text("the program made the system call ", call.name(), " (", call.number, "), which is not modelled"));
}

}  // namespace

const char* Syscall::name() const { return os::system_call_name(number); }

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
