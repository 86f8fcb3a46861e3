#include "runtime/entry/net/timers.h"

#include <fcntl.h>
#include <sys/timerfd.h>

#include <cerrno>
#include <cstring>

#include "runtime/entry/syscalls/clock.h"
#include "runtime/entry/syscalls/descriptors.h"

namespace rankle::runtime::net {
namespace {

Name timer_name(const Socket& timer) { return Name(Text<32>("timer", timer.inode)); }

Socket* find_timer(int fd) {
  Socket* socket = find_socket(fd);
  return socket != nullptr && socket->family == AF_UNSPEC ? socket : nullptr;
}

void fire(Socket& timer) {
  const Name name = timer_name(timer);
  const long sender = sys(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  sys(SYS_sendto, sender, "", 1, MSG_DONTWAIT, &name.address, name.size);
  sys(SYS_close, sender);
  timer.expired = true;
}

void make_unreadable(int fd, Socket& timer) {
  char byte = 0;
  sys(SYS_recvfrom, fd, &byte, 1, MSG_DONTWAIT, nullptr, nullptr);
  timer.expired = false;
}

uint64_t expirations(const Socket& timer) {
  const Nanos now = the_world().now();
  if (now < timer.expiry) return 0;
  return timer.interval == 0 ? 1 : 1 + (now - timer.expiry) / timer.interval;
}

Nanos next_expiry(const Socket& timer) {
  const uint64_t count = expirations(timer);
  if (count == 0) return timer.expiry;
  return timer.interval == 0 ? kForever : timer.expiry + static_cast<Nanos>(count) * timer.interval;
}

itimerspec setting_of(const Socket& timer) {
  const Nanos next = next_expiry(timer);
  return {to_timespec(timer.interval), to_timespec(next == kForever ? 0 : next - the_world().now())};
}

}  // namespace

long create_timer(const Syscall& call) {
  static_assert(int{TFD_NONBLOCK} == SOCK_NONBLOCK && int{TFD_CLOEXEC} == SOCK_CLOEXEC);
  const int clock = call.integer(0);
  if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC && clock != CLOCK_BOOTTIME) return -EINVAL;
  if ((call.integer(1) & ~(TFD_NONBLOCK | TFD_CLOEXEC)) != 0) return -EINVAL;
  const long fd = forget_descriptor(sys(SYS_socket, AF_UNIX, SOCK_DGRAM | call.integer(1), 0));
  if (fd < 0) return fd;
  Socket& timer = add_socket(static_cast<int>(fd));
  timer.clock = clock;
  timer.next_timer = network().timers;
  network().timers = &timer;
  const Name name = timer_name(timer);
  sys(SYS_bind, fd, &name.address, name.size);
  return fd;
}

long set_timer(const Syscall& call) {
  const int fd = call.integer(0);
  Socket* timer = find_timer(fd);
  const auto* wanted = call.pointer<const itimerspec>(2);
  if (timer == nullptr || wanted == nullptr || !is_valid(&wanted->it_value) || !is_valid(&wanted->it_interval)) {
    return -EINVAL;
  }
  channel_step(call, fd);
  const itimerspec before = setting_of(*timer);
  make_unreadable(fd, *timer);
  timer->interval = to_nanos(wanted->it_interval);
  if (to_nanos(wanted->it_value) == 0) {
    timer->expiry = kForever;
  } else if ((call.integer(1) & TFD_TIMER_ABSTIME) != 0) {
    timer->expiry = deadline_at(timer->clock, &wanted->it_value);
  } else {
    timer->expiry = deadline_after(&wanted->it_value);
  }
  if (auto* old = call.pointer<itimerspec>(3)) *old = before;
  wake_pollers(interest_in(descriptor(fd)));
  return 0;
}

long get_timer(const Syscall& call) {
  const Socket* timer = find_timer(call.integer(0));
  if (timer == nullptr) return -EINVAL;
  channel_step(call, call.integer(0), Access::kRead);
  *call.pointer<itimerspec>(1) = setting_of(*timer);
  return 0;
}

long read_timer(const Syscall& call, Socket& timer) {
  const int fd = call.integer(0);
  if (static_cast<size_t>(call.arg[2]) < sizeof(uint64_t)) return -EINVAL;
  channel_step(call, fd);
  while (expirations(timer) == 0) {
    if ((sys(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK) != 0) {
      note_poll("a timer");
      return -EAGAIN;
    }
    const Descriptor& own = descriptor(fd);
    if (wait_for_io(call, interest_in(own), own.object, timer.expiry) == Wake::kInterrupted) return kRestart;
  }
  const uint64_t count = expirations(timer);
  timer.expiry = next_expiry(timer);
  make_unreadable(fd, timer);
  if (timer.expiry != kForever) wake_pollers(interest_in(descriptor(fd)));  // They have a new deadline.
  std::memcpy(call.pointer<void>(1), &count, sizeof count);
  return sizeof count;
}

Nanos fire_timers() {
  Nanos next = kForever;
  for (Socket* timer = network().timers; timer != nullptr; timer = timer->next_timer) {
    if (timer->expired) continue;
    if (expirations(*timer) > 0) {
      fire(*timer);
    } else {
      next = std::min(next, timer->expiry);
    }
  }
  return next;
}

}  // namespace rankle::runtime::net
