#pragma once

#include "runtime/core/call.h"

namespace rankle::runtime {

// The call whose arguments are in these registers.
Syscall call_in(ucontext_t& context, long number);

// Rewrites the place in libc that made this call so that it jumps to the runtime. A trap costs as much as fifty steps,
// and starting and ending a thread makes nine calls. Only known sequences of instructions are rewritten.
void add_shortcut(const Syscall& call);

}  // namespace rankle::runtime
