// timerfd.
#include <sys/timerfd.h>

#include <cerrno>

#include "runtime/entry/syscalls/channels.h"
#include "runtime/entry/syscalls/clock.h"

namespace rankle::runtime {
namespace {

itimerspec setting_of(const os::Timer& timer) {
  const Nanos now = the_world().now(), next = timer.next_expiry(now);
  return {to_timespec(timer.interval()), to_timespec(next == kForever ? 0 : next - now)};
}

// The placeholder is a socket, so that a timer wakes the same waiters as one.
long create(int clock, int flags) {
  if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC && clock != CLOCK_BOOTTIME) return -EINVAL;
  if ((flags & ~(TFD_NONBLOCK | TFD_CLOEXEC)) != 0) return -EINVAL;
  return open_channel(sys(SYS_socket, AF_UNIX, SOCK_DGRAM | (flags & TFD_CLOEXEC), 0), O_RDWR | (flags & TFD_NONBLOCK),
                      [&]() -> os::Timer& { return io().make_timer(clock); });
}

long set(const Syscall& call, os::Timer& timer) {
  const auto* wanted = call.pointer<const itimerspec>(2);
  if (wanted == nullptr || !is_valid(&wanted->it_value) || !is_valid(&wanted->it_interval)) return -EINVAL;
  const itimerspec before = setting_of(timer);
  const Nanos expiry = (call.integer(1) & TFD_TIMER_ABSTIME) != 0 ? deadline_at(timer.clock(), &wanted->it_value)
                                                                  : deadline_after(&wanted->it_value);
  timer.set(to_nanos(wanted->it_value) == 0 ? kForever : expiry, to_nanos(wanted->it_interval));
  if (auto* old = call.pointer<itimerspec>(3)) *old = before;
  wake_pollers(interest_in(descriptor(call.integer(0))));
  return 0;
}

}  // namespace

long read_timer(const Syscall& call) {
  const int fd = call.integer(0);
  const Buffers buffers(call);
  os::Cursor bytes(buffers.all());
  if (bytes.left() < sizeof(uint64_t)) return -EINVAL;
  channel_step(call, fd);
  if (channel_of<os::Timer>(fd) == nullptr) return -EBADF;
  ChannelInUse channel(call, fd);
  os::Timer& timer = *channel->as<os::Timer>();
  auto& world = the_world();
  uint64_t count = 0;
  while ((count = timer.take(world.now())) == 0) {
    if (!channel->blocks()) return note_poll("a timer"), -EAGAIN;
    if (const long error = channel.await_change(timer.next_expiry(world.now())); error != 0 && error != -EAGAIN)
      return error;
  }
  if (timer.interval() != 0) channel.wake_others();  // They have a new deadline.
  return static_cast<long>(bytes.put(&count, sizeof count));
}

Answer on_timer_call(Syscall& call) {
  const int fd = call.integer(0);
  if (call.number == SYS_timerfd_create) return create(call.integer(0), call.integer(1));
  const bool sets = call.number == SYS_timerfd_settime;
  if (channel_of<os::Timer>(fd) != nullptr) channel_step(call, fd, sets ? Access::kWrite : Access::kRead);
  auto* timer = channel_of<os::Timer>(fd);
  if (timer == nullptr) return descriptor(fd).kind == DescriptorKind::kClosed ? -EBADF : -EINVAL;
  if (sets) return set(call, *timer);
  *call.pointer<itimerspec>(1) = setting_of(*timer);
  return 0;
}

}  // namespace rankle::runtime
