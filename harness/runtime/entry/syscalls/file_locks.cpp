// flock() and fcntl()'s record locks.
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>

#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/channels.h"
#include "runtime/entry/syscalls/files.h"

namespace rankle::runtime {
namespace {

// Returns 0, or minus errno.
long read_range(int fd, const struct flock& given, os::FileLock& lock) {
  struct stat status {};
  if (given.l_whence == SEEK_END) sys(SYS_fstat, fd, &status);
  if (given.l_whence != SEEK_SET && given.l_whence != SEEK_CUR && given.l_whence != SEEK_END) return -EINVAL;
  if (given.l_type != F_RDLCK && given.l_type != F_WRLCK && given.l_type != F_UNLCK) return -EINVAL;
  const int64_t origin = given.l_whence == SEEK_CUR ? sys(SYS_lseek, fd, 0, SEEK_CUR) : status.st_size;
  int64_t start = 0;
  if (__builtin_add_overflow(origin, given.l_start, &start)) return -EOVERFLOW;
  if (start < 0) return -EINVAL;
  if (given.l_len > 0 && given.l_len - 1 > os::FileLock::kToEnd - start) return -EOVERFLOW;
  lock.type = given.l_type;
  lock.first = start + std::min<int64_t>(given.l_len, 0);
  lock.last = given.l_len == 0 ? os::FileLock::kToEnd : start - 1 + std::max<int64_t>(given.l_len, 0);
  return lock.first < 0 ? -EINVAL : 0;
}

// Returns 0, or minus errno.
long read_lock(const Syscall& call, os::FileLock& lock) {
  const int fd = call.integer(0), command = call.integer(1);
  const os::Description* open = description(fd);
  if (descriptor(fd).kind != DescriptorKind::kFile) return -EBADF;
  const long flags = sys(SYS_fcntl, fd, F_GETFL);
  if ((flags & O_PATH) != 0) return -EBADF;
  lock = {.file = open->file, .description = open, .is_flock = call.number == SYS_flock};
  if (lock.is_flock) {
    const int wish = command & ~LOCK_NB;
    lock.type = wish == LOCK_SH ? F_RDLCK : wish == LOCK_EX ? F_WRLCK : F_UNLCK;
    return lock.type == F_UNLCK && wish != LOCK_UN ? -EINVAL : 0;
  }
  const struct flock& given = *call.pointer<struct flock>(2);
  if (command < F_OFD_GETLK) lock.description = nullptr, lock.process = local.process;
  if (const long error = read_range(fd, given, lock)) return error;
  const bool sets = command != F_GETLK && command != F_OFD_GETLK;
  if (sets && lock.type != F_UNLCK && (flags & O_ACCMODE) == (lock.type == F_RDLCK ? O_WRONLY : O_RDONLY))
    return -EBADF;
  return lock.description != nullptr && given.l_pid != 0 ? -EINVAL : 0;
}

long test_lock(const Syscall& call) {
  step_to_read(call, call.integer(0));
  os::FileLock wanted{};
  if (const long error = read_lock(call, wanted)) return error;
  if (wanted.type == F_UNLCK) return -EINVAL;
  struct flock& shown = *call.pointer<struct flock>(2);
  const os::FileLock* lock = io().locks().obstacle(wanted);
  if (lock == nullptr) return shown.l_type = F_UNLCK, 0;
  shown = {.l_type = static_cast<short>(lock->type),
           .l_whence = SEEK_SET,
           .l_start = lock->first,
           .l_len = lock->last == os::FileLock::kToEnd ? 0 : lock->last - lock->first + 1,
           .l_pid = lock->process == kNone ? -1 : the_world().processes()[lock->process].pid};
  return 0;
}

long change_lock(const Syscall& call, bool waits) {
  auto& world = the_world();
  const int fd = call.integer(0);
  const ObjectId file = object_of_file(fd);
  step_on_file(call, file, Access::kWrite);
  world.file(file).locked = true;
  if (descriptor(fd).is_folder) {  // It may also be open as its private mirror, which has another identity.
    make_private(fd, 0);
    description(fd)->file = identity_of(fd);
  }

  os::FileLock wanted{};
  long result = 0;
  while ((result = read_lock(call, wanted)) == 0 && (result = io().locks().change(wanted)) == -EAGAIN && waits) {
    if ((result = io().locks().start_waiting(wanted)) != 0) break;
    const Wake wake = wait_for_io(call, interest_in(descriptor(fd)), file);
    io().locks().stop_waiting(local.process);
    if (wake == Wake::kInterrupted) return kRestart;
  }
  if (result == 0) {
    const bool unlocks = wanted.type == F_UNLCK;
    world.set_owner(file, unlocks ? kNone : world.current());
    detail(unlocks ? "unlocks" : "locks");
    // Any change can let others in: a downgrade, or the unlock that flock does before an upgrade.
    wake_pollers(unlocks ? ~uint64_t{0} : interest_in(descriptor(fd)));
  }
  result = note_result(result, file);
  if (result == 0 && wanted.type == F_UNLCK) offer_slow_unlock();
  return result;
}

}  // namespace

Answer on_file_lock_call(const Syscall& call) {
  const int command = call.integer(1);
  const bool is_flock = call.number == SYS_flock;
  const bool tests = !is_flock && (command == F_GETLK || command == F_OFD_GETLK);
  const bool waits = is_flock ? (command & LOCK_NB) == 0 : command == F_SETLKW || command == F_OFD_SETLKW;
  if (!is_flock && !tests && !waits && command != F_SETLK && command != F_OFD_SETLK) return std::nullopt;
  // A lock on a pipe, a device or the program's output guards nothing here.
  if (descriptor(call.integer(0)).kind != DescriptorKind::kFile) {
    if (tests) call.pointer<struct flock>(2)->l_type = F_UNLCK;
    the_world().journal().remark(
        "The program locked something that is not a file. rankle granted that lock to everybody.");
    return 0;
  }
  return tests ? test_lock(call) : change_lock(call, waits);
}

}  // namespace rankle::runtime
