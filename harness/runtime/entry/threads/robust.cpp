// The state stays in the mutex, in glibc's form, so its pthread_mutex_consistent works. The links of the kernel's list
// of robust mutexes, which is not used, say which actor holds it.
#include "runtime/entry/threads/robust.h"

#include <cerrno>
#include <climits>

#include "runtime/core/steps.h"

namespace rankle::runtime {
namespace {

// Values of __owner, from glibc's pthreadP.h.
constexpr int kInconsistent = INT_MAX;
constexpr int kNotRecoverable = INT_MAX - 1;

int type_of(const pthread_mutex_t* mutex) { return mutex->__data.__kind & 3; }

// kNone if the mutex is open or abandoned.
ActorId holder_of(const pthread_mutex_t* mutex) {
  const auto& actors = the_world().actors();
  const auto id = reinterpret_cast<uintptr_t>(mutex->__data.__list.__prev);
  const auto tenure = reinterpret_cast<uintptr_t>(mutex->__data.__list.__next);
  const bool holds = id < actors.size() && actors[id].tid == mutex->__data.__lock && actors[id].tenure == tenure;
  return holds ? id : kNone;
}

int take(pthread_mutex_t* mutex) {
  auto& world = the_world();
  const bool abandoned = mutex->__data.__lock != 0;
  mutex->__data.__lock = world.me().tid;
  mutex->__data.__owner = abandoned ? kInconsistent : world.me().tid;
  mutex->__data.__count = 1;
  mutex->__data.__list.__prev = reinterpret_cast<__pthread_list_t*>(uintptr_t{world.current()});
  mutex->__data.__list.__next = reinterpret_cast<__pthread_list_t*>(uintptr_t{world.me().tenure});
  ++world.me().robust_locks;
  if (abandoned) detail("its holder has died");
  return abandoned ? EOWNERDEAD : 0;
}

}  // namespace

int lock_robust(pthread_mutex_t* mutex, bool may_wait, Nanos deadline, const char* call, uint64_t site) {
  auto& world = the_world();
  if (holder_of(mutex) == world.current()) {
    if (type_of(mutex) == PTHREAD_MUTEX_RECURSIVE) return ++mutex->__data.__count, 0;
    if (type_of(mutex) == PTHREAD_MUTEX_ERRORCHECK) return EDEADLK;
  }
  const ObjectId object = shared_object_at(ObjectKind::kMutex, mutex);
  if (world.has_company()) end_startup();
  step({.kind = OpKind::kTryLock, .object = object, .site = site}, call);
  const auto describe = [&](WaitReport& report) {
    report.what << "a robust mutex";
    if (const ActorId holder = holder_of(mutex); holder != kNone) report.blockers.push_back(holder);
  };
  for (Wake wake = Wake::kWoken;;) {
    world.touch(object, Access::kWrite);
    if (mutex->__data.__lock != 0) world.touch(world.robust_queue(), Access::kRead);
    if (mutex->__data.__owner == kNotRecoverable) return ENOTRECOVERABLE;
    if (holder_of(mutex) == kNone) return take(mutex);
    if (!may_wait || wake == Wake::kTimeout) return may_wait ? ETIMEDOUT : EBUSY;
    wake =
        wait({.call = call, .object = world.robust_queue(), .deadline = deadline, .site = site, .describe = describe});
  }
}

int release_robust(pthread_mutex_t* mutex) {
  auto& world = the_world();
  world.touch(shared_object_at(ObjectKind::kMutex, mutex), Access::kWrite);
  if (holder_of(mutex) != world.current()) return EPERM;
  if (--mutex->__data.__count > 0) return mutex->__data.__owner == kInconsistent ? ENOTRECOVERABLE : 0;
  mutex->__data.__owner = mutex->__data.__owner == kInconsistent ? kNotRecoverable : 0;
  mutex->__data.__lock = 0;
  mutex->__data.__list = {};
  --world.me().robust_locks;
  world.wake_all(world.robust_queue());
  return 0;
}

}  // namespace rankle::runtime
