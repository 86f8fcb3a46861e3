// flock and fcntl locks. The kernel keeps them, so they die with their holder as real ones do; only waiting is ours.
#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>

#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/descriptors.h"
#include "runtime/entry/syscalls/files.h"

namespace rankle::runtime {
namespace {

// Larger files are data sets, on which readers take shared locks. Those cannot disturb another schedule.
constexpr uint64_t kLargestCopyToLock = 64 << 20;

// `attempt` is the form of the call that does not block.
long change_lock(const Syscall& call, const Syscall& attempt, bool unlocks, bool waits) {
  auto& world = the_world();
  Descriptor& entry = descriptor(call.integer(0));
  if (entry.kind != DescriptorKind::kFile) return attempt.run();
  if (entry.object == kNone) entry.object = world.object(ObjectKind::kFile, kNone, entry.path);
  const ObjectId file = entry.object;
  step_on_file(call, file, Access::kWrite);
  make_private(call.integer(0), kLargestCopyToLock);
  keep_state_in(call.integer(0));
  world.file(file).locked = true;

  long result = 0;
  while (((result = attempt.run()) == -EAGAIN || result == -EACCES) && waits) {
    if (wait_for_io(call, interest_in(descriptor(call.integer(0))), file) == Wake::kInterrupted) return kRestart;
  }
  if (result == 0) {
    world.set_owner(file, unlocks ? kNone : world.current());
    detail(unlocks ? "unlocks" : "locks");
    // Any change can let others in: a downgrade, or the unlock that flock does before an upgrade.
    wake_pollers(unlocks ? ~uint64_t{0} : interest_in(descriptor(call.integer(0))));
  }
  return note_result(result, file);
}

}  // namespace

Answer on_file_lock_call(Syscall& call) {
  if (call.number != SYS_flock && call.number != SYS_fcntl) return std::nullopt;
  Syscall attempt = call;
  const int command = call.integer(1);
  if (call.number == SYS_flock) {
    attempt.arg[1] |= LOCK_NB;
    return change_lock(call, attempt, (command & LOCK_UN) != 0, (command & LOCK_NB) == 0);
  }
  auto* lock = call.pointer<struct flock>(2);
  if (command == F_GETLK || command == F_OFD_GETLK) {
    step_to_read(call, call.integer(0));
    const long result = call.run();
    if (result != 0 || lock->l_type == F_UNLCK) return result;
    for (const world::Process& process : the_world().processes()) {
      if (process.real_pid == lock->l_pid) lock->l_pid = process.pid;
    }
    return result;
  }
  const bool waits = command == F_SETLKW || command == F_OFD_SETLKW;
  if (!waits && command != F_SETLK && command != F_OFD_SETLK) return std::nullopt;
  if (waits) attempt.arg[1] = command == F_SETLKW ? F_SETLK : F_OFD_SETLK;
  return change_lock(call, attempt, lock->l_type == F_UNLCK, waits);
}

}  // namespace rankle::runtime
