// Process ids, groups and the machine's size, which are the same in every run.
#include <sched.h>
#include <sys/prctl.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "runtime/base/real.h"
#include "runtime/core/call.h"
#include "runtime/core/steps.h"
#include "runtime/core/zygote.h"
#include "runtime/entry/syscalls/files.h"

extern "C" long __sysconf(int name);

namespace rankle::runtime {
namespace {

constexpr int32_t kPidOfRankle = world::kFirstPid - 1;

const world::Process* process_with(int pid) {
  const ProcessId id = pid == 0 ? local.process : the_world().find_process(pid);
  return id == kNone ? nullptr : &the_world().processes()[id];
}

long parent_pid(const Syscall& call) {
  auto& world = the_world();
  if (local.process < world.settings().ranks) return kPidOfRankle;
  step({.kind = OpKind::kProcess, .access = Access::kRead, .site = call.site()}, "getppid");
  const ProcessId parent = world.my_process().parent;
  return parent == kNone ? 1 : world.processes()[parent].pid;
}

long get_affinity(const Syscall& call) {
  const uint32_t cpus = the_world().settings().cpus;
  const long bytes = (cpus + 63) / 64 * 8;
  if (call.arg[1] < bytes) return -EINVAL;
  auto* mask = call.pointer<uint8_t>(2);
  std::memset(mask, 0, bytes);
  for (uint32_t cpu = 0; cpu < cpus; ++cpu) mask[cpu / 8] |= 1 << cpu % 8;
  return bytes;
}

// SCHED_OTHER with a nice value of 0 is all zeros, after the size.
long get_attributes(const Syscall& call) {
  constexpr uint32_t kFirstSize = 48, kWholeSize = 56;
  const uint32_t size = std::min<uint32_t>(call.arg[2], kWholeSize);
  if (call.arg[1] == 0 || size < kFirstSize || call.integer(3) != 0) return -EINVAL;
  std::memset(call.pointer<void>(1), 0, size);
  *call.pointer<uint32_t>(1) = size;
  return 0;
}

long control_process(const Syscall& call) {
  auto& world = the_world();
  switch (call.integer(0)) {
    case PR_SET_NAME:
      world.me().name = world.journal().intern(Text<16>(call.pointer<const char>(1)));
      return 0;
    case PR_SET_PDEATHSIG:
      world.my_process().parent_death_signal = call.integer(1);
      return 0;
    case PR_SET_TSC:
    case PR_SET_SECCOMP:
    case PR_SET_SYSCALL_USER_DISPATCH:
    case PR_SET_CHILD_SUBREAPER:
      lose_control(Text("the program called prctl option ", call.integer(0), ", which is not modelled"));
    case PR_SET_DUMPABLE:
      return 0;
    case PR_SET_PTRACER:
      return admit_other_processes();
    default:
      return call.run();
  }
}

}  // namespace

Answer on_identity_call(Syscall& call) {
  auto& world = the_world();
  world::Process& self = world.my_process();
  switch (call.number) {
    case SYS_getpid:
      return self.pid;
    case SYS_gettid:
      return world.me().tid;
    case SYS_set_tid_address:
      this_thread().clear_tid = call.pointer<int>(0);
      return world.me().tid;
    case SYS_getppid:
      return parent_pid(call);
    case SYS_getpgrp:
      return self.group;
    case SYS_getpgid:
    case SYS_getsid:
    case SYS_setpgid: {
      const world::Process* process = process_with(call.integer(0));
      if (process == nullptr) return -ESRCH;
      if (call.number != SYS_setpgid) return call.number == SYS_getsid ? process->session : process->group;
      world.set_group(world.find_process(process->pid), call.integer(1) == 0 ? process->pid : call.integer(1));
      return 0;
    }
    case SYS_setsid:
      return self.group = self.session = self.pid;
    case SYS_prctl:
      return control_process(call);
    case SYS_prlimit64:
      return process_with(call.integer(0)) == &self ? sys(SYS_prlimit64, 0, call.arg[1], call.arg[2], call.arg[3])
                                                    : -EPERM;
    case SYS_sched_getaffinity:
      return get_affinity(call);
    case SYS_getcpu:
      for (const int index : {0, 1}) {
        if (auto* out = call.pointer<unsigned>(index)) *out = 0;
      }
      return 0;
    case SYS_sched_getparam:
      *call.pointer<int>(1) = 0;
      return 0;
    case SYS_sched_getattr:
      return get_attributes(call);
    case SYS_getpriority:
      return 20;  // The kernel's code for a nice value of 0.
    // The strategy decides who runs, so these are accepted and have no effect.
    case SYS_ioprio_set:
    case SYS_sched_getscheduler:
    case SYS_sched_setaffinity:
    case SYS_sched_setattr:
    case SYS_sched_setparam:
    case SYS_sched_setscheduler:
    case SYS_setpriority:
      return 0;
    case SYS_sysinfo:
      *call.pointer<struct sysinfo>(0) = {
          .uptime = 1000, .totalram = 1UL << 36, .freeram = 1UL << 35, .procs = 1, .mem_unit = 1};
      return 0;
    default:
      return std::nullopt;
  }
}

RANKLE_ENTRY int get_nprocs() noexcept {
  return in_control() ? static_cast<int>(the_world().settings().cpus) : RANKLE_REAL(get_nprocs)();
}

RANKLE_ENTRY int get_nprocs_conf() noexcept { return in_control() ? get_nprocs() : RANKLE_REAL(get_nprocs_conf)(); }

// Allocators ask before they can allocate, which dlsym might, so glibc's other name for this function is used.
RANKLE_ENTRY long sysconf(int name) noexcept {
  const bool counts_processors = name == _SC_NPROCESSORS_ONLN || name == _SC_NPROCESSORS_CONF;
  return counts_processors && in_control() ? get_nprocs() : __sysconf(name);
}

}  // namespace rankle::runtime
