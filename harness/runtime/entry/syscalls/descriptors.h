// What this process's file descriptors are, and how to wait for them.
//
// Descriptors are real. Since one actor runs at a time, asking the kernel whether one is ready gives an answer that
// repeats. An actor that must wait queues in the world with a mask of the objects that interest it, and each operation
// on one of them makes it look again.
#pragma once

#include <sys/uio.h>

#include "runtime/core/call.h"

namespace rankle::runtime {

enum class DescriptorKind : uint8_t {
  kUnknown,  // Not looked at yet.
  kClosed,
  kOutput,   // The standard output or error that rankle gave the program.
  kFile,     // A regular file or a directory.
  kChannel,  // A pipe, socket, eventfd or epoll.
  kRandom,   // /dev/urandom
  kDevice,   // Never blocks, and nobody shares anything through it: /dev/null.
};

struct Descriptor {
  DescriptorKind kind;
  bool stateful;      // Two forks of this process could not both use it.
  bool is_socket;     // All sockets share one interest bit, since what is done to one end shows at the other.
  ObjectId object;    // kNone for a file that nobody has written.
  uint64_t path;      // The name of a file's object, if it should get one.
  bool is_anonymous;  // An eventfd or epoll.
  ActorId opener;
  uint32_t actors_at_open;  // Later ones may have inherited it.
  bool is_folder;
  bool is_users;      // It is open on a file of the user's, which may get a private copy.
  uint32_t revision;  // Of the table of paths, when that was last checked.
  uint64_t cursor;    // In a folder whose listing is merged.
};

// Looks at the descriptor if it is new. The reference holds until the next step.
Descriptor& descriptor(int fd);
// Call when a descriptor is closed, or when the kernel returns a new one. Returns `fd`, which may be an error.
long forget_descriptor(long fd);

void note_closed(int fd);
void note_copied(int from, int to);
// The descriptor now carries a lock.
void keep_state_in(int fd);
// Moves it from the user's file to a private copy, unless the file is larger than that.
void make_private(int fd, uint64_t largest);
// After an exec.
void adopt_descriptors();
// Above every open descriptor of the program.
int descriptor_limit();

// The buffers of a read or write of any form.
class Buffers {
 public:
  explicit Buffers(const Syscall& call);
  Buffers(const Buffers&) = delete;
  Buffers& operator=(const Buffers&) = delete;
  auto begin() const { return all_.begin(); }
  auto end() const { return all_.end(); }
  size_t total() const;

 private:
  iovec single_;
  std::span<const iovec> all_;
};

uint64_t interest_in(const Descriptor& descriptor);
// The scheduling point before an operation on a channel.
void channel_step(const Syscall& call, int fd, Access access = Access::kWrite);
// The step in progress looks at or changes the channel.
void touch_channel(const Descriptor& descriptor, Access access);
// After an operation that may make a descriptor ready.
void wake_pollers(uint64_t interests);
// Until `wake_pollers` with one of the interests, the deadline or a signal. `object` names the wait, and may be kNone.
Wake wait_for_io(const Syscall& call, uint64_t interests, ObjectId object, Nanos deadline = kForever);
// Until poll() shows one of `events`. Returns 0, kRestart, or -EAGAIN if the descriptor is non-blocking.
long await_ready(const Syscall& call, int fd, short events);

// read(), write() and their relatives on a channel, with the scheduling point, waiting and waking. `call` may be any of
// read, readv, recvfrom, recvmsg, write, writev, sendto and sendmsg.
long receive_from_channel(Syscall& call);
long send_to_channel(Syscall& call);

// A write() as the program would make it, for the output of a build tool.
long write_as_program(int fd, std::string_view bytes);

}  // namespace rankle::runtime
