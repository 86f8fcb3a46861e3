// Robust mutexes: when the holder exits, execs or is killed, the next to lock one is told so with EOWNERDEAD.
#pragma once

#include <pthread.h>

#include "runtime/core/api.h"

namespace rankle::runtime {

inline bool is_robust(const pthread_mutex_t* mutex) {
  constexpr int kRobust = 16;  // A bit of __kind, from glibc's pthreadP.h.
  return (mutex->__data.__kind & kRobust) != 0;
}

// These return 0 or an error number, as the pthread functions do.
int lock_robust(pthread_mutex_t* mutex, bool may_wait, Nanos deadline, const char* call, uint64_t site);
// Within the step in progress.
int release_robust(pthread_mutex_t* mutex);

}  // namespace rankle::runtime
