// Catching the program's system calls, with Syscall User Dispatch, or else a seccomp filter.
#pragma once

#include <ucontext.h>

#include <csignal>
#include <cstdint>

namespace rankle::runtime {

// False if the kernel cannot do it.
bool start_trapping();
// A new kernel thread or process does not inherit the trap.
void trap_this_kernel_thread();

// For SIGILL. True if it stood for a system call, which has now been made.
bool make_loader_call(ucontext_t& context);

bool is_runtime_code(uintptr_t address);
bool is_runtime_memory(uintptr_t address);

// Installs a real signal handler that may switch to other actors.
void install_handler(int signal, void (*handler)(int, siginfo_t*, void*), int flags = 0, uint64_t mask = 0);

// Before the step named in Settings::stop_at.
void stop_for_debugger();

}  // namespace rankle::runtime
