#include "runtime/core/in_place.h"

#include <sys/mman.h>

#include <bit>
#include <utility>

#include "runtime/base/elf.h"
#include "runtime/core/carrier.h"
#include "runtime/core/pages.h"
#include "runtime/core/points.h"

extern "C" {
[[gnu::visibility("hidden")]] extern char __start_rankle_real[];
[[gnu::visibility("hidden")]] extern char __stop_rankle_real[];
}

namespace rankle::runtime {
namespace {

constexpr uint64_t kSchedulesToWarmUp = 32;

struct MappingCall {
  long number;
  long arg[4];
  long result;
};

// In shared memory, which is never put back.
struct State {
  void* program;  // Stack pointers.
  void* restorer;
  long frozen;
  uintptr_t tls;
  uintptr_t first_break;
  uintptr_t asked_break;  // In this schedule.
  uintptr_t real_break;   // The highest in any.
  uint64_t schedules;
  uint32_t calls_done;  // In this schedule.
  trace::FixedVector<MappingCall, 4096> calls;
  alignas(16) char stack[1 << 16];
  DirtyPages pages;
};

State& state() { return *reinterpret_cast<State*>(protocol::kRestorerAddress); }

// Takes away what earlier schedules mapped and this one has not asked for yet.
void give_up() {
  before_real_syscall = nullptr;
  const std::span<const MappingCall> calls = state().calls;
  for (const MappingCall& call : calls.subspan(state().calls_done)) {
    if (call.number == SYS_mmap) sys(SYS_munmap, call.result, call.arg[1]);
  }
  sys(SYS_brk, state().asked_break);
  // A change of rights that was never asked for may lie within a mapping that stays. That only allows more.
}

void on_real_syscall(long number) {
  switch (number) {
    case SYS_access:
    case SYS_fstat:
    case SYS_getcwd:
    case SYS_getegid:
    case SYS_geteuid:
    case SYS_getgid:
    case SYS_getuid:
    case SYS_lstat:
    case SYS_newfstatat:
    case SYS_readlink:
    case SYS_stat:
    case SYS_uname:
      return;
    default:
      give_up();
  }
}

bool can_repeat(const Syscall& call) {
  if (call.number == SYS_mmap) {
    return call.arg[0] == 0 && (call.integer(3) & ~(MAP_STACK | MAP_NORESERVE)) == (MAP_PRIVATE | MAP_ANONYMOUS);
  }
  const auto covers = [&](const MappingCall& made) {
    return made.number == SYS_mmap && call.arg[0] >= made.result &&
           call.arg[0] + call.arg[1] <= made.result + made.arg[1];
  };
  return call.number == SYS_mprotect && call.arg[2] == (PROT_READ | PROT_WRITE) &&
         std::any_of(std::reverse_iterator(state().calls.end()), std::reverse_iterator(state().calls.begin()), covers);
}

// The heap grows and shrinks at other moments in each schedule, and by other amounts.
long move_break(const Syscall& call) {
  State& self = state();
  const auto wanted = static_cast<uintptr_t>(call.arg[0]);
  if (wanted < self.first_break) return call.run();
  if (const uintptr_t kept = round_up_to_page(wanted); wanted < self.asked_break)
    traceless_sys(SYS_madvise, kept, round_up_to_page(self.asked_break) - kept,
                  MADV_DONTNEED);  // They come back as zeros.
  if (wanted > self.real_break) {
    if (traceless_sys(SYS_brk, wanted) != call.arg[0]) return call.run();
    const uintptr_t old = std::exchange(self.real_break, wanted);
    if (!self.pages.add_fresh_range(round_up_to_page(old), round_up_to_page(wanted))) return call.run();
  }
  return static_cast<long>(self.asked_break = wanted);
}

// Looking up a symbol gives the same answer each time, and costs more than a schedule's steps.
void keep_resolved_symbols() {
  state().pages.keep(__start_rankle_real, __stop_rankle_real - __start_rankle_real);
  Module::for_each([](const Module& module) {
    constexpr size_t kReservedEntries = 3;
    const auto* table = reinterpret_cast<const uintptr_t*>(module.dynamic(DT_PLTGOT));
    const size_t entries = module.dynamic(DT_PLTRELSZ) / sizeof(Elf64_Rela);
    if (table != nullptr) state().pages.keep(table + kReservedEntries, entries * sizeof *table);
  });
}

void await_next_order() {
  auto& world = the_world();
  auto& station = shared().station;
  if (world.state().outcome.ending == world::Ending::kPass && world.order().index < station.last_index) {
    station.passed_steps += world.scene().step;
    ++world.next_order().index;
    return;
  }
  const uint32_t seen = station.again;
  tell_explorer(protocol::Report::kOverStays);
  while (station.again == seen) futex_wait(&station.again, seen);
}

[[noreturn]] void restore_forever() {
  State& self = state();
  auto& world = the_world();
  const ProcessId process = local.process;
  const int32_t pid = shared().station.staying_pid = world.processes()[process].real_pid;
  if (!self.pages.start(self.frozen)) before_real_syscall = nullptr;
  for (void* abandoned = nullptr;;) {
    set_thread_pointer(self.tls);
    rankle_switch_stack(&self.restorer, self.program);
    if (!self.pages.find_new()) rankle_switch_stack(&abandoned, threads[local.on_processor].stack_pointer);
    if (std::has_single_bit(++self.schedules)) keep_resolved_symbols();
    // The first schedules went deep into their stacks, to look up symbols and to take traps.
    if (self.schedules == kSchedulesToWarmUp) self.pages.drop_fresh();
    await_next_order();
    self.pages.restore();
    self.calls_done = 0;
    self.asked_break = self.first_break;
    world.restore(shared().checkpoint);
    world.note_real_pid(process, pid);
  }
}

}  // namespace

void begin_in_place(long frozen) {
  constexpr int kFlags = MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
  if (sys(SYS_mmap, protocol::kRestorerAddress, sizeof(State), PROT_READ | PROT_WRITE, kFlags, -1, 0) < 0) return;
  State& self = state();
  self.frozen = frozen;
  self.tls = thread_pointer();
  self.first_break = self.asked_break = self.real_break = sys(SYS_brk, 0);
  shared().station.in_place_since = the_world().order().index;
  before_real_syscall = on_real_syscall;
  rankle_switch_stack(&self.program, stack_to_start(std::end(self.stack) - sizeof(void*), restore_forever, nullptr));
}

bool runs_in_place() { return before_real_syscall != nullptr; }

void end_in_place() {
  if (runs_in_place()) rankle_switch_stack(&threads[local.on_processor].stack_pointer, state().restorer);
}

long change_mappings(const Syscall& call) {
  if (call.number == SYS_mmap) points::note_mapping(call.integer(2), call.integer(3));
  if (!runs_in_place()) return call.run();
  if (call.number == SYS_brk) return move_break(call);
  State& self = state();
  const int arguments = call.number == SYS_mmap ? 4 : 3;
  if (self.calls_done < self.calls.size()) {
    const MappingCall& made = self.calls[self.calls_done];
    if (made.number != call.number || !std::equal(call.arg, call.arg + arguments, made.arg)) return call.run();
    ++self.calls_done;
    return made.result;
  }
  if (self.calls.full() || !can_repeat(call)) return call.run();

  const long result = traceless_sys(call.number, call.arg[0], call.arg[1], call.arg[2], call.arg[3], call.arg[4], 0);
  self.calls.push_back({call.number, {call.arg[0], call.arg[1], call.arg[2], call.arg[3]}, result});
  ++self.calls_done;
  bool tracked = result >= 0;
  if (tracked && call.number == SYS_mmap)
    tracked = self.pages.add_fresh_range(result, round_up_to_page(result + call.arg[1]));
  if (!tracked) give_up();
  return result;
}

}  // namespace rankle::runtime
