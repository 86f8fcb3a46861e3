// One-time initialisation, barriers and spin locks.
#include "runtime/entry/threads/once.h"

#include <pthread.h>

#include <cerrno>
#include <cstdint>

#include "runtime/base/real.h"
#include "runtime/core/steps.h"

namespace rankle::runtime {
namespace {

// As in libstdc++, the guard's own memory says that it is held, because that is what a fork copies. ThreadSanitizer
// has the first four bytes.
char& is_held(uint64_t* guard) { return reinterpret_cast<char*>(guard)[4]; }

}  // namespace

bool lock_guard(uint64_t* guard, uint64_t site) {
  auto& world = the_world();
  const ObjectId object = object_at(ObjectKind::kOnce, guard);
  const bool left_behind = is_held(guard) != 0 && world.held(object) == 0 && !world.settings().first_edition();
  if (left_behind) world.acquire(object, world::kExclusive, kNone);
  do {
    step({.kind = OpKind::kLock, .blocked_by = world::kExclusive, .object = object, .site = site},
         "static initialisation");
  } while (world.held(object) != 0);
  if (*reinterpret_cast<volatile char*>(guard) != 0) return false;
  world.acquire(object, world::kExclusive, world.current());
  is_held(guard) = 1;
  return true;
}

void unlock_guard(uint64_t* guard, uint64_t site) {
  const ObjectId object = object_at(ObjectKind::kOnce, guard);
  step({.kind = OpKind::kUnlock, .minor = true, .object = object, .site = site}, "end of static initialisation");
  the_world().force_open(object);
  is_held(guard) = 0;
}

// glibc runs it, since it must cope with exceptions and cancellation. The step lets others in first.
RANKLE_ENTRY int pthread_once(pthread_once_t* once, void (*routine)()) {
  constexpr int kInProgress = 1;
  constexpr int kDone = 2;
  if (!in_control() || (*once & kDone) != 0) return RANKLE_REAL(pthread_once)(once, routine);
  auto& world = the_world();
  const ObjectId object = object_at(ObjectKind::kOnce, once);
  step({.kind = OpKind::kTryLock, .object = object, .site = RANKLE_SITE}, "pthread_once");
  if ((*once & kInProgress) == 0) {
    world.set_owner(object, world.current());
    return RANKLE_REAL(pthread_once)(once, routine);
  }
  const Via via("pthread_once", object);
  return RANKLE_REAL(pthread_once)(once, routine);
}

RANKLE_ENTRY int __cxa_guard_acquire(uint64_t* guard) {
  return *reinterpret_cast<char*>(guard) == 0 && (!in_control() || lock_guard(guard, RANKLE_SITE)) ? 1 : 0;
}

RANKLE_ENTRY void __cxa_guard_release(uint64_t* guard) noexcept {
  if (in_control()) unlock_guard(guard, RANKLE_SITE);
  __atomic_store_n(reinterpret_cast<char*>(guard), 1, __ATOMIC_RELEASE);
}

RANKLE_ENTRY void __cxa_guard_abort(uint64_t* guard) noexcept {
  if (in_control()) unlock_guard(guard, RANKLE_SITE);
}

RANKLE_ENTRY int pthread_barrier_wait(pthread_barrier_t* barrier) noexcept {
  if (!in_control()) return RANKLE_REAL(pthread_barrier_wait)(barrier);
  const ObjectId object = shared_object_at(ObjectKind::kBarrier, barrier);
  step({.kind = OpKind::kWait, .object = object, .site = RANKLE_SITE}, "pthread_barrier_wait");
  the_world().note_progress();
  const Via via("pthread_barrier_wait", object);
  return RANKLE_REAL(pthread_barrier_wait)(barrier);
}

RANKLE_ENTRY int pthread_spin_trylock(pthread_spinlock_t* lock) noexcept {
  if (in_control()) {
    const ObjectId object = shared_object_at(ObjectKind::kMutex, const_cast<int*>(lock));
    step({.kind = OpKind::kTryLock, .object = object, .site = RANKLE_SITE}, "pthread_spin_lock");
  }
  return RANKLE_REAL(pthread_spin_trylock)(lock);
}

RANKLE_ENTRY int pthread_spin_lock(pthread_spinlock_t* lock) noexcept {
  if (!in_control()) return RANKLE_REAL(pthread_spin_lock)(lock);
  const ObjectId object = shared_object_at(ObjectKind::kMutex, const_cast<int*>(lock));
  step({.kind = OpKind::kTryLock, .object = object, .site = RANKLE_SITE}, "pthread_spin_lock");
  while (RANKLE_REAL(pthread_spin_trylock)(lock) != 0) {
    wait({.call = "pthread_spin_lock", .object = object, .site = RANKLE_SITE});
    the_world().touch(object, Access::kWrite);
  }
  the_world().set_owner(object, the_world().current());
  return 0;
}

RANKLE_ENTRY int pthread_spin_unlock(pthread_spinlock_t* lock) noexcept {
  if (!in_control()) return RANKLE_REAL(pthread_spin_unlock)(lock);
  const ObjectId object = shared_object_at(ObjectKind::kMutex, const_cast<int*>(lock));
  step({.kind = OpKind::kUnlock, .minor = true, .object = object, .site = RANKLE_SITE}, "pthread_spin_unlock");
  const int error = RANKLE_REAL(pthread_spin_unlock)(lock);
  the_world().wake_all(object);
  step_after_release("after unlock", RANKLE_SITE);
  return error;
}

}  // namespace rankle::runtime
