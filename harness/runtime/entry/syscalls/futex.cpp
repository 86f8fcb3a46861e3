// Raw futexes: std::latch, std::future, OpenMP, and glibc's own locks.
#include "runtime/entry/syscalls/futex.h"

#include <linux/futex.h>
#include <unistd.h>

#include <cerrno>

#include "runtime/base/elf.h"
#include "runtime/core/call.h"
#include "runtime/core/hooks.h"
#include "runtime/core/shared_words.h"
#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/clock.h"

namespace rankle::runtime {
namespace {

ObjectId futex_at(const void* word, bool is_private) {
  return is_private ? object_at(ObjectKind::kFutex, word) : shared_object_at(ObjectKind::kFutex, word);
}

const char* call_name(const char* plain) { return this_thread().via != nullptr ? this_thread().via : plain; }

// glibc takes a free lock of its own without a call, so a search cannot make another thread take it first.
void note_wait_for_glibc(const Syscall& call) {
  constexpr int kContended = 2;
  constexpr uintptr_t kSizeOfWrapper = 64;
  if (!the_world().is_proving() || this_thread().via != nullptr || call.integer(2) != kContended) return;
  const bool is_by_program = call.site() - reinterpret_cast<uintptr_t>(&::syscall) < kSizeOfWrapper;
  if (is_by_program || !Module::at(call.site()).name().starts_with("libc.so")) return;
  the_world().journal().note_unsearched(
      "Threads met at a lock within glibc, such as a FILE's, and not every order of taking it was tried.",
      world::Risk::kCouldHideBug);
}

long wait_on(const Syscall& call, ObjectId futex, Nanos deadline, uint32_t bits) {
  const char* name = call_name("futex wait");
  step({.kind = OpKind::kWait, .object = futex, .site = call.site()}, name);
  if (*call.pointer<volatile int>(0) != call.integer(2)) return -EAGAIN;
  const Wake wake = wait({.call = name,
                          .object = futex,
                          .deadline = deadline,
                          .interruptible = true,
                          .interests = bits,
                          .site = call.site(),
                          .address = call.pointer<void>(0)});
  if (wake == Wake::kInterrupted) return deadline == kForever ? kRestart : -EINTR;
  return wake == Wake::kTimeout ? -ETIMEDOUT : 0;
}

long wake_from(const Syscall& call, ObjectId futex, bool is_private, uint32_t most, uint32_t bits) {
  auto& world = the_world();
  step({.kind = OpKind::kNotify, .object = futex, .site = call.site()}, call_name("futex wake"));
  uint32_t woken = 0;
  if (is_private && most == 1 && bits == FUTEX_BITSET_MATCH_ANY) {
    woken = world.wake_one(futex) ? 1 : 0;
  } else if (world.settings().first_edition()) {
    woken = world.wake_interested(futex, bits, is_private ? most : UINT32_MAX);
  } else {
    woken = wake_at_shared_word(futex, call.pointer<void>(0), most, bits);
  }
  if (woken > 0) world.note_progress();
  step_after_release(call_name("futex wake"), call.site());
  return std::min(woken, most);
}

// Wakes some waiters, and moves others to a second word.
long requeue(const Syscall& call, ObjectId futex, bool is_private, bool compares) {
  auto& world = the_world();
  const auto differs = [&] { return compares && *call.pointer<volatile int>(0) != call.integer(5); };
  if (world.settings().first_edition()) {
    return differs() ? -EAGAIN : wake_from(call, futex, is_private, UINT32_MAX, FUTEX_BITSET_MATCH_ANY);
  }
  if (call.integer(2) < 0 || call.integer(3) < 0) return -EINVAL;
  step({.kind = OpKind::kNotify, .object = futex, .site = call.site()}, "futex requeue");
  if (differs()) return -EAGAIN;
  const uint32_t woken = wake_at_shared_word(futex, call.pointer<void>(0), call.integer(2));
  const ObjectId target = futex_at(call.pointer<void>(4), is_private);
  const uint32_t moved =
      move_from_shared_word(futex, call.pointer<void>(0), call.integer(3), target, call.pointer<void>(4));
  if (woken > 0) world.note_progress();
  step_after_release("futex requeue", call.site());
  return woken + moved;
}

}  // namespace

void clear_and_wake(int* word) {
  *word = 0;
  auto& world = the_world();
  const ObjectId futex = world.find_object(ObjectKind::kFutex, kNone, reinterpret_cast<uintptr_t>(word) & 4095);
  if (futex != kNone) world.wake_all(futex);
}

Answer on_futex_call(Syscall& call) {
  if (call.number != SYS_futex) return std::nullopt;
  const int operation = call.integer(1) & FUTEX_CMD_MASK;
  const bool is_private = (call.arg[1] & FUTEX_PRIVATE_FLAG) != 0;
  const clockid_t clock = (call.arg[1] & FUTEX_CLOCK_REALTIME) != 0 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
  if (is_private && operation <= FUTEX_WAKE && sanitizers::shake_hands(operation == FUTEX_WAIT)) return 0;
  const ObjectId futex = futex_at(call.pointer<void>(0), is_private);
  const auto* time = call.pointer<const timespec>(3);
  switch (operation) {
    case FUTEX_WAIT:
      note_wait_for_glibc(call);
      return is_valid(time) ? wait_on(call, futex, deadline_after(time), FUTEX_BITSET_MATCH_ANY) : -EINVAL;
    case FUTEX_WAIT_BITSET:
      return is_valid(time) ? wait_on(call, futex, deadline_at(clock, time), call.integer(5)) : -EINVAL;
    case FUTEX_WAKE:
      return wake_from(call, futex, is_private, std::max(call.integer(2), 1), FUTEX_BITSET_MATCH_ANY);
    case FUTEX_WAKE_BITSET:
      return wake_from(call, futex, is_private, std::max(call.integer(2), 1), call.integer(5));
    case FUTEX_CMP_REQUEUE:
    case FUTEX_REQUEUE:
      return requeue(call, futex, is_private, operation == FUTEX_CMP_REQUEUE);
    default:
      lose_control(Text("the program used futex operation ", operation, ", which is not modelled"));
  }
}

}  // namespace rankle::runtime
