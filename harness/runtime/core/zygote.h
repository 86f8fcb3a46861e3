// Paying for start-up once: at the checkpoint each process freezes, and forks a copy of itself for each schedule.
#pragma once

#include <cstdint>

namespace rankle::runtime {

// Called by the current actor at the checkpoint. Returns in each new schedule, once all processes have been forked.
void freeze();
// What the other processes do. Returns in each fork.
void serve_forks();

void arrive();
void await_arrivals(uint32_t processes);

// Tells the explorer that the schedule is over.
[[noreturn]] void report_schedule();

}  // namespace rankle::runtime
