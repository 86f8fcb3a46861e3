// The program's private network.
//
// Each TCP or UDP socket is really a Unix socket, and a port is an abstract name that only this schedule uses. So
// parallel schedules do not collide, nothing leaves the machine, and what is sent has arrived when the call returns.
#pragma once

#include <sys/un.h>

#include "runtime/core/call.h"
#include "runtime/entry/net/address.h"

namespace rankle::runtime::net {

struct Option {
  int level;
  int name;
  int value;
};

// What the program believes about a Unix socket that stands in for something else.
struct Socket {
  uint64_t inode = 0;
  Socket* next = nullptr;  // In its bucket.
  int family = AF_UNSPEC;  // AF_UNSPEC: it is a timerfd.
  int type = SOCK_DGRAM;
  Address local;      // Port 0: not bound.
  Address peer;       // Port 0: not connected.
  uint64_t name = 0;  // A hash of its Name, once it is bound.
  const Socket* bound_before = nullptr;
  bool broken = false;  // A write now fails if the peer has gone.
  trace::FixedVector<Option, 24> options;

  int clock = 0;
  Nanos expiry = kForever;
  Nanos interval = 0;
  bool expired = false;  // One datagram is queued, to make it readable.
  Socket* next_timer = nullptr;

  Option* option(int level, int name);
};

constexpr uint16_t kFirstFreePort = 32768;  // Linux's default range.
constexpr uint16_t kLastFreePort = 60999;

// All processes share it.
struct Network {
  Socket* buckets[256] = {};
  const Socket* last_bound = nullptr;
  Socket* timers = nullptr;
  uint16_t next_port = kFirstFreePort;
  trace::FixedVector<uint64_t, 1024> socket_files;  // Inodes of those that the program bound.
};

Network& network();
Socket& add_socket(int fd);
// Null unless `fd` is a stand-in.
Socket* find_socket(int fd);

// A name in the abstract namespace that belongs to this schedule.
struct Name {
  Name() = default;
  explicit Name(std::string_view suffix);
  // Its data is null if the name is not of this schedule.
  std::string_view suffix() const;

  sockaddr_un address{};
  socklen_t size = sizeof address;
};

// Connects without blocking the process, and wakes the listener.
long connect_to(const Syscall& call, const void* address, socklen_t size);
// accept() or accept4(), which leaves the peer's real name in `peer`.
long accept_from(const Syscall& call, Name& peer);
long refuse_outside(std::string_view address, int error);
// Brings the room for unread bytes closer to what TCP has.
void widen_buffer(long fd);

Answer on_internet_call(Syscall& call, Socket& socket);
Answer on_internet_transfer(Syscall& call, Socket& socket);
Answer on_unix_call(Syscall& call);

// Ports. An address with port 0 gets a free one.
long bind_port(int fd, Socket& socket, Address address);
// The two names under which somebody may listen at `address`.
std::array<Name, 2> names_of(int type, const Address& address);
// The socket that has this name, if it is one of ours.
const Socket* socket_named(const Name& name);

}  // namespace rankle::runtime::net
