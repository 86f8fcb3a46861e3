// Mutexes. Whether one is locked is also kept in its own memory, as glibc keeps it, because that memory is what a fork
// copies and what a constructor resets.
#include "runtime/entry/threads/mutex.h"

#include <cerrno>

#include "runtime/base/real.h"
#include "runtime/core/hooks.h"
#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/clock.h"
#include "runtime/entry/threads/robust.h"

namespace rankle::runtime {
namespace {

using world::kExclusive;

// Bits of __kind, from glibc's pthreadP.h.
constexpr int kTypeMask = 3;
constexpr int kProcessShared = 128;

int type_of(const pthread_mutex_t* mutex) { return mutex->__data.__kind & kTypeMask; }

// glibc runs these itself, and their waits are caught as futexes.
bool is_shared(const pthread_mutex_t* mutex) { return (mutex->__data.__kind & kProcessShared) != 0; }

bool is_mine(const pthread_mutex_t* mutex) {
  return mutex->__data.__lock != 0 && mutex->__data.__owner == the_world().me().tid;
}

ObjectId object_of(pthread_mutex_t* mutex) {
  auto& world = the_world();
  const ObjectId object = object_at(ObjectKind::kMutex, mutex);
  if ((mutex->__data.__lock != 0) == (world.held(object) != 0)) return object;
  if (mutex->__data.__lock == 0) {
    world.force_open(object);
  } else {
    world.acquire(object, kExclusive, kNone);  // Its holder was left behind by a fork.
  }
  return object;
}

void take(pthread_mutex_t* mutex, ObjectId object) {
  auto& world = the_world();
  world.acquire(object, kExclusive, world.current());
  mutex->__data.__lock = 1;
  mutex->__data.__owner = world.me().tid;
  mutex->__data.__count = 1;
}

ObjectId step_on_shared(pthread_mutex_t* mutex, OpKind kind, const char* call, uint64_t site) {
  const ObjectId object = shared_object_at(ObjectKind::kMutex, mutex);
  if (the_world().has_company()) end_startup();
  step({.kind = kind, .object = object, .site = site}, call);
  return object;
}

[[gnu::noinline]] int lock_shared(pthread_mutex_t* mutex, Nanos deadline, const char* call, uint64_t site) {
  const ObjectId object = step_on_shared(mutex, OpKind::kTryLock, call, site);
  const Via via(call, object);
  const timespec until = time_on(CLOCK_REALTIME, deadline == kForever ? 0 : deadline);
  const int error = deadline == kForever ? RANKLE_REAL(pthread_mutex_lock)(mutex)
                                         : RANKLE_REAL(pthread_mutex_timedlock)(mutex, &until);
  the_world().touch(object, Access::kWrite);
  if (error == 0) the_world().set_owner(object, the_world().current());
  return error;
}

bool interpreter_handles(python::SyncCall call, pthread_mutex_t* mutex, int& answer) {
  return python::on_sync_call != nullptr && python::on_sync_call(call, mutex, nullptr, answer);
}

int release_mutex(pthread_mutex_t* mutex) {
  if (is_robust(mutex)) return release_robust(mutex);
  if (is_shared(mutex)) {
    const Via via("pthread_mutex_unlock", kNone);
    return RANKLE_REAL(pthread_mutex_unlock)(mutex);
  }
  const int type = type_of(mutex);
  if ((type == PTHREAD_MUTEX_RECURSIVE || type == PTHREAD_MUTEX_ERRORCHECK) && !is_mine(mutex)) return EPERM;
  if (type == PTHREAD_MUTEX_RECURSIVE && --mutex->__data.__count > 0) return 0;
  the_world().force_open(object_of(mutex));
  mutex->__data.__lock = 0;
  mutex->__data.__owner = 0;
  mutex->__data.__count = 0;
  return 0;
}

}  // namespace

int lock_mutex(pthread_mutex_t* mutex, Nanos deadline, const char* call, uint64_t site) {
  if (is_robust(mutex)) return lock_robust(mutex, true, deadline, call, site);
  if (is_shared(mutex)) return lock_shared(mutex, deadline, call, site);
  if (type_of(mutex) != PTHREAD_MUTEX_NORMAL && is_mine(mutex)) {
    if (type_of(mutex) == PTHREAD_MUTEX_ERRORCHECK) return EDEADLK;
    if (type_of(mutex) == PTHREAD_MUTEX_RECURSIVE) return ++mutex->__data.__count, 0;
  }
  const ObjectId object = object_of(mutex);
  const Op op{.kind = OpKind::kLock, .blocked_by = kExclusive, .object = object, .site = site};
  do {
    if (step_until(op, call, deadline) && the_world().held(object) != 0) return ETIMEDOUT;
  } while (the_world().held(object) != 0);
  take(mutex, object);
  return 0;
}

int release_mutex_to_wait(pthread_mutex_t* mutex) {
  auto& world = the_world();
  if (!is_shared(mutex) || world.settings().first_edition()) return release_mutex(mutex);
  world.touch(shared_object_at(ObjectKind::kMutex, mutex), Access::kWrite);
  hide_steps(true);  // glibc may wake a waiter, through a futex.
  const int error = release_mutex(mutex);
  hide_steps(false);
  return error;
}

RANKLE_ENTRY int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  if (!in_control()) return RANKLE_REAL(pthread_mutex_lock)(mutex);
  if (int answer = 0; interpreter_handles(python::SyncCall::kLock, mutex, answer)) return answer;
  return lock_mutex(mutex, kForever, "pthread_mutex_lock", RANKLE_SITE);
}

RANKLE_ENTRY int pthread_mutex_clocklock(pthread_mutex_t* mutex, clockid_t clock, const timespec* time) noexcept {
  if (!in_control()) return RANKLE_REAL(pthread_mutex_clocklock)(mutex, clock, time);
  return lock_mutex(mutex, deadline_at(clock, time), "pthread_mutex_timedlock", RANKLE_SITE);
}

RANKLE_ENTRY int pthread_mutex_timedlock(pthread_mutex_t* mutex, const timespec* time) noexcept {
  return pthread_mutex_clocklock(mutex, CLOCK_REALTIME, time);
}

RANKLE_ENTRY int pthread_mutex_trylock(pthread_mutex_t* mutex) noexcept {
  if (!in_control()) return RANKLE_REAL(pthread_mutex_trylock)(mutex);
  if (is_robust(mutex)) return lock_robust(mutex, false, kForever, "pthread_mutex_trylock", RANKLE_SITE);
  if (is_shared(mutex)) {
    step_on_shared(mutex, OpKind::kTryLock, "pthread_mutex_trylock", RANKLE_SITE);
    return RANKLE_REAL(pthread_mutex_trylock)(mutex);
  }
  if (type_of(mutex) == PTHREAD_MUTEX_RECURSIVE && is_mine(mutex)) return ++mutex->__data.__count, 0;
  const ObjectId object = object_of(mutex);
  step({.kind = OpKind::kTryLock, .object = object, .site = RANKLE_SITE}, "pthread_mutex_trylock");
  if (the_world().held(object) == 0) return take(mutex, object), 0;
  detail("busy");
  return EBUSY;
}

RANKLE_ENTRY int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept {
  if (!in_control()) return RANKLE_REAL(pthread_mutex_unlock)(mutex);
  if (int answer = 0; interpreter_handles(python::SyncCall::kUnlock, mutex, answer)) return answer;
  constexpr const char* kCall = "pthread_mutex_unlock";
  if (is_shared(mutex) || is_robust(mutex)) {
    step_on_shared(mutex, OpKind::kUnlock, kCall, RANKLE_SITE);
  } else if (mutex->__data.__count > 1) {
    return release_mutex(mutex);
  } else {
    step({.kind = OpKind::kUnlock, .minor = true, .object = object_of(mutex), .site = RANKLE_SITE}, kCall);
  }
  const int error = release_mutex(mutex);
  step_after_release("after unlock", RANKLE_SITE);
  return error;
}

}  // namespace rankle::runtime
