// Paying for steps once: at the checkpoint, and at each snapshot, every process freezes, and then forks a copy of
// itself for each schedule that starts there.
#pragma once

#include <cstdint>

namespace rankle::runtime {

// Called by the current actor. They return at once, or else in each new schedule, once all processes have been forked.
void freeze_at_checkpoint();
void freeze_if_search_begins();
void freeze_for_snapshot();
// What the other processes do. Returns in each fork.
void serve_forks();

// A fork whose parent is the keeper, which counts its time and outlives it.
long fork_for_keeper();
// Where Yama is on, lets the worker's other processes read this one's memory.
long admit_other_processes();

void arrive();
void await_arrivals(uint32_t processes);

// Tells the explorer that the schedule is over.
[[noreturn]] void report_schedule();

}  // namespace rankle::runtime
