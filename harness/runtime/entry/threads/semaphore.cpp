// Semaphores. The count stays in the semaphore's memory, which processes may share; waiters queue in the world.
#include <pthread.h>
#include <semaphore.h>

#include <cerrno>

#include "runtime/base/real.h"
#include "runtime/core/signals.h"
#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/clock.h"

namespace rankle::runtime {
namespace {

// glibc's struct new_sem: a 64-bit word with the count, and then the futex flag, which is 0 for a private one.
bool is_shared(const sem_t* semaphore) { return reinterpret_cast<const int*>(semaphore)[2] != 0; }

ObjectId step_on(sem_t* semaphore, OpKind kind, const char* call, uint64_t site) {
  const bool shared = is_shared(semaphore);
  const ObjectId object =
      shared ? shared_object_at(ObjectKind::kSemaphore, semaphore) : object_at(ObjectKind::kSemaphore, semaphore);
  if (shared && the_world().has_company()) end_startup();
  step({.kind = kind, .object = object, .site = site}, call);
  return object;
}

bool try_to_take(sem_t* semaphore, ObjectId object) {
  if (RANKLE_REAL(sem_trywait)(semaphore) != 0) return false;
  the_world().set_owner(object, the_world().current());
  return true;
}

int take(sem_t* semaphore, clockid_t clock, const timespec* time, uint64_t site) {
  const char* call = time == nullptr ? "sem_wait" : "sem_timedwait";
  const ObjectId object = step_on(semaphore, OpKind::kTryLock, call, site);
  const Nanos deadline = deadline_at(clock, time);
  for (Wake wake = Wake::kWoken; !try_to_take(semaphore, object);) {
    if (wake == Wake::kTimeout || !is_valid(time)) return errno = is_valid(time) ? ETIMEDOUT : EINVAL, -1;
    if (this_thread().cancelled) pthread_testcancel();
    wake = wait({.call = call, .object = object, .deadline = deadline, .interruptible = true, .site = site});
    the_world().touch(object, Access::kWrite);
    if (wake == Wake::kInterrupted && (!handle_signals() || time != nullptr)) return errno = EINTR, -1;
  }
  return 0;
}

}  // namespace

RANKLE_ENTRY int sem_wait(sem_t* semaphore) {
  return in_control() ? take(semaphore, CLOCK_REALTIME, nullptr, RANKLE_SITE) : RANKLE_REAL(sem_wait)(semaphore);
}

RANKLE_ENTRY int sem_clockwait(sem_t* semaphore, clockid_t clock, const timespec* time) {
  return in_control() ? take(semaphore, clock, time, RANKLE_SITE) : RANKLE_REAL(sem_clockwait)(semaphore, clock, time);
}

RANKLE_ENTRY int sem_timedwait(sem_t* semaphore, const timespec* time) {
  return sem_clockwait(semaphore, CLOCK_REALTIME, time);
}

RANKLE_ENTRY int sem_trywait(sem_t* semaphore) noexcept {
  if (!in_control()) return RANKLE_REAL(sem_trywait)(semaphore);
  return try_to_take(semaphore, step_on(semaphore, OpKind::kTryLock, "sem_trywait", RANKLE_SITE)) ? 0 : -1;
}

RANKLE_ENTRY int sem_post(sem_t* semaphore) noexcept {
  if (!in_control()) return RANKLE_REAL(sem_post)(semaphore);
  auto& world = the_world();
  const ObjectId object = step_on(semaphore, OpKind::kNotify, "sem_post", RANKLE_SITE);
  const bool shared = is_shared(semaphore);
  if (RANKLE_REAL(sem_post)(semaphore) != 0) return -1;
  // Used as a lock, it is given back by who took it, and that is no progress: a polling loop may do it.
  const bool as_lock = world.objects()[object].owner == world.current();
  world.set_owner(object, kNone);
  if ((shared ? world.wake_all(object) > 0 : world.wake_one(object)) && !as_lock) world.note_progress();
  step_after_release("after sem_post", RANKLE_SITE);
  return 0;
}

}  // namespace rankle::runtime
