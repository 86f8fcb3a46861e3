#include "runtime/core/carrier.h"

#include <asm/prctl.h>
#include <linux/futex.h>
#include <sched.h>

#include <climits>
#include <cstring>

#include "runtime/base/syscall.h"
#include "runtime/core/hooks.h"
#include "runtime/core/points.h"
#include "runtime/core/steps.h"
#include "runtime/core/survey.h"
#include "runtime/core/trap.h"
#include "runtime/core/zygote.h"

extern "C" {
void rankle_thread_entry();
long rankle_clone_thread(long flags, void* stack, uintptr_t tls);
[[noreturn]] void rankle_pass_baton_and_exit(uint32_t* baton);
}

namespace rankle::runtime {

Local local;
Thread threads[trace::kMaxActors];

namespace {

// What rankle_switch_stack pops.
struct SwitchFrame {
  uint32_t mxcsr;
  uint32_t x87_control;
  uint64_t callee_saved[6];
  void (*resume)();
};

void switch_to(ActorId actor) {
  Thread& from = threads[local.on_processor];
  local.on_processor = actor;
  set_thread_pointer(threads[actor].tls);
  rankle_switch_stack(&from.stack_pointer, threads[actor].stack_pointer);
}

}  // namespace

uintptr_t thread_pointer() {
  uintptr_t pointer = 0;
  asm volatile("mov %%fs:0, %0" : "=r"(pointer));
  return pointer;
}

void set_thread_pointer(uintptr_t pointer) {
  if (local.can_write_fs) {
    asm volatile("wrfsbase %0" : : "r"(pointer) : "memory");
  } else {
    traceless_sys(SYS_arch_prctl, ARCH_SET_FS, pointer);
  }
}

void* stack_to_start(void* top, void (*entry)(), const _libc_fpstate* modes) {
  auto* frame = static_cast<SwitchFrame*>(top) - 1;
  *frame = {.resume = entry};
  if (modes != nullptr) {
    frame->mxcsr = modes->mxcsr;
    frame->x87_control = modes->cwd;
  } else {
    asm volatile("stmxcsr %0; fnstcw %1" : "=m"(frame->mxcsr), "=m"(frame->x87_control));
  }
  return frame;
}

void futex_wait(void* word, uint32_t value) { traceless_sys(SYS_futex, word, FUTEX_WAIT, value, nullptr); }
void futex_wake(void* word) { traceless_sys(SYS_futex, word, FUTEX_WAKE, INT_MAX); }

void tell_explorer(protocol::Report report) {
  shared().station.report = report;
  futex_wake(&shared().station.report);
}

void give_baton(uint32_t& baton, uint32_t value) {
  __atomic_store_n(&baton, value, __ATOMIC_RELEASE);
  futex_wake(&baton);
}

void await_turn(ActorId self) {
  uint32_t& baton = the_world().baton_of(self);
  for (uint32_t value = kBatonAway; value != kBatonHere;) {
    value = __atomic_exchange_n(&baton, kBatonAway, __ATOMIC_ACQUIRE);
    if (value == kBatonAway) futex_wait(&baton, kBatonAway);
    if (value == kBatonFreeze) serve_forks();
  }
  if (the_world().current() != self) switch_to(the_world().current());
}

void hand_over(ActorId self) {
  auto& world = the_world();
  const ActorId next = world.current();
  if (next == self) return;
  if (!world.settings().kernel_threads && world.actors()[next].process == local.process) return switch_to(next);
  if (world.settings().kernel_threads && world.actors()[self].state == world::ActorState::kFinished) {
    rankle_pass_baton_and_exit(&the_world().baton_of(next));
  }
  give_baton(the_world().baton_of(next), kBatonHere);
  await_turn(self);
}

void hand_over_and_exit() {
  give_baton(the_world().baton_of(the_world().current()), kBatonHere);
  for (;;) sys(SYS_exit_group, 0);
}

void prepare_thread(ActorId actor, const ucontext_t& parent, uintptr_t stack) {
  points::note_thread();
  if (survey::is_on()) survey::note_stack(actor, stack);
  auto* registers = reinterpret_cast<greg_t*>((stack - sizeof(gregset_t)) & ~uintptr_t{15});
  std::memcpy(registers, parent.uc_mcontext.gregs, sizeof(gregset_t));
  registers[REG_RSP] = static_cast<greg_t>(stack);

  if (the_world().settings().kernel_threads) {
    registers[REG_RAX] = actor;
    constexpr long kFlags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SETTLS;
    const long tid = rankle_clone_thread(kFlags, registers, threads[actor].tls);
    if (tid < 0) lose_control(Text("the kernel refused a new thread, with error ", -tid));
    return;
  }
  threads[actor].stack_pointer = stack_to_start(registers, rankle_thread_entry, parent.uc_mcontext.fpregs);
}

extern "C" void rankle_thread_begins(const greg_t* registers) {
  if (the_world().settings().kernel_threads) {
    trap_this_kernel_thread();
    await_turn(static_cast<ActorId>(registers[REG_RAX]));
  }
  if (!sanitizers::in_handshake()) begin_actor();
}

}  // namespace rankle::runtime
