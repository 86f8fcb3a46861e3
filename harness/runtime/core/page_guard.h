// Lets one part of rankle take the rights from pages of the program, and so see the loads and stores that go there.
// Each such instruction faults, is shown to the guard, and is then run alone with its pages open. None of it is a step.
#pragma once

#include <csignal>

#include "runtime/arch/decoder.h"
#include "runtime/core/call.h"

namespace rankle::runtime {

struct PageGuard {
  bool (*owns)(uintptr_t address);
  // Before an instruction, or after a system call. It may end the schedule.
  void (*check)(const MemoryUse& use, uint64_t site);
  // Opens the page that faulted for good, if the guard need not see more of it.
  bool (*let_go)(uintptr_t address);
  // The pages stay open from one call to the other, even if other actors run meanwhile.
  void (*lend)(uintptr_t address, uint64_t size);
  void (*take_back)(uintptr_t address, uint64_t size);
};

RANKLE_EXPORT void set_page_guard(const PageGuard* guard);
// mprotect, without the cost of a trap. Under a debugger, which would stop at each fault, it does nothing.
RANKLE_EXPORT bool protect_pages(uintptr_t address, uint64_t size, int rights);

// For SIGSEGV and SIGTRAP. Returns whether the signal was the guard's alone.
bool on_guard_signal(int signal, const siginfo_t& info, ucontext_t& context);
// `dispatch`, with the call's buffers lent to the kernel, which would otherwise answer EFAULT.
long dispatch_guarded(Syscall& call);

}  // namespace rankle::runtime
