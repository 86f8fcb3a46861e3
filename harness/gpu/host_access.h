// The host's own loads and stores of pinned and managed memory, checked against streams.
//
// An allocation's pages are closed when work that may use it is queued, and again when work has used it. The host's
// first fault opens those that no unfinished or unordered work cares about. On the others, each access is checked
// against what streams have done, and is kept for the work that is still queued.
#pragma once

#include "gpu/memory.h"

namespace rankle::gpu {

// The life of an allocation that the host can use. Freed memory stays closed, so that a later use shows.
void begin_guarding(const AllocationPtr& allocation);
void end_guarding(Allocation& allocation);

void guard_for_queued(const WorkPtr& work);
void guard_after_use(const AllocationPtr& allocation);
// Closes what the calling stream has opened or used. It must come before any other actor runs.
void close_behind_stream();

// A host function, or a kernel that reads a flag, can learn that the host has got somewhere. The work then comes after
// all of the host's accesses so far.
void follow_host(Work& work);
// Around a host function, which can also tell the host's threads that its stream has got this far.
void enter_host_function(const Work& work);
void leave_host_function(Work& work);
void note_flag_shared_with_host();

// For the platform's handler of faults.
bool is_guarded(uint64_t address);
void access_from_host(Range range, Use use, uint64_t site);
// Whether the page that faulted now stays open.
bool try_to_open(uint64_t address);
void lend_pages(Range range);
void take_back_pages(Range range);

}  // namespace rankle::gpu
