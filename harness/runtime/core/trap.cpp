#include "runtime/core/trap.h"

#include <sys/prctl.h>

#include <atomic>
#include <cerrno>

#include "protocol/station.h"
#include "runtime/arch/context.h"
#include "runtime/arch/syscalls.h"
#include "runtime/base/real.h"
#include "runtime/core/call.h"
#include "runtime/core/page_guard.h"
#include "runtime/core/restore/in_place.h"
#include "runtime/core/restore/shortcut.h"
#include "runtime/core/signals.h"
#include "runtime/core/trap_filter.h"

extern "C" {
[[gnu::visibility("hidden")]] void __restore_rt();
[[gnu::visibility("hidden")]] extern const char __ehdr_start[];
[[gnu::visibility("hidden")]] extern const char __etext[];
[[gnu::visibility("hidden")]] extern const char _end[];
}

namespace rankle::runtime {
namespace {

void make_call(long number, ucontext_t& context) {
  Syscall call = call_in(context, number);
  if (!is_loader_call(context)) note_trapped_call(call);
  syscall_register(context) = dispatch_guarded(call);
}

void on_trap(int, siginfo_t* info, void* context) { make_call(info->si_syscall, *static_cast<ucontext_t*>(context)); }

long enable_dispatch() {
  if (the_world().settings().trap_by_seccomp) return -EINVAL;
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
  if (enable_dispatch() == 0) return true;
  the_world().journal().remark(
      "Syscall User Dispatch is missing here, so a seccomp filter caught the system calls. Those made by generated "
      "code were not seen.");
  return install_trap_filter();
}

void trap_this_kernel_thread() {
  enable_dispatch();
  use_fault_stack();
}

bool make_loader_call(ucontext_t& context) {
  if (!is_loader_call(context)) return false;
  skip_illegal_syscall(context);
  make_call(syscall_register(context), context);
  return true;
}

// The explorer has gdb put a breakpoint here.
RANKLE_ENTRY [[gnu::noinline]] void rankle_stopped_at_step() { asm volatile(""); }

void stop_for_debugger() {
  sys(SYS_prctl, PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // Yama would admit only an ancestor.
  const std::atomic_ref stop_at(the_world().set_up().stop_at);
  const timespec pause{0, 2'000'000};
  for (stop_at = protocol::kAwaitingDebugger; stop_at == protocol::kAwaitingDebugger;)
    sys(SYS_nanosleep, &pause, nullptr);
  sys(SYS_prctl, PR_SET_PTRACER, 0);
  rankle_stopped_at_step();
}

}  // namespace rankle::runtime
