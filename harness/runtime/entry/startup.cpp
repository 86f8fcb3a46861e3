// Taking control of a process, when rankle starts it and after each exec.
#include <asm/hwcap2.h>
#include <elf.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <cstdio>

#include "runtime/arch/zydis.h"
#include "runtime/base/real.h"
#include "runtime/base/syscall.h"
#include "runtime/core/hooks.h"
#include "runtime/core/random_instructions.h"
#include "runtime/core/signals.h"
#include "runtime/core/steps.h"
#include "runtime/core/trap.h"
#include "runtime/core/zygote.h"
#include "runtime/entry/syscalls/clock.h"
#include "runtime/entry/syscalls/descriptors.h"
#include "runtime/entry/syscalls/lifetime.h"
#include "runtime/files/route.h"

namespace rankle::runtime {
namespace {

using Main = int(int, char**, char**);
Main* program_main;

uint64_t auxiliary_value(char** envp, uint64_t type) {
  while (*envp != nullptr) ++envp;
  for (auto* entry = reinterpret_cast<Elf64_auxv_t*>(envp + 1); entry->a_type != AT_NULL; ++entry) {
    if (entry->a_type == type) return entry->a_un.a_val;
  }
  return 0;
}

bool map_shared(int fd, uintptr_t address, size_t size) {
  const int flags = MAP_SHARED | MAP_FIXED_NOREPLACE | MAP_NORESERVE;
  if (sys(SYS_mmap, address, size, PROT_READ | PROT_WRITE, flags, fd, 0) != static_cast<long>(address)) return false;
  sys(SYS_madvise, address, size, MADV_DONTDUMP);
  return true;
}

bool join_world() {
  char name[64];
  const long size = sys(SYS_readlink, Text<64>("/proc/self/fd/", protocol::kSharedFd).c_str(), name, sizeof name);
  if (size < 0 || !std::string_view(name, size).starts_with("/memfd:rankle-world")) return false;
  if (!map_shared(protocol::kSharedFd, protocol::kWorldAddress, sizeof(protocol::Shared)) ||
      !map_shared(protocol::kKnowledgeFd, protocol::kKnowledgeAddress, sizeof(search::Knowledge))) {
    constexpr std::string_view kMessage = "rankle: cannot map the shared memory; is `ulimit -v` set?\n";
    sys(SYS_write, 2, kMessage.data(), kMessage.size());
    sys(SYS_exit_group, 127);
  }
  const long pid = sys(SYS_getpid);
  auto& world = the_world();
  for (ProcessId id = 0; id < world.processes().size(); ++id) {
    const world::Process& process = world.processes()[id];
    if (process.real_pid != pid || process.state != world::ProcessState::kRunning) continue;
    local.process = id;
    return true;
  }
  return false;
}

// glibc keeps the thread's id in its control block, where the kernel has put the real one.
int* find_tid_field() {
  auto* words = reinterpret_cast<int*>(thread_pointer());
  const long real = sys(SYS_getpid);
  constexpr int kFirstAfterHeader = 0x2c0 / sizeof(int);
  for (int i = kFirstAfterHeader; i < kFirstAfterHeader + 32; ++i) {
    if (words[i] == real) return &words[i];
  }
  return nullptr;
}

void note_program() {
  char path[4096];
  const std::string_view program(path, std::max(0L, sys(SYS_readlink, "/proc/self/exe", path, sizeof path)));
  auto& world = the_world();
  world::Process& process = world.my_process();
  process.command = world.journal().intern(program);
  if (!world.settings().skip_launcher || local.process >= world.settings().ranks || process.launched) return;
  for (const std::string_view shell : {"/sh", "/bash", "/dash", "/zsh", "/env"}) {
    if (program.ends_with(shell)) return;
  }
  world.note_launched();
}

// Runs before every other constructor, libc's included.
[[gnu::constructor]] void take_control(int, char**, char** envp) {
  if (!join_world()) return;
  auto& world = the_world();
  const world::Process& process = world.processes()[local.process];
  const bool is_new_rank = !process.is_execing;
  const ActorId self = is_new_rank ? process.main : world.current();
  local.on_processor = self;
  local.can_write_fs = (auxiliary_value(envp, AT_HWCAP2) & HWCAP2_FSGSBASE) != 0;
  threads[self] = {.tls = thread_pointer(), .clear_tid = find_tid_field()};
  if (threads[self].clear_tid != nullptr) *threads[self].clear_tid = process.pid;
  sys(SYS_prctl, PR_SET_THP_DISABLE, 1);  // A schedule copies or restores each page that it writes.
  // The loader has taken its stack guard from these bytes. The program may take a seed.
  const uint64_t seed = trace::mix(world.settings().seed, local.process);
  const uint64_t random_bytes[] = {seed, trace::mix(seed, 1)};
  std::memcpy(reinterpret_cast<void*>(auxiliary_value(envp, AT_RANDOM)), random_bytes, sizeof random_bytes);
  catch_real_signals();
  take_over_clocks(auxiliary_value(envp, AT_SYSINFO_EHDR));
  const char* const no_decoder = load_zydis();
  const bool trapping = start_trapping();
  local.controlled = true;

  world::before_search = freeze_if_search_begins;
  if (is_new_rank) {
    admit_other_processes();
    arrive();
    if (self == 0) {
      await_arrivals(world.settings().ranks);
    } else {
      await_turn(self);
    }
  }
  if (!trapping) refuse("this kernel lets rankle catch no system calls; run `rankle doctor`");
  if (no_decoder != nullptr) refuse(no_decoder);
  take_over_random_instructions();
  if (is_new_rank && self == 0) {
    private_files::start();
    step({.kind = OpKind::kStart}, "start");
  } else if (is_new_rank) {
    begin_actor();
  }
  note_program();
  adopt_descriptors();
  finish_exec();
  sanitizers::attach();
}

int controlled_main(int argc, char** argv, char** envp) {
  // What was printed before a hang or a crash belongs in the report.
  if (descriptor(1).kind == DescriptorKind::kOutput) setvbuf(stdout, nullptr, _IOLBF, 0);
  python::attach();
  return program_main(argc, argv, envp);
}

}  // namespace

RANKLE_ENTRY int __libc_start_main(Main* main, int argc, char** argv, void* init, void* fini, void* loader_fini,
                                   void* stack_end) {
  program_main = main;
  return RANKLE_REAL(__libc_start_main)(local.controlled ? controlled_main : main, argc, argv, init, fini, loader_fini,
                                        stack_end);
}

}  // namespace rankle::runtime
