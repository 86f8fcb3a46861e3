// The clocks that the program sees.
#pragma once

#include <ucontext.h>

#include <csignal>
#include <ctime>

#include "runtime/core/api.h"

namespace rankle::runtime {

// Makes the vDSO and the processor's timestamp counter give virtual time too.
void take_over_clocks(uintptr_t vdso);
// The dynamic loader reads the counter before the runtime is there to catch it.
void allow_timestamps(bool allow);

Nanos to_nanos(const timespec& time);  // kForever for a huge one.
inline timespec to_timespec(Nanos time) { return {time / trace::kSecond, time % trace::kSecond}; }

// What `clock` shows at a virtual time.
timeval to_timeval(Nanos time);
timespec time_on(clockid_t clock, Nanos time);

// A null time gives kForever.
Nanos deadline_after(const timespec* duration);
Nanos deadline_at(clockid_t clock, const timespec* time);

inline bool is_valid(const timespec* time) {
  return time == nullptr || (time->tv_nsec >= 0 && time->tv_nsec < trace::kSecond);
}

}  // namespace rankle::runtime
