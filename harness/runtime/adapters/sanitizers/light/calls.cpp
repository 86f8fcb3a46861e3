// The library calls whose order and use of memory the screen knows. Each follows its interceptor in
// tsan_interceptors_posix.cpp.
#include <malloc.h>
#include <pthread.h>

#include <array>
#include <cstring>
#include <utility>

#include "runtime/adapters/sanitizers/light/light.h"
#include "runtime/base/real.h"
#include "runtime/base/static.h"
#include "runtime/base/words.h"

extern "C" int __cxa_atexit(void (*)(void*), void*, void*);

namespace rankle::runtime::sanitizers::light {
namespace {

constexpr uint8_t kRead = RaceScreen::kRead, kWrite = RaceScreen::kWrite;

struct Call {
  uintptr_t run() const { return real(arg[0], arg[1], arg[2], arg[3]); }
  bool succeeds() { return static_cast<int>(result = run()) == 0; }
  void uses(uintptr_t address, size_t size, uint8_t kind) const { check(address, size, kind, site); }

  uintptr_t (*real)(uintptr_t, uintptr_t, uintptr_t, uintptr_t);
  uintptr_t arg[4];
  uintptr_t site;
  uintptr_t result;
};

ActorId me() { return the_world().current(); }

// It races with the making and the destruction of the object.
void use_object(const Call& call, uintptr_t object) { call.uses(object, 1, kRead | RaceScreen::kAtomic); }

// Only for objects that fill a whole word.
void renew(Call& call) {
  call.uses(call.arg[0], 1, kWrite);
  screen().forget(call.arg[0], 1);
  call.uses(call.arg[0], 1, kWrite);
  call.result = call.run();
}

void lock(Call& call) {
  if (call.succeeds()) screen().acquire(me(), call.arg[0]);
  use_object(call, call.arg[0]);
}

void unlock(Call& call) {
  use_object(call, call.arg[0]);
  screen().release(me(), call.arg[0]);
  call.result = call.run();
}

void lock_to_write(Call& call) {
  if (call.succeeds()) screen().lock_exclusive(me(), call.arg[0]);
  use_object(call, call.arg[0]);
}

void unlock_either(Call& call) {
  use_object(call, call.arg[0]);
  screen().unlock_either(me(), call.arg[0]);
  call.result = call.run();
}

void notify(Call& call) {
  use_object(call, call.arg[0]);
  call.result = call.run();
}

void wait_for_condition(Call& call) {
  use_object(call, call.arg[1]);
  use_object(call, call.arg[0]);
  screen().release(me(), call.arg[1]);
  call.result = call.run();
  screen().acquire(me(), call.arg[1]);
  use_object(call, call.arg[1]);
}

void wait_at_barrier(Call& call) {
  unlock(call);
  screen().acquire(me(), call.arg[0]);
  use_object(call, call.arg[0]);
}

void join(Call& call) {
  ActorId ended = the_world().actors().size() - 1;
  while (ended > 0 && threads[ended].tls != call.arg[0]) --ended;
  if (call.succeeds()) note_join(ended);
}

size_t size_of_block(uintptr_t block) { return RANKLE_REAL(malloc_usable_size)(reinterpret_cast<void*>(block)); }

void note_new_block(const Call& call, uintptr_t block) {
  screen().forget(block, size_of_block(block));
  if (!screen().is_alone()) call.uses(block, size_of_block(block), kWrite);
}

void note_end_of_block(const Call& call) {
  constexpr size_t kMostMarked = 1024;  // As in the sanitizer.
  call.uses(call.arg[0], std::min(size_of_block(call.arg[0]), kMostMarked), kWrite | RaceScreen::kFree);
}

void allocate(Call& call) { note_new_block(call, call.result = call.run()); }

void allocate_aligned(Call& call) {
  if (call.succeeds()) note_new_block(call, *reinterpret_cast<uintptr_t*>(call.arg[0]));
}

void free_block(Call& call) {
  note_end_of_block(call);
  call.run();
}

void reallocate(Call& call) {
  // The sanitizer always moves the block, so it sees any use of the old pointer.
  if (call.arg[0] != 0 && !screen().is_alone()) the_world().needs_judge() = true;
  note_end_of_block(call);
  allocate(call);
}

void fill(Call& call) {
  call.uses(call.arg[0], call.arg[2], kWrite);
  call.result = call.run();
}

void copy(Call& call) {
  call.uses(call.arg[1], call.arg[2], kRead);
  fill(call);
}

void search_memory(Call& call) {
  call.uses(call.arg[0], call.arg[2], kRead);
  call.result = call.run();
}

void compare_memory(Call& call) {
  call.uses(call.arg[1], call.arg[2], kRead);
  search_memory(call);
}

void read_text(const Call& call, uintptr_t text) {
  call.uses(text, std::strlen(reinterpret_cast<char*>(text)) + 1, kRead);
}

void measure_text(Call& call) {
  read_text(call, call.arg[0]);
  call.result = call.run();
}

void compare_texts(Call& call) {
  read_text(call, call.arg[1]);
  measure_text(call);
}

void read_clock(Call& call) {
  if (call.succeeds()) call.uses(call.arg[1], sizeof(timespec), kWrite);
}

// The detours of sanitizers/accesses.cpp have taken the steps of these three.
void enter_guard(Call& call) {
  call.result = *reinterpret_cast<char*>(call.arg[0]) == 0 ? 1 : 0;
  if (call.result == 0) screen().acquire(me(), call.arg[0]);
}

void leave_guard(Call& call) {
  screen().release(me(), call.arg[0]);
  *reinterpret_cast<char*>(call.arg[0]) = 1;
}

void run_once(Call& call) {
  enum State : uint32_t { kNew, kDone, kRunning };
  auto& state = *reinterpret_cast<State*>(call.arg[0]);
  if (state == kRunning) give_up();
  if (state == kDone) return screen().acquire(me(), call.arg[0]);
  state = kRunning;
  reinterpret_cast<void (*)()>(call.arg[1])();
  screen().release(me(), call.arg[0]);
  state = kDone;
}

void ignore(Call&) {}

// glibc links this one into its callers.
void at_exit(Call& call) {
  call.result = RANKLE_REAL(__cxa_atexit)(reinterpret_cast<void (*)(void*)>(call.arg[0]), nullptr, nullptr);
}

struct Family {
  void (*rule)(Call& call);
  std::string_view names;
};

constexpr Family kFamilies[] = {
    {renew,
     "pthread_mutex_init,pthread_mutex_destroy,pthread_cond_init,pthread_cond_destroy,pthread_rwlock_init,"
     "pthread_rwlock_destroy,pthread_barrier_init,pthread_barrier_destroy"},
    {lock,
     "pthread_mutex_lock,pthread_mutex_trylock,pthread_mutex_timedlock,pthread_spin_lock,pthread_spin_trylock,"
     "pthread_rwlock_rdlock,pthread_rwlock_tryrdlock,sem_wait,sem_trywait,sem_timedwait"},
    {unlock, "pthread_mutex_unlock,pthread_spin_unlock,sem_post"},
    {lock_to_write, "pthread_rwlock_wrlock,pthread_rwlock_trywrlock"},
    {unlock_either, "pthread_rwlock_unlock"},
    {notify, "pthread_cond_signal,pthread_cond_broadcast"},
    {wait_for_condition, "pthread_cond_wait,pthread_cond_timedwait,pthread_cond_clockwait"},
    {wait_at_barrier, "pthread_barrier_wait"},
    {join, "pthread_join"},
    {allocate, "malloc,calloc,memalign,aligned_alloc"},
    {allocate_aligned, "posix_memalign"},
    {free_block, "free"},
    {reallocate, "realloc"},
    {fill, "memset"},
    {copy, "memcpy,memmove"},
    {search_memory, "memchr"},
    {compare_memory, "memcmp,bcmp"},
    {measure_text, "strlen"},
    {compare_texts, "strcmp"},
    {read_clock, "clock_gettime"},
    {enter_guard, "__cxa_guard_acquire"},
    {leave_guard, "__cxa_guard_release"},
    {ignore, "__cxa_guard_abort"},
    {run_once, "pthread_once"},
    {at_exit, "atexit"},
};

constexpr std::string_view kWithoutEffect =
    "pthread_create,pthread_detach,pthread_exit,sched_yield,sleep,usleep,nanosleep,malloc_usable_size,__cxa_atexit,"
    "__tls_get_addr,_exit,abort";

// Each hooked function needs an entry of its own, to know which it is.
struct Slot {
  const Family* family;
  uintptr_t real;
};
constexpr uint32_t kMostSlots = 96;
Static<trace::FixedVector<Slot, kMostSlots>> slots;

template <size_t kSlot>
uintptr_t enter(uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth) {
  const Slot& slot = (*slots)[kSlot];
  Call call{reinterpret_cast<decltype(Call::real)>(slot.real), {first, second, third, fourth}, RANKLE_SITE, 0};
  slot.family->rule(call);
  return call.result;
}

constexpr auto kEntries = []<size_t... kSlots>(std::index_sequence<kSlots...>) { return std::array{enter<kSlots>...}; }
(std::make_index_sequence<kMostSlots>());

}  // namespace

uintptr_t call_hook(std::string_view name, uintptr_t real) {
  if (is_listed(name, kWithoutEffect)) return real;
  const Family* family = std::ranges::find_if(kFamilies, [&](const Family& f) { return is_listed(name, f.names); });
  if (family == std::end(kFamilies) || slots->full()) return 0;
  slots->push_back({family, real});
  return to_register(kEntries[slots->size() - 1]);
}

}  // namespace rankle::runtime::sanitizers::light
