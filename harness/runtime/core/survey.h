// A survey is a schedule in which the program's accesses to memory are shown to search::RaceFinder. Nothing else comes
// of it: the explorer does not count it, and ignores how it ends.
//
// Code is made unexecutable. When a page of it is first needed, each of its instructions that uses memory is made to
// trap. One that has trapped often is put back, so a long computation runs at full speed. Data is never protected, so
// system calls and the virtual GPUs work as ever.
#pragma once

#include <ucontext.h>

#include "runtime/core/api.h"
#include "runtime/core/places.h"

namespace rankle::runtime::survey {

inline bool is_on() { return the_world().searcher().race_finder().is_on(); }

// The process shares memory, and may have new code or mappings.
void note_change();
// glibc gives an ended thread's stack to a new one, for which it is other memory.
void note_stack(ActorId owner, uintptr_t start);
// When an actor resumes in a survey.
void watch();

bool on_code_fault(uintptr_t address);
// The instruction is about to run. This sees to it that the place has a stub.
void observe(Place& place, const ucontext_t& context);

}  // namespace rankle::runtime::survey
