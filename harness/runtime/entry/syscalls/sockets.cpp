// Setting sockets up. The network is the program's own: nothing leaves the machine, and schedules do not collide.
#include <linux/netlink.h>
#include <sys/stat.h>

#include <cerrno>

#include "runtime/entry/syscalls/channels.h"
#include "runtime/entry/syscalls/envelopes.h"
#include "runtime/entry/syscalls/files.h"
#include "runtime/files/route.h"

namespace rankle::runtime {
namespace {

constexpr int kTypeFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

int32_t my_pid() { return the_world().my_process().pid; }

template <class Make>
long open_socket(int flags, const Make& make) {
  return open_channel(sys(SYS_socket, AF_UNIX, SOCK_DGRAM | (flags & SOCK_CLOEXEC), 0),
                      O_RDWR | (flags & SOCK_NONBLOCK), make);
}

long make_socket(int family, int type_and_flags, int protocol) {
  const int type = type_and_flags & ~kTypeFlags;
  // The kernel answers getifaddrs()'s questions within the call that asks them.
  if (family == AF_NETLINK && protocol == NETLINK_ROUTE)
    return note_new(sys(SYS_socket, family, type_and_flags, protocol));
  const bool is_tcp = type == SOCK_STREAM && (protocol == 0 || protocol == IPPROTO_TCP);
  const bool is_udp = type == SOCK_DGRAM && (protocol == 0 || protocol == IPPROTO_UDP);
  if (family == AF_UNIX) {
    if (type != SOCK_STREAM && type != SOCK_DGRAM && type != SOCK_SEQPACKET) return -ESOCKTNOSUPPORT;
  } else if ((family != AF_INET && family != AF_INET6) || (!is_tcp && !is_udp)) {
    the_world().journal().remark(Text<>("Sockets of family ", family, ", type ", type, " and protocol ", protocol,
                                        " are not modelled. The program asked for one, and was refused."));
    return -EAFNOSUPPORT;
  }
  return open_socket(type_and_flags, [&]() -> os::Socket& {
    return io().make<os::Socket>(io(), family, type, !the_world().settings().first_edition());
  });
}

long make_pair(const Syscall& call) {
  if (call.integer(0) != AF_UNIX) return -EOPNOTSUPP;
  int* ends = call.pointer<int>(3);
  for (int i = 0; i < 2; ++i) {
    if ((ends[i] = static_cast<int>(make_socket(AF_UNIX, call.integer(1), 0))) >= 0) continue;
    if (i == 1) sys(SYS_close, ends[0]), note_closed(ends[0]);
    return ends[i];
  }
  os::Socket::join(*channel_of<os::Socket>(ends[0]), *channel_of<os::Socket>(ends[1]), my_pid());
  return 0;
}

long bind_name(const Syscall& call, os::Socket& socket) {
  os::Name name;
  if (const long error = os::read_name(socket.family(), call.pointer<void>(1), call.arg[2], name)) return error;
  if (socket.family() != AF_UNIX && !is_local(name.address)) return -EADDRNOTAVAIL;
  if (name.is_path() && !socket.name().is_set()) {
    const Text<128> path(name.text());
    const long error = private_files::private_sys(SYS_mknod, path.c_str(), S_IFSOCK | 0777, 0);
    if (error != 0) return error == -EEXIST ? -EADDRINUSE : error;
    find_socket_file(name);
    if (path.view().starts_with('/')) note_file_changed(path);
  }
  return socket.bind(name);
}

long connect_to(const Syscall& call, os::Socket& socket) {
  const auto* given = call.pointer<const sockaddr>(1);
  if (socket.type() == SOCK_DGRAM && given != nullptr && given->sa_family == AF_UNSPEC) return socket.disconnect(), 0;
  ChannelInUse channel(call, call.integer(0));
  for (;;) {
    os::Name name;
    // Connecting a UDP socket sends nothing: programs do it to learn their own address.
    if (const long error = read_destination(socket, given, call.arg[2], !socket.is_udp(), name)) return error;
    if (socket.family() != AF_UNIX && the_world().settings().detailed) detail(name.address.text());
    const long result = socket.connect(name, my_pid());
    if (result == 0 && !socket.is_udp()) channel.wake_others();
    if (result != -EAGAIN || !channel->blocks()) return result;
    if (const long error = channel.await_change(kForever)) return error;
  }
}

long accept_client(const Syscall& call, os::Socket& listener) {
  const int flags = call.number == SYS_accept4 ? call.integer(3) : 0;
  if (listener.type() == SOCK_DGRAM) return -EOPNOTSUPP;
  ChannelInUse channel(call, call.integer(0));
  while (!listener.has_client()) {
    const bool was_shut_down = channel->blocks() && (listener.readiness() & POLLIN) != 0;
    if (!listener.is_listening() || was_shut_down) return -EINVAL;
    if (const long error = channel->blocks() ? channel.await(POLLIN) : -EAGAIN) return error;
  }
  channel.wake_others();
  return open_socket(flags, [&]() -> os::Socket& {
    os::Socket& server = *listener.accept();
    os::write_name(server.family(), server.last_peer_name(), call.pointer<void>(1), call.pointer<socklen_t>(2));
    return server;
  });
}

long get_option(const Syscall& call, os::Socket& socket) {
  os::Option option = socket.get_option(call.integer(1), call.integer(2));
  if (call.integer(1) == SOL_SOCKET && call.integer(2) == SO_PEERCRED) {
    option = os::Option::of(
        ucred{option.as<ucred>().pid, static_cast<uid_t>(sys(SYS_geteuid)), static_cast<gid_t>(sys(SYS_getegid))});
  }
  socklen_t& size = *call.pointer<socklen_t>(4);
  std::copy_n(option.bytes, size = std::min(size, option.size), call.pointer<char>(3));
  return 0;
}

long shut_down(const Syscall& call, os::Socket& socket) {
  const long result = socket.shut_down(call.integer(1));
  wake_pollers(interest_in(descriptor(call.integer(0))));
  return result;
}

// Receiving waits for the first message only, as with MSG_WAITFORONE.
long transfer_many(const Syscall& call) {
  const bool sends = call.number == SYS_sendmmsg;
  long done = 0;
  for (auto* message = call.pointer<mmsghdr>(1); done < call.integer(2); ++done, ++message) {
    const long flags = (call.integer(3) & ~MSG_WAITFORONE) | (!sends && done > 0 ? MSG_DONTWAIT : 0);
    const Syscall one{
        sends ? SYS_sendmsg : SYS_recvmsg, {call.arg[0], to_register(&message->msg_hdr), flags}, call.context};
    const long result = sends ? send_to_channel(one) : receive_from_channel(one);
    if (result < 0) return done > 0 ? done : result;
    message->msg_len = result;
  }
  return done;
}

// Whether others could tell when it was made. Asking for the way to another machine fails at once.
bool takes_step(const Syscall& call, const os::Socket* socket) {
  if (call.number == SYS_connect && socket != nullptr && socket->family() != AF_UNIX) {
    os::Name name;
    return os::read_name(socket->family(), call.pointer<void>(1), call.arg[2], name) == 0 && is_local(name.address);
  }
  return call.number == SYS_bind || call.number == SYS_listen || call.number == SYS_connect ||
         call.number == SYS_accept || call.number == SYS_accept4 || call.number == SYS_shutdown;
}

Answer on_one_socket(const Syscall& call, os::Socket& socket) {
  switch (call.number) {
    case SYS_bind:
      return bind_name(call, socket);
    case SYS_listen:
      the_world().note_progress();
      return socket.listen(call.integer(1), my_pid());
    case SYS_connect:
      return connect_to(call, socket);
    case SYS_accept:
    case SYS_accept4:
      return accept_client(call, socket);
    case SYS_shutdown:
      return shut_down(call, socket);
    case SYS_getsockname:
    case SYS_getpeername: {
      const os::Name* name = call.number == SYS_getsockname ? &socket.name() : socket.peer_name();
      if (name == nullptr) return -ENOTCONN;
      return os::write_name(socket.family(), *name, call.pointer<void>(1), call.pointer<socklen_t>(2)), 0;
    }
    case SYS_setsockopt:
      return socket.set_option(call.integer(1), call.integer(2),
                               {call.pointer<char>(3), static_cast<socklen_t>(call.arg[4])});
    case SYS_getsockopt:
      return get_option(call, socket);
    default:
      return std::nullopt;
  }
}

}  // namespace

Answer on_socket_call(Syscall& call) {
  if (call.number == SYS_socket) return make_socket(call.integer(0), call.integer(1), call.integer(2));
  if (call.number == SYS_socketpair) return make_pair(call);
  const int fd = call.integer(0);
  if (descriptor(fd).is_socket) {
    if (call.number == SYS_sendmmsg || call.number == SYS_recvmmsg) return transfer_many(call);
    if (takes_step(call, channel_of<os::Socket>(fd))) channel_step(call, fd);
  }
  if (auto* socket = channel_of<os::Socket>(fd)) return on_one_socket(call, *socket);
  if (channel_of<os::Outside>(fd) != nullptr) return call.run();
  return descriptor(fd).kind == DescriptorKind::kClosed ? -EBADF : -ENOTSOCK;
}

}  // namespace rankle::runtime
