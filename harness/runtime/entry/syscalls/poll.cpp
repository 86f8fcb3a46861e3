// poll, select and epoll.

#include <poll.h>
#include <sys/select.h>
#include <sys/time.h>

#include <cerrno>

#include "os/epoll.h"
#include "runtime/core/carrier.h"
#include "runtime/core/signals.h"
#include "runtime/entry/syscalls/channels.h"
#include "runtime/entry/syscalls/clock.h"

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
    // What an epoll watches may change during the wait.
    interests |= watched.is_anonymous ? kEverything : interest_in(watched);
    if (!fds.full()) fds.push_back(fd);
  }

  uint64_t interests = 0;
  trace::FixedVector<int, 256> fds;
};

// An epoll may watch a channel that the kernel keeps, or the caller's signals.
void look_outside() {
  const auto open = io().descriptors(local.process);
  for (int fd = 0; fd < std::ssize(open); ++fd) {
    if (open[fd] == nullptr) continue;
    if (open[fd]->as<os::Outside>() != nullptr || open[fd]->as<os::SignalReader>() != nullptr) readiness_of(fd);
  }
}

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
    const Nanos next_timer = io().fire_timers(world.now());
    if (watched.interests == kEverything) look_outside();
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
  constexpr unsigned kMost = 1 << 16;
  const std::span entries(call.pointer<pollfd>(0), static_cast<unsigned>(call.arg[1]));
  if (entries.size() > kMost) return -EINVAL;
  if (entries.data() == nullptr && !entries.empty()) return -EFAULT;
  Watched watched;
  for (const pollfd& entry : entries) watched.add(entry.fd);
  return await_any(call, watched, patience, left, [&] {
    long count = 0;
    for (pollfd& entry : entries) {
      entry.revents =
          static_cast<short>(entry.fd < 0 ? 0 : readiness_of(entry.fd) & (entry.events | POLLERR | POLLHUP | POLLNVAL));
      count += entry.revents != 0 ? 1 : 0;
    }
    return count;
  });
}

long select_descriptors(const Syscall& call, const Patience& patience, Nanos& left) {
  constexpr uint32_t kEventsOfSet[] = {POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, POLLPRI};
  const int count = call.integer(0);
  if (count < 0) return -EINVAL;
  // Calls `visit` with each descriptor of each set, and clears those for which it returns false.
  const auto filter = [&](const auto& visit) {
    for (int set = 0; set < std::ssize(kEventsOfSet); ++set) {
      auto* words = call.pointer<uint64_t>(1 + set);
      for (int fd = 0; words != nullptr && fd < count; ++fd) {
        const uint64_t bit = uint64_t{1} << fd % 64;
        if ((words[fd / 64] & bit) != 0 && !visit(fd, kEventsOfSet[set])) words[fd / 64] &= ~bit;
      }
    }
  };
  Watched watched;
  filter([&](int fd, uint32_t) { return watched.add(fd), true; });
  const long result = await_any(call, watched, patience, left, [&] {
    long ready = 0;
    bool any_closed = false;
    filter([&](int fd, uint32_t events) {
      any_closed |= readiness_of(fd) == POLLNVAL;
      ready += (readiness_of(fd) & events) != 0 ? 1 : 0;
      return true;
    });
    return any_closed ? -EBADF : ready;
  });
  if (result >= 0) filter([](int fd, uint32_t events) { return (readiness_of(fd) & events) != 0; });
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

long not_an_epoll(int fd) { return descriptor(fd).kind == DescriptorKind::kClosed ? -EBADF : -EINVAL; }

long create_epoll(const Syscall& call) {
  return open_channel(call.run(), O_RDWR, []() -> os::Epoll& { return io().make<os::Epoll>(io()); });
}

long wait_on_epoll(const Syscall& call, const Patience& patience) {
  const int fd = call.integer(0);
  if (call.integer(2) <= 0) return -EINVAL;
  Watched watched;
  watched.add(fd);
  Nanos left = 0;
  return await_any(call, watched, patience, left, [&] {
    touch_channel(descriptor(fd), Access::kWrite);
    auto* epoll = channel_of<os::Epoll>(fd);
    return epoll == nullptr ? not_an_epoll(fd)
                            : epoll->take_events({call.pointer<epoll_event>(1), static_cast<unsigned>(call.arg[2])});
  });
}

long change_epoll(const Syscall& call) {
  const int fd = call.integer(0), operation = call.integer(1), target = call.integer(2);
  const auto* event = call.pointer<const epoll_event>(3);
  if (descriptor(fd).kind == DescriptorKind::kChannel) channel_step(call, fd);
  if (event == nullptr && operation != EPOLL_CTL_DEL) return -EFAULT;
  if (descriptor(fd).kind == DescriptorKind::kClosed || descriptor(target).kind == DescriptorKind::kClosed)
    return -EBADF;
  if (descriptor(target).kind != DescriptorKind::kChannel) return -EPERM;
  auto* epoll = channel_of<os::Epoll>(fd);
  if (epoll == nullptr) return -EINVAL;
  // Whether it is ready already depends on these.
  touch_channel(descriptor(target), Access::kRead);
  io().fire_timers(the_world().now());
  const long result =
      epoll->change(operation, target, *description(target), operation == EPOLL_CTL_DEL ? epoll_event{} : *event);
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
      return create_epoll(call);
    case SYS_epoll_ctl:
      return change_epoll(call);
    case SYS_epoll_wait:
      return wait_on_epoll(call, {from_milliseconds(call.integer(3))});
    case SYS_epoll_pwait:
      return wait_on_epoll(call, {from_milliseconds(call.integer(3)), call.pointer<Mask>(4)});
    case SYS_epoll_pwait2:
      return wait_on_epoll(call, {from_timespec(call.pointer<timespec>(3)), call.pointer<Mask>(4)});
    default:
      return std::nullopt;
  }
}

}  // namespace rankle::runtime
