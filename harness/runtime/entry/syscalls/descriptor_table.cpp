// What each descriptor of this process is.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <charconv>
#include <utility>

#include "runtime/base/folders.h"
#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/channels.h"
#include "runtime/entry/syscalls/files.h"
#include "runtime/entry/syscalls/notifications.h"
#include "runtime/files/copies.h"
#include "runtime/files/route.h"

namespace rankle::runtime {
namespace {

Descriptor table[kMaxDescriptors];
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

// A channel with no description was opened by its path, as /dev/stdin is, or else is the kernel's.
void examine_channel(int fd, const struct stat& info, int flags, Descriptor& entry) {
  if (io().find(local.process, fd) == nullptr) {
    const bool is_pipe = S_ISFIFO(info.st_mode) && (flags & O_PATH) == 0;
    auto& channel = is_pipe ? static_cast<os::Channel&>(io().pipe(identity_of(info))) : io().make<os::Outside>(io());
    io().install(local.process, fd, &io().open(&channel, flags & (O_ACCMODE | O_NONBLOCK | O_APPEND)));
  }
  entry = {.kind = DescriptorKind::kChannel,
           .stateful = io().find(local.process, fd)->as<os::Outside>() != nullptr,
           .is_socket = S_ISSOCK(info.st_mode),
           .object = channel_object(info, fd),
           .is_anonymous = !S_ISSOCK(info.st_mode) && !S_ISFIFO(info.st_mode)};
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
    examine_channel(fd, info, flags, entry);
  }
  if (entry.kind == DescriptorKind::kFile) {
    if (io().find(local.process, fd) == nullptr) {
      io().install(local.process, fd, &io().open(nullptr, flags & O_ACCMODE));
      io().find(local.process, fd)->file = identity_of(info);
    }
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

void replace(int fd, os::Description* open) {
  io().install(local.process, fd, open);
  Descriptor& entry = slot(fd);
  if (entry.stateful) count_stateful(-1);
  entry = {};
}

void examine_inherited() {
  const File folder("/proc/self/fd", O_RDONLY | O_DIRECTORY);
  for_each_entry(folder.fd(), [&](const dirent64& entry) {
    const std::string_view name = entry.d_name;
    int fd = -1;
    std::from_chars(name.begin(), name.end(), fd);
    if (fd != folder.fd()) descriptor(fd);
  });
}

}  // namespace

Descriptor& descriptor(int fd) {
  if (fd < 0 || protocol::is_reserved(fd)) return closed = {.kind = DescriptorKind::kClosed, .object = kNone};
  Descriptor& entry = slot(fd);
  if (entry.kind == DescriptorKind::kUnknown) examine(fd, entry, {}, 0);
  if (entry.is_users) follow_to_copy(fd, entry);
  return entry;
}

os::Description* description(int fd) {
  return descriptor(fd).kind == DescriptorKind::kClosed ? nullptr : io().find(local.process, fd);
}

ObjectId object_of_file(int fd) {
  Descriptor& entry = descriptor(fd);
  if (entry.object == kNone) entry.object = the_world().object(ObjectKind::kFile, kNone, entry.path);
  return entry.object;
}

uint64_t identity_of(struct stat info) {
  private_files::show_original(info);
  return trace::mix(info.st_dev, info.st_ino);
}

uint64_t identity_of(long fd) {
  struct stat info {};
  sys(SYS_fstat, fd, &info);
  return identity_of(info);
}

long note_new(long fd, os::Description* open) {
  if (fd < 0) return fd;
  replace(static_cast<int>(fd), open);
  descriptor(static_cast<int>(fd));
  return fd;
}

void note_opened(int fd, std::string_view path, int flags) {
  replace(fd, nullptr);
  examine(fd, slot(fd), path, flags);
  slot(fd).opener = the_world().current();
  slot(fd).actors_at_open = the_world().actors().size();
}

void note_closed(int fd) {
  replace(fd, nullptr);
  slot(fd) = {.kind = DescriptorKind::kClosed, .object = kNone};
}

void note_copied(int from, int to) {
  const Descriptor original = descriptor(from);
  replace(to, description(from));
  slot(to) = original;
  if (original.stateful) count_stateful(1);
}

void make_private(int fd, uint64_t largest) {
  Descriptor& entry = descriptor(fd);
  if (entry.is_users)
    reopen(fd, entry, [&](int flags) { return private_files::open_private_twin(fd, flags, largest); });
}

void let_folder_go(const char* path) {
  for (int fd = 0; fd < table_end; ++fd) {
    if (!table[fd].is_folder || !descriptor(fd).is_users) continue;
    struct stat named {};
    if (private_files::private_sys(SYS_lstat, path, &named) == 0 && identity_of(named) == identity_of(fd))
      make_private(fd, 0);
  }
}

void hold_kernel_state() { count_stateful(1); }
void release_kernel_state() { count_stateful(-1); }

void adopt_descriptors() {
  count_stateful(0);
  io().exec(local.process);
  for (int fd = 0; fd < std::ssize(io().descriptors(local.process)); ++fd) {
    if (io().find(local.process, fd) != nullptr && sys(SYS_fcntl, fd, F_GETFD) < 0) io().close(local.process, fd);
  }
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
    if (table[fd].kind == DescriptorKind::kFile) tell_watches_of_close(fd);
    if (table[fd].kind == DescriptorKind::kChannel && table[fd].stateful) sys(SYS_close, fd);
  }
  io().exit(local.process);
}

void close_on_exec_descriptors() {
  touch_open_descriptors();
  for (int fd = 0; fd < table_end; ++fd) {
    if (table[fd].kind == DescriptorKind::kClosed || sys(SYS_fcntl, fd, F_GETFD) != FD_CLOEXEC) continue;
    sys(SYS_close, fd);
    note_closed(fd);
  }
}

bool is_written_by_program(uint64_t file) {
  for (ProcessId id = 0; id < the_world().processes().size(); ++id) {
    for (const os::Description* open : io().descriptors(id)) {
      if (open != nullptr && open->channel == nullptr && open->file == file && open->writes()) return true;
    }
  }
  return false;
}

DescriptorKind known_kind(int fd) { return table[fd].kind; }

}  // namespace rankle::runtime
