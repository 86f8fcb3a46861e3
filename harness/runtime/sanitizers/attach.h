#pragma once

#include "runtime/kernel/call.h"

namespace rankle::runtime::sanitizers {

bool has_thread_sanitizer();
// Whether ThreadSanitizer surely keeps none of its own state in the mapping that starts here.
bool is_program_memory(uintptr_t address);

// Calls that a sanitizer makes for itself, and that would only clutter the trace.
Answer on_own_call(Syscall& call);

}  // namespace rankle::runtime::sanitizers
