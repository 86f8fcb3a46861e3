#pragma once

#include <pthread.h>

#include "runtime/core/api.h"

namespace rankle::runtime {

// These return 0 or an error number, as the pthread functions do.
int lock_mutex(pthread_mutex_t* mutex, Nanos deadline, const char* call, uint64_t site);
// Within the step in progress, so that nobody comes between it and the caller's wait.
int release_mutex_to_wait(pthread_mutex_t* mutex);

}  // namespace rankle::runtime
