#pragma once

#include <pthread.h>

#include "runtime/core/api.h"

namespace rankle::runtime {

// These return 0 or an error number, as the pthread functions do.
int lock_mutex(pthread_mutex_t* mutex, Nanos deadline, const char* call, uint64_t site);
// Within the step in progress.
int release_mutex(pthread_mutex_t* mutex);

}  // namespace rankle::runtime
