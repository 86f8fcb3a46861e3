// signalfd.
#include <sys/signalfd.h>

#include <cerrno>

#include "os/signal_reader.h"
#include "runtime/core/signals.h"
#include "runtime/entry/syscalls/channels.h"

namespace rankle::runtime {
namespace {

signalfd_siginfo record_of(const world::Signal& signal) {
  const siginfo_t info = info_for(signal);
  signalfd_siginfo record{.ssi_signo = static_cast<uint32_t>(signal.number), .ssi_code = signal.code};
  if (signal.code == SI_TIMER) {
    record.ssi_tid = info.si_timerid;
    record.ssi_overrun = info.si_overrun;
  } else {
    record.ssi_pid = info.si_pid;
    record.ssi_uid = info.si_uid;
  }
  if (signal.number == SIGCHLD && signal.code > 0) {
    record.ssi_status = info.si_status;
  } else {
    record.ssi_int = info.si_int;
    record.ssi_ptr = signal.value;
  }
  return record;
}

}  // namespace

void look_at_signals(os::SignalReader& reader) {
  auto& world = the_world();
  world.touch(world.my_process().events, Access::kRead);
  reader.set_pending(world.me().signals_pending | world.my_process().signals_pending);
}

long read_signals(os::SignalReader& reader, os::Cursor& bytes) {
  if (bytes.left() < sizeof(signalfd_siginfo)) return -EINVAL;
  size_t done = 0;
  while (bytes.left() >= sizeof(signalfd_siginfo)) {
    const world::Signal signal = the_world().take_signal(reader.wanted());
    if (signal.number == 0) break;
    const signalfd_siginfo record = record_of(signal);
    done += bytes.put(&record, sizeof record);
  }
  look_at_signals(reader);
  return done > 0 ? static_cast<long>(done) : -EAGAIN;
}

Answer on_signal_reader_call(Syscall& call) {
  const int fd = call.integer(0), flags = call.number == SYS_signalfd4 ? call.integer(3) : 0;
  const auto* mask = call.pointer<const world::SignalSet>(1);
  if (call.arg[2] != sizeof *mask || (flags & ~(SFD_NONBLOCK | SFD_CLOEXEC)) != 0) return -EINVAL;
  if (mask == nullptr) return -EFAULT;
  const world::SignalSet wanted = *mask & ~kUnblockable;
  if (fd == -1) {
    the_world().note_signals_are_read();
    return open_channel(sys(SYS_eventfd2, 0, flags), O_RDWR | (flags & SFD_NONBLOCK),
                        [&]() -> os::SignalReader& { return io().make<os::SignalReader>(io(), wanted); });
  }
  if (channel_of<os::SignalReader>(fd) != nullptr) channel_step(call, fd);
  auto* reader = channel_of<os::SignalReader>(fd);
  if (reader == nullptr) return descriptor(fd).kind == DescriptorKind::kClosed ? -EBADF : -EINVAL;
  reader->set_wanted(wanted);
  wake_pollers(interest_in(descriptor(fd)));
  return fd;
}

}  // namespace rankle::runtime
