// Condition variables.
#include <cerrno>

#include "runtime/base/real.h"
#include "runtime/core/hooks.h"
#include "runtime/core/shared_words.h"
#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/clock.h"
#include "runtime/entry/threads/mutex.h"

namespace rankle::runtime {
namespace {

// pthread_cond_init keeps the attributes in the low bits of __wrefs.
bool is_shared(const pthread_cond_t* condition) { return (condition->__data.__wrefs & 1) != 0; }
clockid_t clock_of(const pthread_cond_t* condition) {
  return (condition->__data.__wrefs & 2) != 0 ? CLOCK_MONOTONIC : CLOCK_REALTIME;
}

ObjectId object_of(const pthread_cond_t* condition) {
  return is_shared(condition) ? shared_object_at(ObjectKind::kCondition, condition)
                              : object_at(ObjectKind::kCondition, condition);
}

int wait_on(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock, const timespec* time, uint64_t site) {
  int error = 0;
  if (python::on_sync_call != nullptr && python::on_sync_call(python::SyncCall::kWait, condition, mutex, error)) {
    return error;
  }
  if (!is_valid(time)) return EINVAL;
  auto& world = the_world();
  const char* call = time == nullptr ? "pthread_cond_wait" : "pthread_cond_timedwait";
  const ObjectId object = object_of(condition);
  step({.kind = OpKind::kWait, .object = object, .site = site}, call);
  if (this_thread().cancelled) pthread_testcancel();
  if ((error = release_mutex_to_wait(mutex)) != 0) return error;
  Wake wake = Wake::kWoken;
  if (world.settings().spurious_wakeups && world.choose(trace::ChoiceKind::kSpuriousWakeup, 2) == 1) {
    detail("wakes spuriously");
  } else {
    wake = wait(
        {.call = call, .object = object, .deadline = deadline_at(clock, time), .site = site, .address = condition});
    if (wake == Wake::kTimeout) detail("timed out");
  }
  error = lock_mutex(mutex, kForever, call, site);
  if (this_thread().cancelled) pthread_testcancel();
  return error != 0 ? error : wake == Wake::kTimeout ? ETIMEDOUT : 0;
}

bool wake_waiters(const pthread_cond_t* condition, ObjectId object, bool all) {
  if (is_shared(condition)) return wake_at_shared_word(object, condition, all ? UINT32_MAX : 1) > 0;
  return all ? the_world().wake_all(object) > 0 : the_world().wake_one(object);
}

int notify(pthread_cond_t* condition, bool all, uint64_t site) {
  int error = 0;
  if (python::on_sync_call != nullptr && python::on_sync_call(python::SyncCall::kSignal, condition, nullptr, error)) {
    return error;
  }
  auto& world = the_world();
  const ObjectId object = object_of(condition);
  step({.kind = OpKind::kNotify, .object = object, .site = site},
       all ? "pthread_cond_broadcast" : "pthread_cond_signal");
  if (wake_waiters(condition, object, all)) {
    world.note_progress();
    step_after_release("after notify", site);
  } else {
    detail("nobody waits");
  }
  return 0;
}

}  // namespace

RANKLE_ENTRY int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  if (!in_control()) return RANKLE_REAL(pthread_cond_wait)(condition, mutex);
  return wait_on(condition, mutex, CLOCK_REALTIME, nullptr, RANKLE_SITE);
}

RANKLE_ENTRY int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex, const timespec* time) {
  if (!in_control()) return RANKLE_REAL(pthread_cond_timedwait)(condition, mutex, time);
  return wait_on(condition, mutex, clock_of(condition), time, RANKLE_SITE);
}

RANKLE_ENTRY int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                                        const timespec* time) {
  if (!in_control()) return RANKLE_REAL(pthread_cond_clockwait)(condition, mutex, clock, time);
  return wait_on(condition, mutex, clock, time, RANKLE_SITE);
}

RANKLE_ENTRY int pthread_cond_signal(pthread_cond_t* condition) noexcept {
  return in_control() ? notify(condition, false, RANKLE_SITE) : RANKLE_REAL(pthread_cond_signal)(condition);
}

RANKLE_ENTRY int pthread_cond_broadcast(pthread_cond_t* condition) noexcept {
  return in_control() ? notify(condition, true, RANKLE_SITE) : RANKLE_REAL(pthread_cond_broadcast)(condition);
}

}  // namespace rankle::runtime
