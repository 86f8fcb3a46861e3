// poll, select and epoll. The kernel says what is ready now, also for edge-triggered entries; the waiting is virtual.

#include <poll.h>
#include <sys/select.h>
#include <sys/time.h>

#include <cerrno>
#include <cstring>

#include "runtime/core/signals.h"
#include "runtime/entry/net/timers.h"
#include "runtime/entry/syscalls/clock.h"
#include "runtime/entry/syscalls/descriptors.h"

namespace rankle::runtime {
namespace {

constexpr uint64_t kEverything = ~uint64_t{0};

struct Patience {
  Nanos duration = kForever;  // Below 0: the program's timeout is not valid.
  const world::SignalSet* mask = nullptr;
};

Nanos from_milliseconds(int timeout) { return timeout < 0 ? kForever : timeout * trace::kMillisecond; }

Nanos from_timespec(const timespec* timeout) {
  return timeout == nullptr ? kForever : is_valid(timeout) ? to_nanos(*timeout) : -1;
}

// The descriptors that one call asks about.
struct Watched {
  void add(int fd) {
    if (fd < 0) return;
    const Descriptor& watched = descriptor(fd);
    if (watched.kind != DescriptorKind::kChannel) return;
    // What an epoll descriptor watches is known only to the kernel.
    interests |= watched.is_anonymous ? kEverything : interest_in(watched);
    if (!fds.full()) fds.push_back(fd);
  }

  uint64_t interests = 0;
  trace::FixedVector<int, 256> fds;
};

// Asks `look` until it finds something. `left` gets the part of the timeout that was not used.
template <class Look>
long await_any(const Syscall& call, const Watched& watched, const Patience& patience, Nanos& left, const Look& look) {
  left = 0;
  if (patience.duration < 0) return -EINVAL;
  world::World& world = the_world();
  if (!watched.fds.empty()) channel_step(call, watched.fds[0], Access::kRead);
  const Nanos deadline = patience.duration > kForever - world.now() ? kForever : world.now() + patience.duration;
  const world::SignalSet mask = world.me().signals_blocked;
  if (patience.mask != nullptr) world.me().signals_blocked = *patience.mask;
  long result = 0;
  for (;;) {
    const Nanos next_timer = net::fire_timers();
    for (const int fd : watched.fds) touch_channel(descriptor(fd), Access::kRead);
    result = look();
    if (result != 0) break;
    if (world.now() >= deadline) {
      if (patience.duration == 0) note_poll("a descriptor to become ready");
      break;
    }
    const ObjectId name = watched.fds.size() == 1 ? descriptor(watched.fds[0]).object : kNone;
    if (world.has_signal() ||
        wait_for_io(call, watched.interests, name, std::min(deadline, next_timer)) == Wake::kInterrupted) {
      handle_signals();  // Under the call's own mask. These calls are never restarted: signal(7).
      result = -EINTR;
      break;
    }
  }
  world.me().signals_blocked = mask;
  world.observe(result);
  left = std::max<Nanos>(0, deadline - world.now());
  return result;
}

long poll_descriptors(const Syscall& call, const Patience& patience, Nanos& left) {
  const auto look = [&] { return sys(SYS_poll, call.arg[0], call.arg[1], 0); };
  if (const long first = look(); first < 0) return first;  // The kernel has checked the array.
  Watched watched;
  for (const pollfd& entry : std::span(call.pointer<pollfd>(0), static_cast<unsigned>(call.arg[1]))) {
    watched.add(entry.fd);
  }
  return await_any(call, watched, patience, left, look);
}

long select_descriptors(const Syscall& call, const Patience& patience, Nanos& left) {
  constexpr int kSets = 3;
  constexpr int kMost = 16 * FD_SETSIZE;
  const int count = call.integer(0);
  if (count < 0) return -EINVAL;
  if (count > kMost) lose_control("select() on more than 16384 descriptors is not modelled");
  const size_t bytes = (count + 63) / 64 * sizeof(uint64_t);
  uint64_t asked[kSets][kMost / 64];
  Watched watched;
  for (int set = 0; set < kSets; ++set) {
    if (call.arg[1 + set] == 0) continue;
    std::memcpy(asked[set], call.pointer<void>(1 + set), bytes);
    for (int fd = 0; fd < count; ++fd) {
      if ((asked[set][fd / 64] >> (fd % 64) & 1) != 0) watched.add(fd);
    }
  }
  const auto ask_again = [&] {
    for (int set = 0; set < kSets; ++set) {
      if (call.arg[1 + set] != 0) std::memcpy(call.pointer<void>(1 + set), asked[set], bytes);
    }
  };
  const long result = await_any(call, watched, patience, left, [&] {
    ask_again();
    timeval at_once{};
    return sys(SYS_select, count, call.arg[1], call.arg[2], call.arg[3], &at_once);
  });
  if (result < 0) ask_again();
  return result;
}

long select_with_timeval(const Syscall& call) {
  auto* timeout = call.pointer<timeval>(4);
  Nanos left = 0;
  if (timeout == nullptr) return select_descriptors(call, {}, left);
  const timespec wanted{timeout->tv_sec + timeout->tv_usec / 1'000'000, timeout->tv_usec % 1'000'000 * 1000};
  const long result = select_descriptors(call, {from_timespec(&wanted)}, left);
  *timeout = {left / trace::kSecond, left % trace::kSecond / trace::kMicrosecond};
  return result;
}

// ppoll() and pselect6() write back the time that is left.
long with_timespec(const Syscall& call, timespec* timeout, const world::SignalSet* mask,
                   long (*wait_for)(const Syscall&, const Patience&, Nanos&)) {
  Nanos left = 0;
  const long result = wait_for(call, {from_timespec(timeout), mask}, left);
  if (timeout != nullptr && result != -EINVAL) *timeout = to_timespec(left);
  return result;
}

long wait_on_epoll(const Syscall& call, const Patience& patience) {
  Watched watched;
  watched.add(call.integer(0));
  Nanos left = 0;
  return await_any(call, watched, patience, left, [&] {
    touch_channel(descriptor(call.integer(0)), Access::kWrite);
    return sys(SYS_epoll_wait, call.arg[0], call.arg[1], call.arg[2], 0);
  });
}

long change_epoll(const Syscall& call) {
  const int fd = call.integer(0);
  if (fd < 0 || descriptor(fd).kind != DescriptorKind::kChannel) return call.run();
  channel_step(call, fd);
  const long result = call.run();
  if (result == 0) wake_pollers(interest_in(descriptor(fd)));
  return result;
}

}  // namespace

Answer on_poll_call(Syscall& call) {
  using Mask = const world::SignalSet;
  Nanos left = 0;
  switch (call.number) {
    case SYS_poll:
      return poll_descriptors(call, {from_milliseconds(call.integer(2))}, left);
    case SYS_ppoll:
      return with_timespec(call, call.pointer<timespec>(2), call.pointer<Mask>(3), poll_descriptors);
    case SYS_select:
      return select_with_timeval(call);
    case SYS_pselect6:
      return with_timespec(call, call.pointer<timespec>(4), call.arg[5] == 0 ? nullptr : *call.pointer<Mask*>(5),
                           select_descriptors);
    case SYS_epoll_create:
    case SYS_epoll_create1:
      return forget_descriptor(call.run());
    case SYS_epoll_ctl:
      return change_epoll(call);
    case SYS_epoll_wait:
      return wait_on_epoll(call, {from_milliseconds(call.integer(3))});
    case SYS_epoll_pwait:
      return wait_on_epoll(call, {from_milliseconds(call.integer(3)), call.pointer<Mask>(4)});
    case SYS_epoll_pwait2:
      return wait_on_epoll(call, {from_timespec(call.pointer<timespec>(3)), call.pointer<Mask>(4)});
    case SYS_timerfd_create:
      return net::create_timer(call);
    case SYS_timerfd_settime:
      return net::set_timer(call);
    case SYS_timerfd_gettime:
      return net::get_timer(call);
    default:
      return std::nullopt;
  }
}

}  // namespace rankle::runtime
