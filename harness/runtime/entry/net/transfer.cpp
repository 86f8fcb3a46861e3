// Sending and receiving on TCP and UDP sockets, where they differ from Unix sockets.

#include <cerrno>

#include "runtime/entry/net/network.h"
#include "runtime/entry/syscalls/descriptors.h"

namespace rankle::runtime::net {
namespace {

// Any call that sends or receives, in the form of sendmsg() and recvmsg().
class Message {
 public:
  explicit Message(const Syscall& call) : bytes_{call.pointer<void>(1), static_cast<size_t>(call.arg[2])} {
    if (call.number == SYS_sendmsg || call.number == SYS_recvmsg) {
      header = *call.pointer<msghdr>(1);
      flags = call.integer(2);
    } else if (call.number == SYS_writev) {
      header = {.msg_iov = call.pointer<iovec>(1), .msg_iovlen = static_cast<size_t>(call.arg[2])};
    } else if (call.number != SYS_write) {
      header.msg_name = call.pointer<void>(4);
      header.msg_namelen = call.arg[5];
      flags = call.integer(3);
    }
    header.msg_control = nullptr;
    header.msg_controllen = 0;
  }
  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;

  Syscall as_call(long number, const Syscall& call, int more_flags = 0) {
    return {number, {call.arg[0], to_register(&header), flags | more_flags}, call.context};
  }

  long size() const {
    size_t total = 0;
    for (size_t i = 0; i < header.msg_iovlen; ++i) total += header.msg_iov[i].iov_len;
    return static_cast<long>(total);
  }

  msghdr header{.msg_iov = &bytes_, .msg_iovlen = 1};
  int flags = 0;

 private:
  iovec bytes_;
};

// TCP learns that the peer has gone from the answer to a write, so the first such write succeeds.
Answer send_stream(const Syscall& call, Socket& socket) {
  if (socket.peer.port == 0) return -EPIPE;
  Message message(call);
  message.header.msg_name = nullptr;
  message.header.msg_namelen = 0;
  Syscall send = message.as_call(SYS_sendmsg, call, socket.broken ? 0 : MSG_NOSIGNAL);
  const long result = send_to_channel(send);
  if (result != -EPIPE || socket.broken) return result;
  socket.broken = true;
  return message.size();
}

// A datagram that nobody can take is lost.
long send_datagram(const Syscall& call, Socket& socket) {
  constexpr long kLargest = 65'507;
  const int fd = call.integer(0);
  Message message(call);
  Address to = socket.peer;
  if (message.header.msg_name != nullptr) {
    if (const long error = read_address(socket.family, message.header.msg_name, message.header.msg_namelen, to)) {
      return error;
    }
  }
  if (to.port == 0) return -EDESTADDRREQ;
  if (message.size() > kLargest) return -EMSGSIZE;
  if (!to.is_local()) return refuse_outside(to.text(), ENETUNREACH);
  channel_step(call, fd);
  if (socket.local.port == 0) bind_port(fd, socket, socket.local);
  for (Name name : names_of(SOCK_DGRAM, to)) {
    message.header.msg_name = &name.address;
    message.header.msg_namelen = name.size;
    if (message.as_call(SYS_sendmsg, call, MSG_DONTWAIT).run() >= 0) break;
  }
  wake_pollers(interest_in(descriptor(fd)));
  return message.size();
}

long receive(const Syscall& call, const Socket& socket) {
  if (socket.type == SOCK_STREAM && socket.peer.port == 0) return -ENOTCONN;
  Message message(call);
  void* from = message.header.msg_name;
  Name name;
  message.header.msg_name = &name.address;
  message.header.msg_namelen = name.size;
  Syscall real = message.as_call(SYS_recvmsg, call);
  const long result = receive_from_channel(real);
  if (result < 0) return result;

  auto* from_size = call.pointer<socklen_t>(5);
  if (call.number == SYS_recvmsg) {
    auto* header = call.pointer<msghdr>(1);
    header->msg_flags = message.header.msg_flags;
    header->msg_controllen = 0;
    from_size = &header->msg_namelen;
  }
  if (from == nullptr || from_size == nullptr) return result;
  name.size = message.header.msg_namelen;
  if (const Socket* sender = socket.type == SOCK_DGRAM ? socket_named(name) : nullptr) {
    write_address(socket.family, sender->local.as_destination(), from, from_size);
  } else {
    *from_size = 0;
  }
  return result;
}

}  // namespace

Answer on_internet_transfer(Syscall& call, Socket& socket) {
  switch (call.number) {
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
      return socket.type == SOCK_STREAM ? send_stream(call, socket) : send_datagram(call, socket);
    case SYS_recvfrom:
    case SYS_recvmsg:
      return receive(call, socket);
    default:
      return std::nullopt;
  }
}

}  // namespace rankle::runtime::net
