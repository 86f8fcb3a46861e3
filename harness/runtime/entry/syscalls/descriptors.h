// What this process's file descriptors are. What processes share of them is in the world: os/io.h.
#pragma once

#include <sys/stat.h>
#include <sys/uio.h>

#include "os/io.h"
#include "runtime/core/call.h"

namespace rankle::runtime {

constexpr int kMaxDescriptors = 1 << 16;

enum class DescriptorKind : uint8_t {
  kUnknown,  // Not looked at yet.
  kClosed,
  kOutput,   // The standard output or error that rankle gave the program.
  kFile,     // A regular file or a directory.
  kChannel,  // A pipe, socket, eventfd, timer, epoll or terminal.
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
// The same without looking, so that nothing changes.
DescriptorKind known_kind(int fd);
inline os::Io& io() { return the_world().heap().root<os::Io>(world::Tenant::kIo, the_world().heap()); }
// Null unless it is a file or a channel.
os::Description* description(int fd);
// The object of the file that it is open on, made if need be.
ObjectId object_of_file(int fd);
// Which file, FIFO or socket file this is. A private copy has its original's.
uint64_t identity_of(struct stat info);
uint64_t identity_of(long fd);
// Whether one of its processes has this file open for writing.
bool is_written_by_program(uint64_t file);

// The kernel has returned a new descriptor, which gets a new description unless one is given. Returns `fd`, which may
// be an error.
long note_new(long fd, os::Description* open = nullptr);
void note_closed(int fd);
void note_copied(int from, int to);
// Moves it from the user's file to a private copy, unless the file is larger than that.
void make_private(int fd, uint64_t largest);
// The path is about to be removed or replaced. If it is a folder of the user's, descriptors on it move to its copy.
void let_folder_go(const char* path);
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
  std::span<const iovec> all() const { return all_; }
  size_t total() const;

 private:
  iovec single_;
  std::span<const iovec> all_;
};

// fcntl(), apart from locks and copies, and ioctl().
long control_description(const Syscall& call);
long control_device(const Syscall& call);
// Empty for an fcntl() that is about something else.
Answer on_file_lock_call(const Syscall& call);

// A write() as the program would make it, for the output of a build tool.
long write_as_program(int fd, std::string_view bytes);

}  // namespace rankle::runtime
