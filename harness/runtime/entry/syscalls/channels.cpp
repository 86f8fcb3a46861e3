// Moving bytes through pipes, sockets and eventfds, and waiting for them.
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <cerrno>
#include <csignal>

#include "runtime/core/signals.h"
#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/descriptors.h"

namespace rankle::runtime {
namespace {

int message_flags(const Syscall& call) {
  if (call.number == SYS_recvfrom || call.number == SYS_sendto) return call.integer(3);
  return call.number == SYS_recvmsg || call.number == SYS_sendmsg ? call.integer(2) : 0;
}

bool may_block(const Syscall& call, int fd) {
  return (message_flags(call) & MSG_DONTWAIT) == 0 && (sys(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK) == 0;
}

// Nobody else runs meanwhile, so nobody sees the flag change.
long run_without_blocking(const Syscall& call) {
  const int fd = call.integer(0);
  const long flags = sys(SYS_fcntl, fd, F_GETFL);
  if ((flags & O_NONBLOCK) != 0) return call.run();
  sys(SYS_fcntl, fd, F_SETFL, flags | O_NONBLOCK);
  const long result = call.run();
  sys(SYS_fcntl, fd, F_SETFL, flags);
  return result;
}

// A plain read or write of the buffer in which the transfer stands after `done` bytes. Its length is 0 at the end.
Syscall rest_of(const Syscall& call, size_t done, bool sending) {
  const int flags = message_flags(call);
  const bool is_socket = descriptor(call.integer(0)).is_socket;
  Syscall rest{sending ? (is_socket ? SYS_sendto : SYS_write) : SYS_recvfrom, {call.arg[0], 0, 0, flags}, call.context};
  for (const iovec& buffer : Buffers(call)) {
    if (done < buffer.iov_len) {
      rest.arg[1] = to_register(buffer.iov_base) + static_cast<long>(done);
      rest.arg[2] = static_cast<long>(buffer.iov_len - done);
      break;
    }
    done -= buffer.iov_len;
  }
  return rest;
}

Nanos socket_deadline(int fd, int option) {
  timeval limit{};
  socklen_t size = sizeof limit;
  if (descriptor(fd).is_socket) sys(SYS_getsockopt, fd, SOL_SOCKET, option, &limit, &size);
  const Nanos nanos = limit.tv_sec * trace::kSecond + limit.tv_usec * trace::kMicrosecond;
  return nanos == 0 ? kForever : the_world().now() + nanos;
}

long transfer(Syscall& call, bool sending) {
  const int fd = call.integer(0);
  channel_step(call, fd);
  const bool blocks = may_block(call, fd);
  const bool wants_all = blocks && (sending || (message_flags(call) & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL);
  long done = 0;
  for (Syscall attempt = call;;) {
    // A FIFO that has not had a writer yet reads as ended, though it does not poll as ready.
    const bool is_empty_read = !sending && Buffers(call).total() == 0;
    long result = blocks && !sending && !is_empty_read ? await_ready(call, fd, POLLIN) : 0;
    if (result == 0) result = run_without_blocking(attempt);
    if (result == -EAGAIN && blocks && sending) {
      result = await_ready(call, fd, POLLOUT);
      if (result == 0) continue;
    }
    if (result == -EPIPE && done == 0 && (message_flags(call) & MSG_NOSIGNAL) == 0) {
      raise_signal(local.process, the_world().current(), SIGPIPE);
    }
    if (result == -EAGAIN) note_poll(the_world().journal().text(the_world().objects()[descriptor(fd).object].label));
    if (result <= 0) return done > 0 ? done : result;
    the_world().note_progress();
    wake_pollers(interest_in(descriptor(fd)));
    done += result;
    attempt = rest_of(call, done, sending);
    if (!wants_all || attempt.arg[2] == 0) return done;
  }
}

}  // namespace

Buffers::Buffers(const Syscall& call) : single_{call.pointer<void>(1), static_cast<size_t>(call.arg[2])} {
  if (call.number == SYS_sendmsg || call.number == SYS_recvmsg) {
    all_ = {call.pointer<msghdr>(1)->msg_iov, call.pointer<msghdr>(1)->msg_iovlen};
  } else if (call.number == SYS_read || call.number == SYS_write || call.number == SYS_pread64 ||
             call.number == SYS_pwrite64 || call.number == SYS_sendto || call.number == SYS_recvfrom) {
    all_ = {&single_, 1};
  } else {
    all_ = {call.pointer<const iovec>(1), static_cast<size_t>(std::max(call.integer(2), 0))};
  }
}

size_t Buffers::total() const {
  size_t bytes = 0;
  for (const iovec& buffer : all_) bytes += buffer.iov_len;
  return bytes;
}

uint64_t interest_in(const Descriptor& entry) {
  // An eventfd has no name that holds in every process, so it shares the sockets' bit.
  if (entry.is_socket || entry.is_anonymous || entry.object == kNone) return 1;
  return uint64_t{2} << the_world().scene().objects[entry.object].key % 63;
}

void channel_step(const Syscall& call, int fd, Access access) {
  auto& world = the_world();
  const Descriptor entry = descriptor(fd);
  if (world.has_company()) end_startup();
  step({.kind = OpKind::kChannel, .access = access, .object = entry.object, .site = call.site()}, call.name());
  touch_channel(entry, access);
}

void touch_channel(const Descriptor& entry, Access access) {
  auto& world = the_world();
  if (entry.object != kNone) world.touch(entry.object, access);
  if (entry.is_socket || entry.is_anonymous) world.touch(world.object(ObjectKind::kChannel, kNone, 0), access);
}

void wake_pollers(uint64_t interests) { the_world().wake_interested(the_world().state().io, interests); }

Wake wait_for_io(const Syscall& call, uint64_t interests, ObjectId object, Nanos deadline) {
  auto& world = the_world();
  const auto describe = [&](WaitReport& report) {
    if (object == kNone) return;
    report.what << world.journal().text(world.objects()[object].label);
    const ActorId owner = world.objects()[object].owner;
    if (owner != kNone && world.actors()[owner].state != world::ActorState::kFinished) report.blockers.push_back(owner);
  };
  const Wake wake =
      wait({call.name(), world.state().io, deadline, world::Timer::kTimeout, true, interests, call.site(), describe});
  if (object != kNone) world.touch(object, Access::kWrite);
  return wake;
}

long await_ready(const Syscall& call, int fd, short events) {
  Nanos deadline = 0;
  for (pollfd wanted{fd, events, 0}; sys(SYS_poll, &wanted, 1, 0) <= 0;) {
    if (!may_block(call, fd)) return -EAGAIN;
    if (deadline == 0) deadline = socket_deadline(fd, (events & POLLIN) != 0 ? SO_RCVTIMEO : SO_SNDTIMEO);
    const Descriptor entry = descriptor(fd);
    const Wake wake = wait_for_io(call, interest_in(entry), entry.object, deadline);
    touch_channel(entry, Access::kWrite);
    if (wake != Wake::kWoken) return wake == Wake::kTimeout ? -EAGAIN : kRestart;
  }
  return 0;
}

long receive_from_channel(Syscall& call) {
  const long result = transfer(call, false);
  if (result < 0 || call.number != SYS_recvmsg) return result;
  auto* message = call.pointer<msghdr>(1);
  for (cmsghdr* part = CMSG_FIRSTHDR(message); part != nullptr; part = CMSG_NXTHDR(message, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    const size_t count = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);
    for (const int fd : std::span(reinterpret_cast<const int*>(CMSG_DATA(part)), count)) forget_descriptor(fd);
  }
  return result;
}

long send_to_channel(Syscall& call) { return transfer(call, true); }

}  // namespace rankle::runtime
