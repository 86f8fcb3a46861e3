// Channels, which are all that a descriptor can be open on but files, and the open descriptions that lead to them.
//
// No operation here waits. One that would have to returns -EAGAIN, and the caller waits until `readiness` shows a
// change. Errors are minus errno, as Linux gives them. All of it lies in the world's heap, so there are no vtables.
#pragma once

#include <fcntl.h>
#include <poll.h>

#include <cstdint>

#include "os/list.h"

namespace rankle::os {

class Epoll;
class Io;
struct Description;

constexpr uint32_t kReadable = POLLIN | POLLRDNORM;
constexpr uint32_t kWritable = POLLOUT | POLLWRNORM;
constexpr uint32_t kAnyEvent = ~uint32_t{0};

// An entry of an epoll.
struct Watch {
  Epoll* epoll;
  Description* description;
  int fd;
  uint32_t events;
  uint64_t data;
  bool is_listed = false;  // Among those that may be ready.
  Link<Watch> in_channel, in_epoll, in_listed;
};

class Channel {
 public:
  enum class Kind : uint8_t { kPipe, kSocket, kCounter, kTimer, kEpoll, kQueue, kNotifier, kSignalReader, kOutside };

  Kind kind() const { return kind_; }
  // Tells the epolls that wait for one of these events.
  void notify(uint32_t events);

 protected:
  Channel(Io& io, Kind kind) : io_(io), kind_(kind) {}

  Io& io_;

 private:
  friend class Epoll;
  Kind kind_;
  List<Watch, &Watch::in_channel> watches_;
};

// A channel whose state is kept elsewhere, such as a terminal. Whoever is about to poll says what it is ready for.
class Outside : public Channel {
 public:
  static constexpr Kind kKind = Kind::kOutside;
  explicit Outside(Io& io) : Channel(io, kKind) {}

  uint32_t readiness() const { return events_; }
  void set_readiness(uint32_t events) {
    const uint32_t gained = events & ~events_;
    events_ = events;
    notify(gained);
  }

 private:
  uint32_t events_ = 0;
};

// What open() makes, and what dup() and fork() share.
struct Description {
  Channel* channel = nullptr;  // Null for a file, whose bytes and offset are the kernel's.
  int flags = O_RDWR;          // As F_GETFL gives them. A file has only its access mode here.
  uint64_t file = 0;           // Which file, for locks.
  uint32_t references = 0;
  uint32_t writers_before = 0;  // Of a FIFO's reader: how many had come and gone when it was opened.

  bool reads() const { return (flags & O_ACCMODE) != O_WRONLY; }
  bool writes() const { return (flags & O_ACCMODE) != O_RDONLY; }
  bool blocks() const { return (flags & O_NONBLOCK) == 0; }
  void set_blocking(bool on) { flags = on ? flags & ~O_NONBLOCK : flags | O_NONBLOCK; }

  // Null if it is open on something else.
  template <class T>
  T* as() const {
    return channel != nullptr && channel->kind() == T::kKind ? static_cast<T*>(channel) : nullptr;
  }
};

// The events that poll() would show for a channel.
uint32_t readiness(const Description& description);

}  // namespace rankle::os
