// What each descriptor of this process is.
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <charconv>
#include <utility>

#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/descriptors.h"
#include "runtime/entry/syscalls/files.h"
#include "runtime/files/copies.h"
#include "runtime/files/route.h"

namespace rankle::runtime {
namespace {

constexpr int kMaxDescriptors = 1 << 16;

Descriptor table[kMaxDescriptors];
off_t offsets[kMaxDescriptors];
Descriptor closed;
int table_end;
int stateful;  // Descriptors, mappings and the like that forks would share.

void count_stateful(int change) {
  stateful += change;
  the_world().note_kernel_state(local.process, stateful > 0);
}

void describe_file(Descriptor& entry, std::string_view path, int flags) {
  const bool writes = (flags & O_ACCMODE) != O_RDONLY;
  entry = {.kind = DescriptorKind::kFile,
           .stateful = writes || is_in_scratch(path),
           .object = writes ? file_object(path) : shared_file(path),
           .path = name_of_path(path)};
}

// A pipe's two ends have one inode. Inode numbers differ from run to run, so they only lead to the real object.
ObjectId channel_object(const struct stat& info, int fd) {
  auto& world = the_world();
  const bool anonymous = !S_ISFIFO(info.st_mode) && !S_ISSOCK(info.st_mode);  // All of these share an inode.
  const ObjectId alias =
      world.object(ObjectKind::kChannel, anonymous ? local.process : kNone, anonymous ? fd : info.st_ino);
  if (world.objects()[alias].owner == kNone) {
    const uint64_t name = trace::mix(world.scene().actors[world.current()].lineage, ++world.me().channels);
    const ObjectId channel = world.object(ObjectKind::kChannel, kNone, name);
    if (world.settings().detailed)
      world.label(channel, Text(S_ISFIFO(info.st_mode) ? "pipe " : anonymous ? "event " : "socket ", channel));
    world.set_owner(alias, channel);
  }
  return world.objects()[alias].owner;
}

void examine(int fd, Descriptor& entry, std::string_view path, int flags) {
  struct stat info {};
  entry = {.kind = DescriptorKind::kDevice, .object = kNone};
  if (sys(SYS_fstat, fd, &info) != 0) {
    entry.kind = DescriptorKind::kClosed;
  } else if (S_ISREG(info.st_mode) && info.st_ino == shared().station.output_inode && info.st_nlink == 0) {
    entry.kind = DescriptorKind::kOutput;
  } else if ((S_ISREG(info.st_mode) || S_ISDIR(info.st_mode)) && path.empty()) {
    describe_file(entry, Path(fd, ""), static_cast<int>(sys(SYS_fcntl, fd, F_GETFL)));
  } else if (S_ISREG(info.st_mode) || S_ISDIR(info.st_mode)) {
    describe_file(entry, path, flags);
  } else if (S_ISCHR(info.st_mode) && major(info.st_rdev) == 1) {
    if (minor(info.st_rdev) == 8 || minor(info.st_rdev) == 9) entry.kind = DescriptorKind::kRandom;
  } else if (!S_ISLNK(info.st_mode) && !S_ISBLK(info.st_mode)) {
    entry = {DescriptorKind::kChannel, true, S_ISSOCK(info.st_mode), channel_object(info, fd)};
    entry.is_anonymous = !S_ISSOCK(info.st_mode) && !S_ISFIFO(info.st_mode);
  }
  if (entry.kind == DescriptorKind::kFile) {
    entry.is_folder = S_ISDIR(info.st_mode);
    const bool is_copy = info.st_dev == shared().station.private_device && is_private(fd);
    entry.stateful |= is_copy;
    entry.is_users = !is_copy && (path.empty() || !private_files::stays_real(path));
    if (entry.is_users && !is_steady(path)) private_files::note_opened(info);
  }
  if (entry.stateful) count_stateful(1);
}

// Descriptors that shared an offset with it no longer do.
template <class Open>
void reopen(int fd, Descriptor& entry, Open open) {
  const long twin = open(static_cast<int>(sys(SYS_fcntl, fd, F_GETFL)) & ~O_NOFOLLOW);
  if (twin < 0) return;
  if (!entry.is_folder) sys(SYS_lseek, twin, sys(SYS_lseek, fd, 0, SEEK_CUR), SEEK_SET);
  sys(SYS_dup3, twin, fd, sys(SYS_fcntl, fd, F_GETFD) == FD_CLOEXEC ? O_CLOEXEC : 0);
  sys(SYS_close, twin);
  entry.is_users = false;
  if (!std::exchange(entry.stateful, true)) count_stateful(1);
}

void follow_to_copy(int fd, Descriptor& entry) {
  const os::PathTable* paths = private_files::table();
  if (paths == nullptr || std::exchange(entry.revision, paths->revision()) == paths->revision()) return;
  reopen(fd, entry, [&](int flags) { return private_files::open_successor(fd, flags, entry.is_folder); });
}

Descriptor& slot(int fd) {
  if (fd >= kMaxDescriptors) lose_control("the program used a file descriptor above 65,535");
  table_end = std::max(table_end, fd + 1);
  return table[fd];
}

void clear(int fd) {
  Descriptor& entry = slot(fd);
  if (entry.stateful) count_stateful(-1);
  entry = {};
}

bool is_ours(int fd) { return fd == protocol::kSharedFd || fd == protocol::kKnowledgeFd; }

void examine_inherited() {
  const long folder = sys(SYS_open, "/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  alignas(8) char buffer[2048];
  for (long size = 0; (size = sys(SYS_getdents64, folder, buffer, sizeof buffer)) > 0;) {
    for (long at = 0; at < size; at += reinterpret_cast<const dirent64*>(buffer + at)->d_reclen) {
      const std::string_view name = reinterpret_cast<const dirent64*>(buffer + at)->d_name;
      int fd = -1;
      std::from_chars(name.begin(), name.end(), fd);
      if (fd != folder) descriptor(fd);
    }
  }
  sys(SYS_close, folder);
}

}  // namespace

Descriptor& descriptor(int fd) {
  if (fd < 0 || is_ours(fd)) return closed = {.kind = DescriptorKind::kClosed, .object = kNone};
  Descriptor& entry = slot(fd);
  if (entry.kind == DescriptorKind::kUnknown) examine(fd, entry, {}, 0);
  if (entry.is_users) follow_to_copy(fd, entry);
  return entry;
}

long forget_descriptor(long fd) {
  if (fd < 0) return fd;
  clear(static_cast<int>(fd));
  descriptor(static_cast<int>(fd));
  return fd;
}

void note_opened(int fd, std::string_view path, int flags) {
  clear(fd);
  examine(fd, slot(fd), path, flags);
  slot(fd).opener = the_world().current();
  slot(fd).actors_at_open = the_world().actors().size();
}

void note_closed(int fd) {
  clear(fd);
  slot(fd) = {.kind = DescriptorKind::kClosed, .object = kNone};
}

void note_copied(int from, int to) {
  const Descriptor original = descriptor(from);
  clear(to);
  slot(to) = original;
  if (original.stateful) count_stateful(1);
}

void make_private(int fd, uint64_t largest) {
  Descriptor& entry = descriptor(fd);
  if (entry.is_users)
    reopen(fd, entry, [&](int flags) { return private_files::open_private_twin(fd, flags, largest); });
}

void hold_kernel_state() { count_stateful(1); }
void release_kernel_state() { count_stateful(-1); }

void keep_state_in(int fd) {
  if (!std::exchange(descriptor(fd).stateful, true)) count_stateful(1);
}

void adopt_descriptors() {
  count_stateful(0);
  examine_inherited();
}

int descriptor_limit() { return table_end; }

void touch_open_descriptors() {
  for (int fd = 0; fd < table_end; ++fd) {
    const Descriptor& entry = table[fd];
    const bool is_file = entry.kind == DescriptorKind::kFile && entry.object != kNone;
    if (entry.kind == DescriptorKind::kChannel || (is_file && the_world().objects()[entry.object].file.locked)) {
      touch_channel(entry, Access::kWrite);
    }
  }
}

void close_all_descriptors() {
  touch_open_descriptors();
  for (int fd = 0; fd < table_end; ++fd) {
    if (table[fd].kind != DescriptorKind::kClosed && !is_ours(fd)) sys(SYS_close, fd);
  }
}

void close_on_exec_descriptors() {
  touch_open_descriptors();
  for (int fd = 0; fd < table_end; ++fd) {
    if (table[fd].kind == DescriptorKind::kClosed || sys(SYS_fcntl, fd, F_GETFD) != FD_CLOEXEC) continue;
    sys(SYS_close, fd);
    note_closed(fd);
  }
}

void save_file_offsets() {
  for (int fd = 0; fd < table_end; ++fd) {
    if (table[fd].kind == DescriptorKind::kFile) offsets[fd] = sys(SYS_lseek, fd, 0, SEEK_CUR);
  }
}

void restore_file_offsets() {
  for (int fd = 0; fd < table_end; ++fd) {
    if (table[fd].kind == DescriptorKind::kFile) sys(SYS_lseek, fd, offsets[fd], SEEK_SET);
  }
}

}  // namespace rankle::runtime
