// Rewriting the places where the program makes system calls.
#pragma once

#include <ucontext.h>

#include <cstdint>

#include "runtime/base/range.h"

namespace rankle::runtime {

// Makes the call `number` that returns to `after` go to rankle_shortcut_call() without a trap, if it is in one of the
// sequences of instructions that glibc uses.
void jump_from_syscall(uintptr_t after, long number);
// The core defines it. Only the general registers of the context are filled in.
extern "C" void rankle_shortcut_call(ucontext_t* context);

// The function then makes this system call with its arguments, and nothing else.
void replace_with_syscall(uintptr_t function, uint32_t number);

// Turns each system call that glibc's test for an error follows into an illegal instruction.
void make_syscalls_illegal(AddressRange code);
void skip_illegal_syscall(ucontext_t& context);

}  // namespace rankle::runtime
