// Checks on what stream operations touch. Each ends the schedule with a finding if it fails.
#pragma once

#include "gpu/memory.h"

namespace rankle::gpu {

// The range lies within one live allocation, and no access that conflicts with it is unordered.
void access(Work& work, Range range, Use use);
// The first of these alone.
AllocationPtr check_range(const Work& work, Range range, Use use);
// A kernel has read the range with atomic or volatile loads: it synchronises with whoever wrote there.
void acquire(Work& work, Range range);

void check_is_alive(const Allocation& allocation, const Work& work);
void check_free_is_last(Allocation& allocation, Range range, const Clock& clock, uint32_t slot);

// The range of `first` is where the two overlap.
[[noreturn]] void report_race(const Allocation& allocation, const Shadow::Visit& first, const Shadow::Visit& second);
// `what` says who touches the address, and is followed by what is wrong with it.
[[noreturn]] void report_bad_address(const Origin& origin, std::string_view what, uint64_t address);

}  // namespace rankle::gpu
