// Catching system calls with a seccomp filter, where the kernel or rr refuses Syscall User Dispatch.
#pragma once

#include <ucontext.h>

namespace rankle::runtime {

// False if the kernel refuses this too.
bool install_trap_filter();

// Whether this illegal instruction stands for a system call of the dynamic loader.
bool is_loader_call(const ucontext_t& context);

// A filter outlives exec, so a program that runs uncontrolled must be loaded where the filter does not look.
void escape_trap_filter();

}  // namespace rankle::runtime
