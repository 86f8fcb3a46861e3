// C11 threads. glibc's versions call its pthread functions directly, past ours.
#include <pthread.h>
#include <threads.h>

#include <cerrno>
#include <cstdint>

#include "runtime/base/real.h"

namespace {

int to_result(int error) {
  return error == 0 ? thrd_success : error == EBUSY ? thrd_busy : error == ETIMEDOUT ? thrd_timedout : thrd_error;
}
pthread_mutex_t* native(mtx_t* mutex) { return reinterpret_cast<pthread_mutex_t*>(mutex); }
pthread_cond_t* native(cnd_t* condition) { return reinterpret_cast<pthread_cond_t*>(condition); }

}  // namespace

RANKLE_ENTRY int mtx_lock(mtx_t* mutex) { return to_result(pthread_mutex_lock(native(mutex))); }
RANKLE_ENTRY int mtx_trylock(mtx_t* mutex) { return to_result(pthread_mutex_trylock(native(mutex))); }
RANKLE_ENTRY int mtx_unlock(mtx_t* mutex) { return to_result(pthread_mutex_unlock(native(mutex))); }
RANKLE_ENTRY int mtx_timedlock(mtx_t* mutex, const timespec* time) {
  return to_result(pthread_mutex_timedlock(native(mutex), time));
}
RANKLE_ENTRY int cnd_signal(cnd_t* condition) { return to_result(pthread_cond_signal(native(condition))); }
RANKLE_ENTRY int cnd_broadcast(cnd_t* condition) { return to_result(pthread_cond_broadcast(native(condition))); }
RANKLE_ENTRY int cnd_wait(cnd_t* condition, mtx_t* mutex) {
  return to_result(pthread_cond_wait(native(condition), native(mutex)));
}
RANKLE_ENTRY int cnd_timedwait(cnd_t* condition, mtx_t* mutex, const timespec* time) {
  return to_result(pthread_cond_timedwait(native(condition), native(mutex), time));
}
RANKLE_ENTRY void call_once(once_flag* flag, void (*routine)()) { pthread_once(&flag->__data, routine); }

RANKLE_ENTRY int thrd_join(thrd_t thread, int* result) {
  void* value = nullptr;
  const int error = pthread_join(thread, &value);
  if (error == 0 && result != nullptr) *result = static_cast<int>(reinterpret_cast<intptr_t>(value));
  return to_result(error);
}
