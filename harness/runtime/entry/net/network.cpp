#include "runtime/entry/net/network.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>

#include "runtime/entry/syscalls/descriptors.h"

namespace rankle::runtime::net {
namespace {

uint64_t inode_of(int fd) {
  struct stat status {};
  sys(SYS_fstat, fd, &status);
  return status.st_ino;
}

Socket*& bucket(uint64_t inode) { return network().buckets[inode % std::size(network().buckets)]; }

// The first process is new in each schedule, so sockets that linger from the last one are not in the way.
Text<80> name_prefix() {
  return Text<80>(the_world().settings().socket_prefix, ".", the_world().processes()[0].real_pid, "/");
}

}  // namespace

Option* Socket::option(int level, int number) {
  for (Option& kept : options) {
    if (kept.level == level && kept.name == number) return &kept;
  }
  return nullptr;
}

Network& network() { return the_world().heap().root<Network>(world::Tenant::kNet); }

Socket& add_socket(int fd) {
  void* memory = the_world().heap().allocate(sizeof(Socket));
  if (memory == nullptr) lose_control("the program made more sockets than rankle can keep track of");
  const uint64_t inode = inode_of(fd);
  return *(bucket(inode) = new (memory) Socket{.inode = inode, .next = bucket(inode)});
}

Socket* find_socket(int fd) {
  if (fd < 0 || !descriptor(fd).is_socket) return nullptr;
  const uint64_t inode = inode_of(fd);
  Socket* socket = bucket(inode);
  while (socket != nullptr && socket->inode != inode) socket = socket->next;
  return socket;
}

Name::Name(std::string_view suffix) : address{.sun_family = AF_UNIX} {
  constexpr size_t kRoom = sizeof address.sun_path - 1;
  const auto prefix = name_prefix();
  const auto name = prefix.size() + suffix.size() <= kRoom ? Text<kRoom + 1>(prefix, suffix)
                                                           : Text<kRoom + 1>(prefix, "#", trace::hash_text(suffix));
  std::memcpy(address.sun_path + 1, name.c_str(), name.size());
  size = offsetof(sockaddr_un, sun_path) + 1 + name.size();
}

std::string_view Name::suffix() const {
  constexpr size_t kStart = offsetof(sockaddr_un, sun_path) + 1;
  if (size <= kStart || address.sun_path[0] != '\0') return {};
  std::string_view name(address.sun_path + 1, size - kStart);
  const auto prefix = name_prefix();
  if (!name.starts_with(prefix.view())) return {};
  name.remove_prefix(prefix.size());
  return name;
}

long connect_to(const Syscall& call, const void* address, socklen_t size) {
  const int fd = call.integer(0);
  const long flags = sys(SYS_fcntl, fd, F_GETFL);
  for (;;) {
    sys(SYS_fcntl, fd, F_SETFL, flags | O_NONBLOCK);
    const long result = sys(SYS_connect, fd, address, size);
    sys(SYS_fcntl, fd, F_SETFL, flags);
    const uint64_t interest = interest_in(descriptor(fd));
    if (result == 0) wake_pollers(interest);
    if (result != -EAGAIN || (flags & O_NONBLOCK) != 0) return result;
    if (wait_for_io(call, interest, descriptor(fd).object) == Wake::kInterrupted) return kRestart;
  }
}

long accept_from(const Syscall& call, Name& peer) {
  const int fd = call.integer(0);
  int listens = 0;
  socklen_t size = sizeof listens;
  sys(SYS_getsockopt, fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size);
  if (listens == 0) return -EINVAL;
  channel_step(call, fd);
  if (const long error = await_ready(call, fd, POLLIN); error != 0) return error;
  // A listener that was shut down looks ready.
  const long flags = sys(SYS_fcntl, fd, F_GETFL);
  sys(SYS_fcntl, fd, F_SETFL, flags | O_NONBLOCK);
  const long result = sys(SYS_accept4, fd, &peer.address, &peer.size, call.number == SYS_accept4 ? call.arg[3] : 0);
  sys(SYS_fcntl, fd, F_SETFL, flags);
  wake_pollers(interest_in(descriptor(fd)));
  return result == -EAGAIN ? -EINVAL : forget_descriptor(result);
}

long refuse_outside(std::string_view address, int error) {
  the_world().journal().remark(
      Text<>("The program tried to reach ", address, ", which is outside it. rankle made that call fail."));
  return -error;
}

}  // namespace rankle::runtime::net
