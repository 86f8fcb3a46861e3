#pragma once

#include "runtime/kernel/call.h"

namespace rankle::runtime {

// clone() with CLONE_THREAD, and exit().
long create_thread(const Syscall& call);
[[noreturn]] void exit_thread(const Syscall& call);

}  // namespace rankle::runtime
