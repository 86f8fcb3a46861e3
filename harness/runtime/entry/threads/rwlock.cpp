// Read-write locks. A reader never waits for a waiting writer, which is glibc's default. The kind that prefers writers,
// and locks that processes share, are left to glibc.
#include <pthread.h>

#include <cerrno>

#include "runtime/base/real.h"
#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/clock.h"

namespace rankle::runtime {
namespace {

using world::kExclusive;
using world::kShared;

// Whether glibc must run this call. Its waits are then caught as futexes.
bool left_to_glibc(pthread_rwlock_t* lock, const char* call, uint64_t site) {
  if (!in_control()) return true;
  if (lock->__data.__shared == 0 && lock->__data.__flags != PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP) return false;
  step({.kind = OpKind::kTryLock, .object = shared_object_at(ObjectKind::kRwLock, lock), .site = site}, call);
  return true;
}

// After a wait, glibc takes the lock in a later step than the call's own.
int after_glibc(pthread_rwlock_t* lock, int result) {
  if (in_control()) the_world().touch(shared_object_at(ObjectKind::kRwLock, lock), Access::kWrite);
  return result;
}

// As for a mutex, the lock's own memory says whether it is held: __readers counts holders, and __writers is the mode.
ObjectId object_of(pthread_rwlock_t* lock) {
  auto& world = the_world();
  const ObjectId object = object_at(ObjectKind::kRwLock, lock);
  if (lock->__data.__readers == 0 && world.held(object) != 0) world.force_open(object);
  while (world.objects()[object].count < lock->__data.__readers) world.acquire(object, lock->__data.__writers, kNone);
  return object;
}

int take(pthread_rwlock_t* lock, uint8_t mode, bool may_wait, Nanos deadline, const char* call, uint64_t site) {
  auto& world = the_world();
  const ObjectId object = object_of(lock);
  if (may_wait && world.held(object) == kExclusive && world.objects()[object].owner == world.current()) return EDEADLK;
  const uint8_t conflicts = mode == kShared ? kExclusive : kExclusive | kShared;
  const Op op{.kind = may_wait ? OpKind::kLock : OpKind::kTryLock,
              .access = mode == kShared ? Access::kRead : Access::kWrite,
              .blocked_by = may_wait ? conflicts : uint8_t{0},
              .object = object,
              .site = site};
  for (;;) {
    const bool timed_out = step_until(op, call, deadline);
    if ((world.held(object) & conflicts) == 0) break;
    if (timed_out || !may_wait) return may_wait ? ETIMEDOUT : EBUSY;
  }
  world.acquire(object, mode, world.current());
  ++lock->__data.__readers;
  lock->__data.__writers = mode;
  return 0;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): `arguments` brings its own.
#define RANKLE_RWLOCK(name, mode, may_wait, deadline, parameters, arguments)                            \
  RANKLE_ENTRY int name parameters noexcept {                                                           \
    if (left_to_glibc(lock, #name, RANKLE_SITE)) return after_glibc(lock, RANKLE_REAL(name) arguments); \
    return take(lock, mode, may_wait, deadline, #name, RANKLE_SITE);                                    \
  }
// NOLINTEND(bugprone-macro-parentheses)
#define RANKLE_RWLOCK_FAMILY(suffix, mode)                                                            \
  RANKLE_RWLOCK(pthread_rwlock_##suffix, mode, true, kForever, (pthread_rwlock_t * lock), (lock))     \
  RANKLE_RWLOCK(pthread_rwlock_try##suffix, mode, false, kForever, (pthread_rwlock_t * lock), (lock)) \
  RANKLE_RWLOCK(pthread_rwlock_timed##suffix, mode, true, deadline_at(CLOCK_REALTIME, time),          \
                (pthread_rwlock_t * lock, const timespec* time), (lock, time))                        \
  RANKLE_RWLOCK(pthread_rwlock_clock##suffix, mode, true, deadline_at(clock, time),                   \
                (pthread_rwlock_t * lock, clockid_t clock, const timespec* time), (lock, clock, time))

RANKLE_RWLOCK_FAMILY(rdlock, kShared)
RANKLE_RWLOCK_FAMILY(wrlock, kExclusive)

RANKLE_ENTRY int pthread_rwlock_unlock(pthread_rwlock_t* lock) noexcept {
  constexpr const char* kCall = "pthread_rwlock_unlock";
  if (left_to_glibc(lock, kCall, RANKLE_SITE)) return RANKLE_REAL(pthread_rwlock_unlock)(lock);
  const ObjectId object = object_of(lock);
  if (lock->__data.__readers == 0) return EPERM;
  const Access access = the_world().held(object) == kShared ? Access::kRead : Access::kWrite;
  step({.kind = OpKind::kUnlock, .access = access, .minor = true, .object = object, .site = RANKLE_SITE}, kCall);
  the_world().release(object);
  if (--lock->__data.__readers == 0) lock->__data.__writers = 0;
  step_after_release("after unlock", RANKLE_SITE);
  return 0;
}

}  // namespace rankle::runtime
