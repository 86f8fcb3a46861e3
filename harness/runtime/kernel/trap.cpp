#include "runtime/kernel/trap.h"

#include <sys/prctl.h>

#include "runtime/kernel/call.h"
#include "runtime/snapshot/in_place.h"
#include "runtime/snapshot/shortcut.h"

extern "C" {
[[gnu::visibility("hidden")]] void __restore_rt();
[[gnu::visibility("hidden")]] extern const char __ehdr_start[];
[[gnu::visibility("hidden")]] extern const char __etext[];
[[gnu::visibility("hidden")]] extern const char _end[];
}

namespace rankle::runtime {
namespace {

void on_trap(int, siginfo_t* info, void* raw_context) {
  auto* context = static_cast<ucontext_t*>(raw_context);
  greg_t* r = context->uc_mcontext.gregs;
  Syscall call{info->si_syscall, {r[REG_RDI], r[REG_RSI], r[REG_RDX], r[REG_R10], r[REG_R8], r[REG_R9]}, context};
  if (runs_in_place()) add_shortcut(call);
  r[REG_RAX] = dispatch(call);
}

long enable_dispatch() {
  // With no selector byte, every call from outside this library's code is trapped.
  return sys(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, __ehdr_start, __etext - __ehdr_start, 0);
}

}  // namespace

bool is_runtime_code(uintptr_t address) {
  return address >= reinterpret_cast<uintptr_t>(__ehdr_start) && address < reinterpret_cast<uintptr_t>(__etext);
}

bool is_runtime_memory(uintptr_t address) {
  return address >= reinterpret_cast<uintptr_t>(__ehdr_start) && address < reinterpret_cast<uintptr_t>(_end);
}

void install_handler(int signal, void (*handler)(int, siginfo_t*, void*), int flags, uint64_t mask) {
  constexpr long kRestorer = 0x04000000;  // SA_RESTORER
  const long action[] = {to_register(handler), SA_SIGINFO | SA_NODEFER | SA_RESTART | kRestorer | flags,
                         to_register(__restore_rt), to_register(mask)};
  sys(SYS_rt_sigaction, signal, action, nullptr, 8);
}

bool start_trapping() {
  install_handler(SIGSYS, on_trap);
  return enable_dispatch() == 0;
}

void trap_this_kernel_thread() { enable_dispatch(); }

void stop_for_debugger() { asm volatile("int3"); }

}  // namespace rankle::runtime
