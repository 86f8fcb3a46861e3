// Scheduling points at the instructions of a plain build that use memory which actors share.
//
// Surveys find those instructions (survey.h), and the explorer hands them to later runs in Settings::racy_sites.
#pragma once

#include <ucontext.h>

#include <csignal>

#include "runtime/core/api.h"

namespace rankle::runtime::points {

// There may be code to patch: the process has a second thread, or a new library or shared mapping.
extern bool due;
// Whether the instructions of this process can become points.
extern bool is_active;
// Call it between steps when that is so.
void patch();
void note_thread();
void note_mapping(int protection, int flags);

// For a real signal. True if a point or a survey caused it. Otherwise the context may have been moved from a stub
// to the instruction that it stands for.
bool on_fault(int signal, const siginfo_t& info, ucontext_t& context);

// The step before an access, in any build. A thread that spins gives way first.
ObjectId step_on_memory(uintptr_t address, Op op, const char* call, bool spins);

}  // namespace rankle::runtime::points
