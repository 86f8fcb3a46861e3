#include "runtime/core/restore/in_place.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>

#include <bit>
#include <utility>

#include "runtime/arch/patch.h"
#include "runtime/base/elf.h"
#include "runtime/core/carrier.h"
#include "runtime/core/restore/mappings.h"
#include "runtime/core/restore/open_files.h"
#include "runtime/core/restore/shortcut.h"
#include "runtime/core/zygote.h"

extern "C" {
[[gnu::visibility("hidden")]] extern const uintptr_t __start_rankle_real[];
[[gnu::visibility("hidden")]] extern const uintptr_t __stop_rankle_real[];
}

namespace rankle::runtime {

long (*tracked_syscall)(const RealCall& call);

namespace {

constexpr uint64_t kSchedulesToWarmUp = 32;

// In shared memory, which is never put back.
struct State {
  void* program;  // Stack pointers.
  void* restorer;
  long frozen;
  uintptr_t tls;
  uint64_t patches;
  world::SignalSet blocked;
  bool has_made_calls;  // In this schedule.
  trace::FixedVector<std::span<const uintptr_t>, 1024> symbol_tables;
  alignas(16) char stack[1 << 16];
  Shortcuts shortcuts;
  OpenFiles files;
  Mappings mappings;
};

State& state() { return *reinterpret_cast<State*>(protocol::kRestorerAddress); }

bool notes_traps;  // A child does so too.

void become_plain(uintptr_t its_break) {
  tracked_syscall = nullptr;
  traceless_sys(SYS_brk, its_break);
  OpenFiles::close_those_aside();
}

// These leave nothing in the process. The explorer hears from the callers of those that change a file.
bool needs_no_undoing(const RealCall& call) {
  switch (call.number) {
    case SYS_access:
    case SYS_chmod:
    case SYS_chown:
    case SYS_clock_getres:
    case SYS_clock_gettime:
    case SYS_faccessat:
    case SYS_faccessat2:
    case SYS_fadvise64:
    case SYS_fchmodat:
    case SYS_fchownat:
    case SYS_fstat:
    case SYS_fstatfs:
    case SYS_getcwd:
    case SYS_getegid:
    case SYS_geteuid:
    case SYS_getgid:
    case SYS_getpid:
    case SYS_getrlimit:
    case SYS_gettid:
    case SYS_getuid:
    case SYS_lchown:
    case SYS_link:
    case SYS_linkat:
    case SYS_lstat:
    case SYS_mkdir:
    case SYS_mkdirat:
    case SYS_newfstatat:
    case SYS_pread64:
    case SYS_readlink:
    case SYS_readlinkat:
    case SYS_rename:
    case SYS_renameat:
    case SYS_renameat2:
    case SYS_rmdir:
    case SYS_rt_sigprocmask:  // The mask is always put back.
    case SYS_sched_getaffinity:
    case SYS_stat:
    case SYS_statfs:
    case SYS_statx:
    case SYS_symlink:
    case SYS_symlinkat:
    case SYS_tgkill:
    case SYS_truncate:
    case SYS_uname:
    case SYS_unlink:
    case SYS_unlinkat:
    case SYS_utimensat:
      return true;
    case SYS_futex:  // The unwinder's pthread_once ends with this.
      return call.arg[1] == FUTEX_WAKE_PRIVATE;
    case SYS_prlimit64:
      return call.arg[2] == 0;
    default:
      return false;
  }
}

std::optional<long> fork_plain_child(const RealCall& call) {
  Mappings& mappings = state().mappings;
  mappings.drop_unasked();
  // What the child shares no longer looks written.
  if (call.arg[0] != (CLONE_PARENT | SIGCHLD) || !mappings.pages().find_new()) return std::nullopt;
  const uintptr_t its_break = mappings.asked_break();
  const long pid = call.run();
  if (pid == 0) become_plain(its_break);
  return pid;
}

long track(const RealCall& call) {
  State& self = state();
  const bool maps = changes_mappings(call.number) || call.number == SYS_brk;
  self.has_made_calls |= !maps;
  if (needs_no_undoing(call)) return call.run();
  const std::optional<long> result = maps                       ? self.mappings.change(call)
                                     : call.number == SYS_clone ? fork_plain_child(call)
                                                                : self.files.use(call);
  if (result) return *result;
  stop_restoring();
  return call.run();
}

void find_symbol_tables() {
  auto& tables = state().symbol_tables;
  tables.push_back({__start_rankle_real, __stop_rankle_real});
  Module::for_each([&](const Module& module) {
    constexpr size_t kReservedEntries = 3;
    const auto* table = reinterpret_cast<const uintptr_t*>(module.dynamic(DT_PLTGOT));
    if (table != nullptr && !tables.full())
      tables.push_back({table + kReservedEntries, module.dynamic(DT_PLTRELSZ) / sizeof(Elf64_Rela)});
  });
}

// Looking up a symbol gives the same answer each time, and costs more than a schedule's steps.
void keep_resolved_symbols() {
  Mappings& mappings = state().mappings;
  for (const std::span<const uintptr_t> table : state().symbol_tables) {
    for (const uintptr_t& symbol : table) {
      if (mappings.is_old_code(symbol)) mappings.pages().keep(symbol);
    }
  }
}

bool files_have_changed() { return shared().station.files_changed || shared().station.private_files_changed; }

void await_next_order() {
  auto& world = the_world();
  auto& station = shared().station;
  if (world.state().outcome.ending == world::Ending::kPass && world.order().index < station.last_index &&
      !files_have_changed()) {
    station.passed_steps += world.scene().step;
    ++world.next_order().index;
    return;
  }
  const uint32_t seen = station.again;
  tell_explorer(protocol::Report::kOverStays);
  while (station.again == seen) futex_wait(&station.again, seen);
}

void start() {
  State& self = state();
  find_symbol_tables();
  traceless_sys(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, &self.blocked, sizeof self.blocked);
  self.patches = patches_made();
  if (!self.files.start()) return;
  const long own_map = OpenFiles::open_aside("/proc/self/pagemap");
  const long parents_map = OpenFiles::open_aside(Text<64>("/proc/", self.frozen, "/pagemap").c_str());
  tracked_syscall = track;
  notes_traps = true;
  if (own_map >= 0 && parents_map >= 0 && self.mappings.start(self.frozen, own_map, parents_map)) return;
  become_plain(0);
  notes_traps = false;
}

// The schedule's threads cannot go on after this.
bool undo() {
  State& self = state();
  // It may have ended within a signal's handler.
  if (std::exchange(self.has_made_calls, false))
    traceless_sys(SYS_rt_sigprocmask, SIG_SETMASK, &self.blocked, nullptr, sizeof self.blocked);
  if (!self.files.undo() || !self.mappings.undo()) return false;
  const uint64_t restores = ++shared().station.restores;
  if (std::has_single_bit(restores)) keep_resolved_symbols();
  // The first schedules went deep into their stacks, to look up symbols and to take traps.
  if (restores == kSchedulesToWarmUp) self.mappings.pages().drop_fresh();
  return true;
}

[[noreturn]] void restore_forever() {
  State& self = state();
  auto& world = the_world();
  const ProcessId process = local.process;
  const int32_t pid = shared().station.staying_pid = world.processes()[process].real_pid;
  start();
  for (;;) {
    set_thread_pointer(self.tls);
    rankle_switch_stack(&self.restorer, self.program);
    self.shortcuts.add();
    if (!undo()) break;
    await_next_order();
    self.mappings.pages().restore();
    world.restore(shared().checkpoint);
    world.note_real_pid(process, pid);
  }
  tracked_syscall = nullptr;
  report_schedule();
}

bool can_be_put_back() {
  const auto& world = the_world();
  const bool is_running = world.processes()[local.process].state == world::ProcessState::kRunning;
  // Cutting a file short also takes away the pages that were copied from it.
  return world.state().live_processes == (is_running ? 1 : 0) && patches_made() == state().patches &&
         !(state().mappings.has_private_file() && files_have_changed());
}

}  // namespace

void begin_in_place(long frozen) {
  constexpr int kFlags = MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
  if (sys(SYS_mmap, protocol::kRestorerAddress, sizeof(State), PROT_READ | PROT_WRITE, kFlags, -1, 0) < 0) return;
  State& self = state();
  self.frozen = frozen;
  self.tls = thread_pointer();
  rankle_switch_stack(&self.program, stack_to_start(std::end(self.stack) - sizeof(void*), restore_forever, nullptr));
}

bool runs_in_place() { return tracked_syscall != nullptr; }

void stop_restoring() {
  if (!runs_in_place()) return;
  notes_traps = false;
  state().mappings.drop_unasked();
  become_plain(state().mappings.asked_break());
}

void end_in_place() {
  if (runs_in_place() && can_be_put_back())
    rankle_switch_stack(&threads[local.on_processor].stack_pointer, state().restorer);
}

void note_trapped_call(const Syscall& call) {
  if (notes_traps) state().shortcuts.note(call);
}

}  // namespace rankle::runtime
