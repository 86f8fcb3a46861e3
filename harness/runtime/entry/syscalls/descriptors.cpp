// System calls that take a descriptor.
#include "runtime/entry/syscalls/descriptors.h"
#include "runtime/core/hooks.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/close_range.h>

#include <cerrno>
#include <cstring>

#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/channels.h"
#include "runtime/entry/syscalls/envelopes.h"
#include "runtime/entry/syscalls/files.h"
#include "runtime/entry/syscalls/notifications.h"
#include "runtime/files/listing.h"

namespace rankle::runtime {
namespace {

// Threads and forked processes share a descriptor's offset, even in a file that nobody writes.
void use_offset(const Syscall& call, int fd, bool has_stepped) {
  auto& world = the_world();
  const Descriptor& entry = descriptor(fd);
  const bool is_private = entry.opener == world.current() && entry.actors_at_open == world.actors().size();
  if (entry.kind != DescriptorKind::kFile || is_private || !world.state().searching) return;
  const ObjectId offset = world.object(ObjectKind::kOther, kNone, trace::mix(entry.path, SYS_lseek));
  has_stepped ? world.touch(offset, Access::kWrite) : step_on_file(call, offset, Access::kWrite);
}

long read_from(Syscall& call) {
  const int fd = call.integer(0);
  switch (descriptor(fd).kind) {
    case DescriptorKind::kChannel:
      return receive_from_channel(call);
    case DescriptorKind::kClosed:
      return -EBADF;
    case DescriptorKind::kRandom: {
      const Buffers buffers(call);
      for (const iovec& buffer : buffers.all()) fill_with_random_bytes(buffer.iov_base, buffer.iov_len);
      return static_cast<long>(buffers.total());
    }
    default: {
      const ObjectId file = step_to_read(call, fd);
      if (call.number == SYS_read || call.number == SYS_readv) use_offset(call, fd, file != kNone);
      const long result = note_result(call.run(), file);
      if (result > 0) tell_watches(fd, IN_ACCESS);
      if (file != kNone && the_world().settings().detailed && result >= 0) detail(Text(result, " bytes"));
      return result;
    }
  }
}

long change_file(const Syscall& call, int fd, bool changes_content) {
  const Descriptor& entry = descriptor(fd);
  if (entry.kind != DescriptorKind::kFile) return entry.kind == DescriptorKind::kClosed ? -EBADF : call.run();
  const ObjectId file = object_of_file(fd);
  const bool is_log = (sys(SYS_fcntl, fd, F_GETFL) & O_APPEND) != 0;
  step_on_file(call, file, Access::kWrite);
  use_offset(call, fd, true);
  const long result = note_result(changes_content ? call.run() : run_privately(call), file);
  if (result >= 0) tell_watches(fd, changes_content ? IN_MODIFY : IN_ATTRIB);
  if (result < 0 || !changes_content) return result;
  note_content_changed(file);
  // A polling loop that logs each try is still a polling loop.
  if (!is_log || the_world().state().idle_polls == 0) the_world().note_progress();
  if (the_world().settings().detailed && result > 0) detail(Text(result, " bytes"));
  return result;
}

long write_to(Syscall& call) {
  const int fd = call.integer(0);
  if (descriptor(fd).kind == DescriptorKind::kChannel) return send_to_channel(call);
  if (descriptor(fd).kind != DescriptorKind::kOutput) return change_file(call, fd, true);
  const Buffers buffers(call);
  for (const iovec& buffer : buffers.all()) the_world().print({static_cast<char*>(buffer.iov_base), buffer.iov_len});
  return static_cast<long>(buffers.total());
}

// Returns the interests to wake once the descriptor is closed.
uint64_t step_to_close(const Syscall& call, int fd) {
  const Descriptor entry = descriptor(fd);
  if (entry.kind == DescriptorKind::kChannel) {
    channel_step(call, fd);
  } else if (entry.kind == DescriptorKind::kFile && entry.object != kNone &&
             the_world().objects()[entry.object].file.locked) {
    step_on_file(call, entry.object, Access::kWrite);
    return ~uint64_t{0};
  }
  return entry.kind == DescriptorKind::kChannel ? interest_in(entry) : 0;
}

long close_one(const Syscall& call, int fd) {
  if (descriptor(fd).kind == DescriptorKind::kClosed) return -EBADF;
  const uint64_t interests = step_to_close(call, fd);
  tell_watches_of_close(fd);
  const long result = sys(SYS_close, fd);
  note_closed(fd);
  if (interests != 0) wake_pollers(interests);
  return result;
}

long close_many(const Syscall& call) {
  const auto last = std::min<uint32_t>(call.arg[1], descriptor_limit() - 1);
  for (auto fd = static_cast<uint32_t>(call.arg[0]); fd <= last; ++fd) {
    if (descriptor(static_cast<int>(fd)).kind == DescriptorKind::kClosed) continue;
    if ((call.arg[2] & CLOSE_RANGE_CLOEXEC) != 0) {
      sys(SYS_fcntl, fd, F_SETFD, FD_CLOEXEC);
    } else {
      close_one(call, static_cast<int>(fd));
    }
  }
  return 0;
}

long duplicate(const Syscall& call) {
  const int from = call.integer(0);
  const bool replaces = (call.number == SYS_dup2 || call.number == SYS_dup3) && call.integer(1) != from;
  if (descriptor(from).kind == DescriptorKind::kClosed) return -EBADF;
  if (replaces && protocol::is_reserved(call.integer(1))) {
    lose_control("the program asked for a descriptor from 1021 to 1023, which rankle uses");
  }
  const uint64_t interests = replaces ? step_to_close(call, call.integer(1)) : 0;
  if (replaces) tell_watches_of_close(call.integer(1));
  const long fd = call.run();
  if (fd >= 0 && fd != from) note_copied(from, static_cast<int>(fd));
  if (interests != 0) wake_pollers(interests);
  return fd;
}

long create(const Syscall& call) {
  step({.kind = OpKind::kChannel, .minor = true, .site = call.site()}, call.name());
  const int flags = call.number == SYS_pipe2 || call.number == SYS_eventfd2 ? call.integer(1) : 0;
  if (call.number == SYS_pipe || call.number == SYS_pipe2) return create_pipe(call.pointer<int>(0), flags);
  return call.number == SYS_memfd_create ? note_new(call.run()) : create_counter(call.arg[0], flags);
}

// The order of a folder's entries depends on the file system's history, so it is sorted.
void sort_entries(char* entries, long size) {
  const auto at = [&](long offset) { return reinterpret_cast<dirent64*>(entries + offset); };
  for (long next = 0; next < size;) {
    const long length = at(next)->d_reclen;
    long place = 0;
    while (place < next && std::string_view(at(place)->d_name) < at(next)->d_name) place += at(place)->d_reclen;
    char moved[sizeof(dirent64)];
    std::memcpy(moved, at(next), length);
    std::memmove(entries + place + length, entries + place, next - place);
    std::memcpy(entries + place, moved, length);
    next += length;
  }
}

// A listing that the kernel has begun is also ended by it. POSIX leaves open whether it shows later changes.
long read_entries(const Syscall& call) {
  static Static<private_files::Location> folder;
  const int fd = call.integer(0);
  uint64_t& cursor = descriptor(fd).cursor;
  const bool merges = descriptor(fd).is_folder &&
                      private_files::needs_merged_listing(private_files::kSelf, fd, *folder) &&
                      sys(SYS_lseek, fd, 0, SEEK_CUR) == 0;
  return merges ? private_files::list(*folder, cursor, {call.pointer<char>(1), static_cast<unsigned>(call.arg[2])})
                : call.run();
}

long list_folder(const Syscall& call) {
  const ObjectId folder = step_to_read(call, call.integer(0));
  // The kernel cuts a listing short when a signal is pending, and this one comes at real times.
  const world::SignalSet nudge = world::signal_bit(protocol::kNudgeSignal);
  world::SignalSet mask = 0;
  traceless_sys(SYS_rt_sigprocmask, SIG_BLOCK, &nudge, &mask, sizeof mask);
  const long size = read_entries(call);
  traceless_sys(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask);
  if (folder == kNone) return size;
  the_world().touch(listing_of(the_world().objects()[folder].name), Access::kWrite);
  if (size > 0) sort_entries(call.pointer<char>(1), size);
  return size;
}

long copy_between(const Syscall& call, int from, int to) {
  // Callers fall back to read and write, as they must on file systems that lack these calls.
  if (descriptor(from).kind != DescriptorKind::kFile || descriptor(to).kind != DescriptorKind::kFile) return -EINVAL;
  step_to_read(call, from);
  return change_file(call, to, true);
}

}  // namespace

Buffers::Buffers(const Syscall& call) : single_{call.pointer<void>(1), static_cast<size_t>(call.arg[2])} {
  if (call.number == SYS_sendmsg || call.number == SYS_recvmsg) {
    all_ = {call.pointer<msghdr>(1)->msg_iov, call.pointer<msghdr>(1)->msg_iovlen};
  } else if (call.number == SYS_read || call.number == SYS_write || call.number == SYS_pread64 ||
             call.number == SYS_pwrite64 || is_socket_call(call)) {
    all_ = {&single_, 1};
  } else {
    all_ = {call.pointer<const iovec>(1), static_cast<size_t>(std::max(call.integer(2), 0))};
  }
}

size_t Buffers::total() const { return os::Cursor(all_).left(); }

long write_as_program(int fd, std::string_view bytes) {
  ucontext_t nowhere{};
  Syscall call{SYS_write, {fd, to_register(bytes.data()), static_cast<long>(bytes.size())}, &nowhere};
  return write_to(call);
}

Answer on_descriptor_call(Syscall& call) {
  const int fd = call.integer(0);
  switch (call.number) {
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_preadv:
    case SYS_preadv2:
    case SYS_recvfrom:
    case SYS_recvmsg:
      return read_from(call);
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_pwritev:
    case SYS_pwritev2:
    case SYS_sendto:
    case SYS_sendmsg:
      return write_to(call);
    case SYS_close:
      return close_one(call, fd);
    case SYS_close_range:
      return close_many(call);
    case SYS_flock:
    case SYS_fcntl:
      if (descriptor(fd).kind == DescriptorKind::kClosed) return -EBADF;
      if (const Answer result = on_file_lock_call(call)) return result;
      return call.integer(1) == F_DUPFD || call.integer(1) == F_DUPFD_CLOEXEC ? duplicate(call)
                                                                              : control_description(call);
    case SYS_dup:
    case SYS_dup2:
    case SYS_dup3:
      return duplicate(call);
    case SYS_pipe:
    case SYS_pipe2:
    case SYS_eventfd:
    case SYS_eventfd2:
    case SYS_memfd_create:
      return create(call);
    case SYS_fstat: {
      const ObjectId file = step_to_read(call, fd);
      const long result = call.run();
      if (result == 0) virtualize(*call.pointer<struct stat>(1), file);
      return result;
    }
    case SYS_lseek:
      if (descriptor(fd).kind == DescriptorKind::kOutput || channel_of<os::Pipe>(fd) != nullptr) return -ESPIPE;
      use_offset(call, fd, call.integer(2) >= SEEK_END && step_to_read(call, fd) != kNone);
      if (descriptor(fd).cursor != 0 && call.integer(2) == SEEK_SET)
        return static_cast<long>(descriptor(fd).cursor = call.arg[1]);
      return call.run();
    case SYS_ftruncate:
    case SYS_fallocate:
      return change_file(call, fd, true);
    case SYS_fchmod:
    case SYS_fchown:
      return change_file(call, fd, false);
    case SYS_fdatasync:
    case SYS_fsync:
      return descriptor(fd).kind == DescriptorKind::kClosed ? -EBADF : 0;
    case SYS_fchdir:
      forget_working_directory();
      if (descriptor(fd).stateful) hold_kernel_state();
      return call.run();
    case SYS_getdents64:
      return list_folder(call);
    case SYS_sendfile:
      return copy_between(call, call.integer(1), fd);
    case SYS_copy_file_range:
      return copy_between(call, fd, call.integer(2));
    case SYS_ioctl:
      return descriptor(fd).kind == DescriptorKind::kClosed ? -EBADF : control_device(call);
    default:
      return std::nullopt;
  }
}

}  // namespace rankle::runtime
