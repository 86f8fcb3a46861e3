// How actors get the processor.
//
// A process's threads keep their own stacks and thread-local storage, but share one kernel thread and switch in user
// space. That is fast, and a fork keeps them all. Between processes, and between the kernel threads that a debugger
// wants, a baton is passed through a futex.
#pragma once

#include <ucontext.h>

#include <csignal>

#include "protocol/station.h"
#include "runtime/core/api.h"

// Saves the stack pointer, and goes on from one that was saved before or made by `stack_to_start`.
extern "C" void rankle_switch_stack(void** save, void* resume);

namespace rankle::runtime {

inline protocol::Shared& shared() { return *reinterpret_cast<protocol::Shared*>(protocol::kWorldAddress); }

// The part of an actor that only its own process needs.
struct Thread {
  void* stack_pointer;
  uintptr_t tls;  // Also its pthread_t.
  int* clear_tid;
  const char* call;         // What it has announced.
  const char* via;          // The library function within which the next futex wait happens.
  ObjectId via_object;      // The object of that function.
  const Waiting* waiting;   // While it is blocked.
  world::TextId last_poll;  // What it last found unfinished.
  world::Hang poll_hang;
  world::ActorKind next_kind;
  world::TextId next_name;
  uint32_t clock_reads;  // Since its last step.
  bool cancelled;
  stack_t signal_stack;
};

// The state of this process.
struct Local {
  bool controlled;
  bool can_write_fs;
  bool inside_unwinder;
  ProcessId process;
  ActorId on_processor;  // Whose stack is in use, when threads switch in user space.
};
extern Local local;
extern Thread threads[trace::kMaxActors];

inline Thread& this_thread() { return threads[the_world().current()]; }

// Values of a baton.
constexpr uint32_t kBatonAway = 0;
constexpr uint32_t kBatonHere = 1;
constexpr uint32_t kBatonFreeze = 2;

// Lets the world's current actor run, and returns when `self` is the current actor again. If `self` has finished, it
// does not return.
void hand_over(ActorId self);
// Returns when `self`, which is on the processor, is the current actor.
void await_turn(ActorId self);
// For a process that has finished: lets the current actor run, and exits.
[[noreturn]] void hand_over_and_exit();
void give_baton(uint32_t& baton, uint32_t value);

// Makes `actor` start, when it is first picked, as the child of a clone() with these registers and this stack.
void prepare_thread(ActorId actor, const ucontext_t& parent, uintptr_t stack);

// A stack on which `entry` starts with the stack pointer at `top`. `modes` are its floating-point modes; null: the
// caller's.
void* stack_to_start(void* top, void (*entry)(), const _libc_fpstate* modes);

uintptr_t thread_pointer();
void set_thread_pointer(uintptr_t pointer);

void futex_wait(void* word, uint32_t value);
void futex_wake(void* word);
void tell_explorer(protocol::Report report);

}  // namespace rankle::runtime
