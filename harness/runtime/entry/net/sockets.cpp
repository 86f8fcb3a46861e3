// Sorts the calls on sockets by the kind of socket.

#include <linux/netlink.h>

#include <cerrno>

#include "runtime/entry/net/network.h"
#include "runtime/entry/net/timers.h"
#include "runtime/entry/syscalls/descriptors.h"

namespace rankle::runtime {
namespace {

long make_socket(const Syscall& call) {
  const int family = call.integer(0);
  const int type = call.integer(1) & ~(SOCK_NONBLOCK | SOCK_CLOEXEC);
  const int protocol = call.integer(2);
  // The kernel answers getifaddrs()'s questions within the call that asks them.
  if (family == AF_UNIX || (family == AF_NETLINK && protocol == NETLINK_ROUTE)) return forget_descriptor(call.run());
  const bool is_tcp = type == SOCK_STREAM && (protocol == 0 || protocol == IPPROTO_TCP);
  const bool is_udp = type == SOCK_DGRAM && (protocol == 0 || protocol == IPPROTO_UDP);
  if ((family != AF_INET && family != AF_INET6) || (!is_tcp && !is_udp)) {
    the_world().journal().remark(Text<>("Sockets of family ", family, ", type ", type, " and protocol ", protocol,
                                        " are not modelled. The program asked for one, and was refused."));
    return -EAFNOSUPPORT;
  }
  const long fd = forget_descriptor(sys(SYS_socket, AF_UNIX, call.arg[1], 0));
  if (fd < 0) return fd;
  net::Socket& socket = net::add_socket(static_cast<int>(fd));
  socket.family = family;
  socket.type = type;
  socket.local = net::Address::any(family);
  net::widen_buffer(fd);
  return fd;
}

long make_pair(const Syscall& call) {
  const long result = call.run();
  for (int i = 0; result == 0 && i < 2; ++i) forget_descriptor(call.pointer<int>(3)[i]);
  return result;
}

Answer on_one_socket(Syscall& call) {
  const int fd = call.integer(0);
  if (fd < 0 || !descriptor(fd).is_socket) return std::nullopt;
  net::Socket* socket = net::find_socket(fd);
  if (socket == nullptr) return net::on_unix_call(call);
  if (socket->family == AF_UNSPEC) return call.number == SYS_read ? net::read_timer(call, *socket) : -EINVAL;
  return net::on_internet_call(call, *socket);
}

long shut_down(Syscall& call) {
  const int fd = call.integer(0);
  if (fd < 0 || !descriptor(fd).is_socket) return call.run();
  channel_step(call, fd);
  on_one_socket(call);
  const long result = call.run();
  wake_pollers(interest_in(descriptor(fd)));
  return result;
}

// Receiving waits for the first message only, as with MSG_WAITFORONE.
long transfer_many(const Syscall& call) {
  const bool sends = call.number == SYS_sendmmsg;
  long done = 0;
  for (auto* message = call.pointer<mmsghdr>(1); done < call.integer(2); ++done, ++message) {
    const long flags = (call.integer(3) & ~MSG_WAITFORONE) | (!sends && done > 0 ? MSG_DONTWAIT : 0);
    Syscall one{sends ? SYS_sendmsg : SYS_recvmsg, {call.arg[0], to_register(&message->msg_hdr), flags}, call.context};
    const Answer answer = on_one_socket(one);
    const long result = answer ? *answer : sends ? send_to_channel(one) : receive_from_channel(one);
    if (result < 0) return done > 0 ? done : result;
    message->msg_len = result;
  }
  return done;
}

}  // namespace

Answer on_socket_call(Syscall& call) {
  switch (call.number) {
    case SYS_socket:
      return make_socket(call);
    case SYS_socketpair:
      return make_pair(call);
    case SYS_shutdown:
      return shut_down(call);
    case SYS_sendmmsg:
    case SYS_recvmmsg:
      return transfer_many(call);
    case SYS_bind:
    case SYS_listen:
    case SYS_connect:
    case SYS_accept:
    case SYS_accept4:
    case SYS_getsockname:
    case SYS_getpeername:
    case SYS_setsockopt:
    case SYS_getsockopt: {
      const Answer answer = on_one_socket(call);
      return answer ? *answer : call.run();
    }
    case SYS_read:
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_recvfrom:
    case SYS_recvmsg:
      return on_one_socket(call);
    default:
      return std::nullopt;
  }
}

}  // namespace rankle::runtime
