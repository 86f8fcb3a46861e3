// Setting up TCP and UDP sockets.

#include <cerrno>
#include <cstring>

#include "runtime/entry/net/network.h"
#include "runtime/entry/syscalls/descriptors.h"

namespace rankle::runtime::net {
namespace {

long bind_socket(const Syscall& call, Socket& socket) {
  Address address;
  if (const long error = read_address(socket.family, call.pointer<void>(1), call.arg[2], address)) return error;
  if (!address.is_local()) return -EADDRNOTAVAIL;
  channel_step(call, call.integer(0));
  return bind_port(call.integer(0), socket, address);
}

// TCP makes a client wait when the backlog is full, where a Unix socket may refuse it. So the backlog is the largest.
long listen_on(const Syscall& call, Socket& socket) {
  const int fd = call.integer(0);
  channel_step(call, fd);
  if (socket.local.port == 0) bind_port(fd, socket, socket.local);
  the_world().note_progress();
  return sys(SYS_listen, fd, SOMAXCONN);
}

long connect_socket(const Syscall& call, Socket& socket) {
  const int fd = call.integer(0);
  const auto* given = call.pointer<const sockaddr>(1);
  if (socket.type == SOCK_DGRAM && given != nullptr && given->sa_family == AF_UNSPEC) {
    socket.peer = {};
    return 0;
  }
  Address peer;
  if (const long error = read_address(socket.family, given, call.arg[2], peer)) return error;
  if (socket.type == SOCK_STREAM && socket.peer.port != 0) return -EISCONN;
  // Connecting a UDP socket sends nothing: programs do it to learn their own address.
  if (!peer.is_local()) return socket.type == SOCK_DGRAM ? -ENETUNREACH : refuse_outside(peer.text(), ENETUNREACH);
  peer = peer.as_destination();
  channel_step(call, fd);
  if (the_world().settings().detailed) detail(peer.text());
  if (socket.local.port == 0) bind_port(fd, socket, {.host = peer.host});
  if (socket.local.is_any()) socket.local.host = peer.host;
  long result = socket.type == SOCK_STREAM ? -ECONNREFUSED : 0;
  for (const Name& name : names_of(socket.type, peer)) {
    if (result == -ECONNREFUSED) result = connect_to(call, &name.address, name.size);
  }
  if (result == 0) socket.peer = peer;
  return result;
}

long accept_client(const Syscall& call, const Socket& listener) {
  Name name;
  const long fd = accept_from(call, name);
  if (fd < 0) return fd;
  const Socket* client = socket_named(name);
  if (client == nullptr) lose_control("a process outside the program connected to one of its sockets");
  Socket& socket = add_socket(static_cast<int>(fd));
  socket.family = listener.family;
  socket.type = SOCK_STREAM;
  socket.options = listener.options;
  socket.local = client->peer;
  socket.peer = client->local;
  widen_buffer(fd);
  write_address(socket.family, socket.peer, call.pointer<void>(1), call.pointer<socklen_t>(2));
  return fd;
}

// Whether the Unix socket can stand in for this option too. The others change nothing on a perfect network.
bool is_real_option(int level, int name) {
  return level == SOL_SOCKET && name != SO_REUSEPORT && name != SO_BINDTODEVICE && name != SO_ZEROCOPY &&
         name != SO_DOMAIN && name != SO_PROTOCOL;
}

Answer set_option(const Syscall& call, Socket& socket) {
  Option option{call.integer(1), call.integer(2), 0};
  if (is_real_option(option.level, option.name)) return std::nullopt;
  if (call.arg[3] != 0) std::memcpy(&option.value, call.pointer<void>(3), std::min<size_t>(call.arg[4], sizeof(int)));
  if (Option* kept = socket.option(option.level, option.name)) {
    *kept = option;
  } else if (!socket.options.full()) {
    socket.options.push_back(option);
  }
  return 0;
}

Answer get_option(const Syscall& call, Socket& socket) {
  const int level = call.integer(1);
  const int name = call.integer(2);
  if (is_real_option(level, name)) return std::nullopt;
  const Option* kept = socket.option(level, name);
  int value = kept != nullptr ? kept->value : 0;
  if (level == SOL_SOCKET && name == SO_DOMAIN) value = socket.family;
  if (level == SOL_SOCKET && name == SO_PROTOCOL) value = socket.type == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP;
  copy_out(&value, sizeof value, call.pointer<void>(3), call.pointer<socklen_t>(4));
  return 0;
}

}  // namespace

void widen_buffer(long fd) {
  constexpr int kDefaultLimit = 212'992;  // Of net.core.wmem_max. Asking for no more gives one size on all machines.
  sys(SYS_setsockopt, fd, SOL_SOCKET, SO_SNDBUF, &kDefaultLimit, sizeof kDefaultLimit);
}

Answer on_internet_call(Syscall& call, Socket& socket) {
  switch (call.number) {
    case SYS_bind:
      return bind_socket(call, socket);
    case SYS_listen:
      return listen_on(call, socket);
    case SYS_connect:
      return connect_socket(call, socket);
    case SYS_accept:
    case SYS_accept4:
      return accept_client(call, socket);
    case SYS_getsockname:
      write_address(socket.family, socket.local, call.pointer<void>(1), call.pointer<socklen_t>(2));
      return 0;
    case SYS_getpeername:
      if (socket.peer.port == 0) return -ENOTCONN;
      write_address(socket.family, socket.peer, call.pointer<void>(1), call.pointer<socklen_t>(2));
      return 0;
    case SYS_setsockopt:
      return set_option(call, socket);
    case SYS_getsockopt:
      return get_option(call, socket);
    case SYS_shutdown:
      socket.broken |= call.integer(1) != SHUT_RD;
      return std::nullopt;
    default:
      return on_internet_transfer(call, socket);
  }
}

}  // namespace rankle::runtime::net
