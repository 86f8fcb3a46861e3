// System calls that take a path.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cerrno>

#include "runtime/core/restore/in_place.h"
#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/channels.h"
#include "runtime/entry/syscalls/files.h"
#include "runtime/entry/syscalls/notifications.h"
#include "runtime/entry/syscalls/proc.h"
#include "runtime/files/caches.h"
#include "runtime/files/copies.h"
#include "runtime/files/route.h"

namespace rankle::runtime {
namespace {

using os::Effect;
using os::kNoArgument;
using os::PathCall;

int directory_argument(const Syscall& call, int index) { return index == kNoArgument ? AT_FDCWD : call.integer(index); }

void virtualize_statx(struct statx& info, ObjectId file) {
  struct stat times {
    .st_dev = makedev(info.stx_dev_major, info.stx_dev_minor), .st_ino = info.stx_ino, .st_nlink = info.stx_nlink,
    .st_mode = info.stx_mode
  };
  times.st_mtim.tv_nsec = -1;
  virtualize(times, file);
  info.stx_dev_major = major(times.st_dev);
  info.stx_dev_minor = minor(times.st_dev);
  info.stx_ino = times.st_ino;
  info.stx_nlink = times.st_nlink;
  if (times.st_mtim.tv_nsec < 0) return;
  info.stx_atime = info.stx_btime = info.stx_ctime =
      info.stx_mtime = {times.st_mtim.tv_sec, static_cast<uint32_t>(times.st_mtim.tv_nsec)};
}

// A link in /proc may lead into the private tree.
long read_link(const Syscall& call, int buffer_index) {
  static char target[4096];
  Syscall whole = call;
  whole.arg[buffer_index] = to_register(target);
  whole.arg[buffer_index + 1] = call.integer(buffer_index + 1) > 0 ? sizeof target : 0;
  const long size = run_privately(whole);
  if (size < 0) return size;
  const std::string_view shown = private_files::as_program_knows({target, static_cast<size_t>(size)});
  return static_cast<long>(shown.copy(call.pointer<char>(buffer_index), call.integer(buffer_index + 1)));
}

long finish_read(const Syscall& call, ObjectId file) {
  const bool reads_link =
      (call.number == SYS_readlink || call.number == SYS_readlinkat) && private_files::table() != nullptr;
  const long result =
      note_result(reads_link ? read_link(call, call.number == SYS_readlink ? 1 : 2) : run_privately(call), file);
  if (result < 0) return result;
  if (call.number == SYS_stat || call.number == SYS_lstat) virtualize(*call.pointer<struct stat>(1), file);
  if (call.number == SYS_newfstatat) virtualize(*call.pointer<struct stat>(2), file);
  if (call.number == SYS_statx) virtualize_statx(*call.pointer<struct statx>(4), file);
  return result;
}

void note_lookup(const Path& path) {
  if (!is_steady(path)) shared().station.lookups.insert(trace::hash_text(path));
}

bool was_looked_at(const Path& path) { return shared().station.lookups.contains(trace::hash_text(path)); }

long give_working_folder(const Syscall& call) {
  if (!is_private(AT_FDCWD)) return call.run();
  const Path path(AT_FDCWD, "");
  if (path.size() >= static_cast<size_t>(call.arg[1])) return -ERANGE;
  return std::copy_n(path.c_str(), path.size() + 1, call.pointer<char>(0)) - call.pointer<char>(0);
}

// Opening a FIFO blocks. A reader's wait is put off until its first read, which waits for a writer anyway.
long open_fifo(const Syscall& call, const Path& path, int flags_index, ObjectId file) {
  const int flags = call.integer(flags_index);
  Syscall attempt = call;
  attempt.arg[flags_index] = O_PATH | (flags & (O_CLOEXEC | O_NOFOLLOW));
  const bool is_named = !path.view().starts_with("/proc/") && !path.view().starts_with("/dev/fd/");
  for (;;) {
    const long fd = run_privately(attempt);
    if (fd < 0) return fd;
    if (is_named && !is_in_scratch(path) && !is_private(static_cast<int>(fd))) {
      the_world().journal().remark(
          Text<1024>("The FIFO ", path.view(), " was there before. Only the program itself can use it."));
    }
    if (!is_named || (flags & O_ACCMODE) != O_WRONLY || io().pipe(identity_of(fd)).has_reader()) {
      wake_pollers(~uint64_t{0});
      return open_pipe(fd, flags);
    }
    sys(SYS_close, fd);
    if ((flags & O_NONBLOCK) != 0) return -ENXIO;
    if (wait_for_io(call, ~uint64_t{0}, file) == Wake::kInterrupted) return kRestart;
  }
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
  const bool existed = file == kNone || private_files::private_sys(SYS_stat, path.c_str(), &before) == 0;
  const bool must_be_new = (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL);
  if (S_ISFIFO(before.st_mode) && !must_be_new && (flags & (O_PATH | O_DIRECTORY)) == 0)
    return open_fifo(call, path, flags_index, file);
  const long fd = note_result(run_privately(call, was_looked_at(path)), file);
  if (!writes) note_lookup(path);
  if (fd < 0) return fd;
  // Opening a lock file again and again is polling, not progress.
  if (!existed || (writes && (flags & O_TRUNC) != 0 && before.st_size > 0)) note_file_changed(path);
  if (writes && the_world().settings().detailed)
    detail(!existed ? "creates it" : (flags & O_TRUNC) != 0 ? "empties it" : "");
  if (auto& world = the_world();
      world.settings().detailed && !is_in_scratch(path) && private_files::stays_real(path) && !is_device)
    world.journal().add(world::Note{.kind = world::NoteKind::kUnsteadyInput, .text = world.journal().intern(path)});
  note_opened(static_cast<int>(fd), path, flags);
  if (!existed) tell_watches(path, IN_CREATE);
  if ((flags & O_PATH) == 0) tell_watches(static_cast<int>(fd), IN_OPEN);
  if (existed && writes && (flags & O_TRUNC) != 0) tell_watches(path, IN_MODIFY);
  if (descriptor(static_cast<int>(fd)).is_users && (flags & (O_DIRECTORY | O_PATH)) == 0)
    private_files::note_users_file_read(path);
  return fd;
}

[[gnu::noinline]] void tell_watches_of_change(const Syscall& call, const PathCall& shape, const Path& path) {
  struct stat info {};
  private_files::private_sys(SYS_lstat, path.c_str(), &info);
  const bool is_folder = S_ISDIR(info.st_mode);
  if (shape.effect == Effect::kRemove) {
    tell_watches_of_removal(path, call.number == SYS_rmdir || (call.number == SYS_unlinkat && call.integer(2) != 0));
  } else if (shape.effect == Effect::kRename) {
    tell_watches_of_rename(
        Path(directory_argument(call, shape.source.folder), call.pointer<const char>(shape.source.path)), path,
        is_folder);
  } else {
    const uint32_t event = shape.effect == Effect::kAlter      ? IN_ATTRIB
                           : shape.effect == Effect::kTruncate ? IN_MODIFY
                                                               : IN_CREATE;
    tell_watches(path, event | (is_folder ? IN_ISDIR : 0));
  }
}

long change_path(const Syscall& call, const PathCall& shape, const Path& path) {
  auto& world = the_world();
  const ObjectId file = file_object(path);
  step_on_file(call, file, Access::kWrite);
  note_file_read(path);
  if (call.number == SYS_rmdir || call.number == SYS_unlinkat)
    world.touch(listing_of(name_of_path(path)), Access::kWrite);
  if (shape.effect == Effect::kRemove || shape.effect == Effect::kRename) let_folder_go(path.c_str());
  const Nanos modified = world.file(file).modified;
  const long result = note_result(run_privately(call, was_looked_at(path)), file);
  if (result == -EEXIST && (call.number == SYS_mkdir || call.number == SYS_mkdirat))
    private_files::note_wanted_folder(path);
  if (result == 0) note_file_changed(path);
  if (result == 0 && has_watches()) tell_watches_of_change(call, shape, path);
  if (shape.effect == Effect::kAlter && result == 0) {
    const bool sets_times = call.number == SYS_utime || call.number == SYS_utimes || call.number == SYS_utimensat;
    if (!sets_times) world.file(file).modified = modified;
    if (sets_times && call.arg[shape.target.path + 1] != 0) world.file(file).modified = kForever;
  }
  if (shape.source.path == kNoArgument) return result;

  const Path source(directory_argument(call, shape.source.folder), call.pointer<const char>(shape.source.path));
  note_file_read(source);
  if (result != 0) return result;
  if (world.settings().detailed) detail(Text<1024>("from ", source.view()));
  world.file(file).modified = world.file(file_object(source)).modified;
  if (call.number != SYS_link && call.number != SYS_linkat) note_file_changed(source);
  if (call.number == SYS_renameat2 && (call.arg[4] & RENAME_EXCHANGE) != 0)
    world.file(file_object(source)).modified = modified;
  return result;
}

// Linux knows no path for a file that has been removed, even if a snapshot has since brought it back.
long set_times_by_descriptor(const Syscall& call, int fd) {
  auto& world = the_world();
  const ObjectId file = object_of_file(fd);
  step_on_file(call, file, Access::kWrite);
  const long result = note_result(run_privately(call), file);
  if (result != 0) return result;
  note_content_changed(file);
  world.note_progress();
  if (call.arg[2] != 0) world.file(file).modified = kForever;
  return 0;
}

[[gnu::noinline]] long handle(Syscall call, const PathCall& shape) {
  const char* given = call.pointer<const char>(shape.target.path);
  const int directory = directory_argument(call, shape.target.folder);
  if (shape.effect == Effect::kLook && (given == nullptr || given[0] == '\0')) {
    return finish_read(call, directory < 0 ? kNone : step_to_read(call, directory));  // fstat
  }
  const Path path(directory, given);
  const bool is_on_file = given == nullptr && descriptor(directory).kind == DescriptorKind::kFile;
  if (call.number == SYS_utimensat && is_on_file && path.view().ends_with(" (deleted)"))
    return set_times_by_descriptor(call, directory);
  Text<256> real;
  if (translate_proc_path(path, real)) call.arg[shape.target.path] = to_register(real.c_str());
  if (shape.effect == Effect::kOpen) {
    if (shows_this_process(path)) stop_restoring();
    const long fd = open_path(call, path, shape.target.path + 1);
    if (fd >= 0) disguise_stat(static_cast<int>(fd), path);
    return fd;
  }
  if (shape.effect != Effect::kLook) return change_path(call, shape, path);
  const ObjectId file = step_to_read(call, path);
  note_lookup(path);
  const long result = finish_read(call, file);
  if (call.number == SYS_chdir) {
    forget_working_directory();
    if (is_in_scratch(path) || is_private(AT_FDCWD)) hold_kernel_state();  // The folder is made anew for each schedule.
  }
  return result;
}

}  // namespace

Answer on_path_call(Syscall call) {
  os::spell_out_creat(call.number, call.arg);
  if (call.number == SYS_umask) {  // A process's threads share it.
    auto& world = the_world();
    if (world.my_process().threads > 1) step_on_file(call, world.my_process().events, Access::kWrite);
    return call.run();
  }
  if (call.number == SYS_getcwd) return give_working_folder(call);
  const PathCall* shape = os::find_path_call(call.number);
  if (shape == nullptr) return std::nullopt;
  if (shape->target.folder == 0) descriptor(call.integer(0));  // It may have to follow its file to a private copy.
  return shape->by_path != 0 ? run_privately(call) : handle(call, *shape);
}

}  // namespace rankle::runtime
