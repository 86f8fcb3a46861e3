// System calls that take a path.
#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <charconv>

#include "runtime/kernel/descriptors.h"
#include "runtime/kernel/files.h"
#include "runtime/steps.h"

namespace rankle::runtime {
namespace {

enum class Effect : uint8_t { kRead, kChange, kEntry, kOpen };

constexpr int8_t kNoArgument = -1;

struct PathCall {
  long number;
  Effect effect;
  int8_t directory;  // Indexes of the arguments.
  int8_t path;
  int8_t source_directory = kNoArgument;  // Of a rename or link.
  int8_t source = kNoArgument;
};

constexpr PathCall kPathCalls[] = {
    {SYS_newfstatat, Effect::kRead, 0, 1},
    {SYS_openat, Effect::kOpen, 0, 1},
    {SYS_open, Effect::kOpen, kNoArgument, 0},
    {SYS_stat, Effect::kRead, kNoArgument, 0},
    {SYS_lstat, Effect::kRead, kNoArgument, 0},
    {SYS_statx, Effect::kRead, 0, 1},
    {SYS_access, Effect::kRead, kNoArgument, 0},
    {SYS_faccessat, Effect::kRead, 0, 1},
    {SYS_faccessat2, Effect::kRead, 0, 1},
    {SYS_readlink, Effect::kRead, kNoArgument, 0},
    {SYS_readlinkat, Effect::kRead, 0, 1},
    {SYS_statfs, Effect::kRead, kNoArgument, 0},
    {SYS_chdir, Effect::kRead, kNoArgument, 0},
    {SYS_getxattr, Effect::kRead, kNoArgument, 0},
    {SYS_lgetxattr, Effect::kRead, kNoArgument, 0},
    {SYS_listxattr, Effect::kRead, kNoArgument, 0},
    {SYS_llistxattr, Effect::kRead, kNoArgument, 0},
    {SYS_setxattr, Effect::kChange, kNoArgument, 0},
    {SYS_lsetxattr, Effect::kChange, kNoArgument, 0},
    {SYS_removexattr, Effect::kChange, kNoArgument, 0},
    {SYS_lremovexattr, Effect::kChange, kNoArgument, 0},
    {SYS_chmod, Effect::kChange, kNoArgument, 0},
    {SYS_fchmodat, Effect::kChange, 0, 1},
    {SYS_chown, Effect::kChange, kNoArgument, 0},
    {SYS_lchown, Effect::kChange, kNoArgument, 0},
    {SYS_fchownat, Effect::kChange, 0, 1},
    {SYS_truncate, Effect::kChange, kNoArgument, 0},
    {SYS_utime, Effect::kChange, kNoArgument, 0},
    {SYS_utimes, Effect::kChange, kNoArgument, 0},
    {SYS_utimensat, Effect::kChange, 0, 1},
    {SYS_mkdir, Effect::kEntry, kNoArgument, 0},
    {SYS_mkdirat, Effect::kEntry, 0, 1},
    {SYS_mknod, Effect::kEntry, kNoArgument, 0},
    {SYS_mknodat, Effect::kEntry, 0, 1},
    {SYS_rmdir, Effect::kEntry, kNoArgument, 0},
    {SYS_unlink, Effect::kEntry, kNoArgument, 0},
    {SYS_unlinkat, Effect::kEntry, 0, 1},
    {SYS_symlink, Effect::kEntry, kNoArgument, 1},
    {SYS_symlinkat, Effect::kEntry, 1, 2},
    {SYS_link, Effect::kEntry, kNoArgument, 1, kNoArgument, 0},
    {SYS_linkat, Effect::kEntry, 2, 3, 0, 1},
    {SYS_rename, Effect::kEntry, kNoArgument, 1, kNoArgument, 0},
    {SYS_renameat, Effect::kEntry, 2, 3, 0, 1},
    {SYS_renameat2, Effect::kEntry, 2, 3, 0, 1},
};

int directory_argument(const Syscall& call, int index) { return index == kNoArgument ? AT_FDCWD : call.integer(index); }

// The kernel knows no /proc/PID for a virtual pid, and no /proc/self/task/TID.
bool translate_proc_path(std::string_view path, Text<256>& real) {
  if (!path.starts_with("/proc/")) return false;
  path.remove_prefix(6);
  int pid = 0;
  const char* end = std::from_chars(path.begin(), path.end(), pid).ptr;
  const ProcessId process = path.starts_with("self/task/") ? local.process : the_world().find_process(pid);
  if (process == kNone) return false;
  path.remove_prefix(pid == 0 ? 4 : end - path.begin());
  if (path.starts_with("/task/")) path.remove_prefix(std::min(path.find('/', 6), path.size()));
  real << "/proc/" << the_world().processes[process].real_pid << path;
  return true;
}

void virtualize_statx(struct statx& info, ObjectId file) {
  struct stat times {};
  times.st_mtim.tv_nsec = -1;
  virtualize_times(times, file);
  if (times.st_mtim.tv_nsec < 0) return;
  info.stx_atime = info.stx_btime = info.stx_ctime =
      info.stx_mtime = {times.st_mtim.tv_sec, static_cast<uint32_t>(times.st_mtim.tv_nsec)};
}

long finish_read(const Syscall& call, ObjectId file) {
  const long result = note_result(call.run(), file);
  if (result < 0) return result;
  if (call.number == SYS_stat || call.number == SYS_lstat) virtualize_times(*call.pointer<struct stat>(1), file);
  if (call.number == SYS_newfstatat) virtualize_times(*call.pointer<struct stat>(2), file);
  if (call.number == SYS_statx) virtualize_statx(*call.pointer<struct statx>(4), file);
  return result;
}

// Opening a FIFO blocks. A reader's wait is put off until its first read, which waits for a writer anyway.
long open_fifo(Syscall& call, int flags_index, ObjectId file) {
  const long flags = call.arg[flags_index];
  Syscall attempt = call;
  attempt.arg[flags_index] |= O_NONBLOCK;
  long fd = 0;
  while ((fd = attempt.run()) == -ENXIO && (flags & O_NONBLOCK) == 0) {
    if (wait_for_io(call, ~uint64_t{0}, file) == Wake::kInterrupted) return kRestart;
  }
  if (fd < 0) return fd;
  sys(SYS_fcntl, fd, F_SETFL, flags);
  wake_pollers(~uint64_t{0});
  return forget_descriptor(fd);
}

long open_path(Syscall& call, const Path& path, int flags_index) {
  const int flags = call.integer(flags_index);
  const bool is_device = path.view().starts_with("/dev/") && !is_in_scratch(path);
  const bool writes = ((flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC)) != 0) && !is_device;
  const ObjectId file = writes ? file_object(path) : step_to_read(call, path);
  if (writes) {
    step_on_file(call, file, Access::kWrite);
    note_file_read(path);
  }
  struct stat before {};
  const bool existed = file == kNone || sys(SYS_stat, path.c_str(), &before) == 0;
  if (S_ISFIFO(before.st_mode)) return open_fifo(call, flags_index, file);
  const long fd = note_result(call.run(), file);
  if (fd < 0) return fd;
  // Opening a lock file again and again is polling, not progress.
  if (!existed || (writes && (flags & O_TRUNC) != 0 && before.st_size > 0)) note_file_changed(path);
  if (writes && the_world().settings.detailed)
    detail(!existed ? "creates it" : (flags & O_TRUNC) != 0 ? "empties it" : "");
  if (auto& world = the_world();
      world.settings.detailed && !is_in_scratch(path) && (writes || path.view().starts_with("/proc/")))
    world.journal.add(world::Note{.kind = world::NoteKind::kUnsteadyInput, .text = world.journal.intern(path)});
  note_opened(static_cast<int>(fd), path, flags);
  return fd;
}

long change_path(const Syscall& call, const PathCall& shape, const Path& path) {
  auto& world = the_world();
  const ObjectId file = file_object(path);
  step_on_file(call, file, Access::kWrite);
  note_file_read(path);
  if (call.number == SYS_rmdir || call.number == SYS_unlinkat)
    world.touch(listing_of(name_of_path(path)), Access::kWrite);
  const Nanos modified = world.objects[file].modified;
  const long result = note_result(call.run(), file);
  if (result == 0) note_file_changed(path);
  if (shape.effect == Effect::kChange && call.number != SYS_truncate && result == 0) {
    const bool sets_times = call.number == SYS_utime || call.number == SYS_utimes || call.number == SYS_utimensat;
    if (!sets_times) world.objects[file].modified = modified;
    if (sets_times && call.arg[shape.path + 1] != 0) world.objects[file].modified = kForever;
  }
  if (shape.source == kNoArgument) return result;

  const Path source(directory_argument(call, shape.source_directory), call.pointer<const char>(shape.source));
  note_file_read(source);
  if (result != 0) return result;
  if (world.settings.detailed) detail(Text<1024>("from ", source.view()));
  world.objects[file].modified = world.objects[file_object(source)].modified;
  if (call.number != SYS_link && call.number != SYS_linkat) note_file_changed(source);
  return result;
}

[[gnu::noinline]] long handle(Syscall call, const PathCall& shape) {
  const char* given = call.pointer<const char>(shape.path);
  const int directory = directory_argument(call, shape.directory);
  if (shape.effect == Effect::kRead && (given == nullptr || given[0] == '\0')) {
    return finish_read(call, directory < 0 ? kNone : step_to_read(call, directory));  // fstat
  }
  const Path path(directory, given);
  Text<256> real;
  if (translate_proc_path(path, real)) call.arg[shape.path] = to_register(real.c_str());
  if (shape.effect == Effect::kOpen) return open_path(call, path, shape.path + 1);
  if (shape.effect != Effect::kRead) return change_path(call, shape, path);
  const ObjectId file = step_to_read(call, path);
  if (call.number == SYS_chdir) {
    forget_working_directory();
    if (is_in_scratch(path)) hold_kernel_state();  // The folder is made anew for each schedule.
  }
  return finish_read(call, file);
}

}  // namespace

Answer on_path_call(Syscall& call) {
  if (call.number == SYS_umask) {  // A process's threads share it.
    auto& world = the_world();
    if (world.my_process().threads > 1) step_on_file(call, world.my_process().events, Access::kWrite);
    return call.run();
  }
  if (call.number == SYS_creat) {
    Syscall open{SYS_open, {call.arg[0], O_CREAT | O_WRONLY | O_TRUNC, call.arg[1]}, call.context};
    return on_path_call(open);
  }
  for (const PathCall& shape : kPathCalls) {
    if (shape.number == call.number) return handle(call, shape);
  }
  return std::nullopt;
}

}  // namespace rankle::runtime
