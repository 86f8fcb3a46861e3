// What this kernel and this installation offer.
#include <asm/hwcap2.h>
#include <fmt/core.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "explorer/explorer.h"
#include "tools/rankle/doctor.h"

namespace rankle::tools {
namespace {

// For probes that would change this process. A container's filter may also kill whoever tries.
bool works_in_child(bool (*probe)()) {
  const pid_t child = fork();
  if (child == 0) _exit(probe() ? 0 : 1);
  int status = 1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

bool can_trap_system_calls() { return prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0) == 0; }
bool can_fix_addresses() { return personality(ADDR_NO_RANDOMIZE) != -1; }
bool can_mount_privately() { return unshare(CLONE_NEWNS) == 0 || unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0; }
bool can_trace() { return ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0; }

bool can_count_branches() {
  perf_event_attr counter{};
  counter.size = sizeof counter;
  counter.type = PERF_TYPE_HARDWARE;
  counter.config = PERF_COUNT_HW_BRANCH_INSTRUCTIONS;
  counter.exclude_kernel = 1;
  return syscall(SYS_perf_event_open, &counter, 0, -1, -1, 0) >= 0;
}

Diagnosis feature(const char* topic, bool present, const char* loss) {
  return {present ? Health::kOk : Health::kNote, topic, present ? "available" : loss};
}

Diagnosis temporary_folder() {
  const char* chosen = std::getenv("TMPDIR");
  const std::string folder = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  struct statvfs mount {};
  if (access(folder.c_str(), W_OK | X_OK) != 0 || statvfs(folder.c_str(), &mount) != 0) {
    return {Health::kProblem, "Temporary folder", folder + " cannot be written; set TMPDIR to one that can"};
  }
  if ((mount.f_flag & ST_NOEXEC) != 0) {
    return {Health::kNote, "Temporary folder",
            folder + " is mounted noexec, so a program cannot load what it compiles there; set TMPDIR to another"};
  }
  return {Health::kOk, "Temporary folder", folder};
}

Diagnosis cores() {
  cpu_set_t usable;
  const int count = sched_getaffinity(0, sizeof usable, &usable) == 0 ? CPU_COUNT(&usable) : 1;
  return {Health::kOk, "Cores", fmt::format("{} usable", count)};
}

Diagnosis debugger(const char* name, bool machine_allows, const char* obstacle) {
  const std::optional<std::string> path = find_on_path(name);
  const std::string topic = fmt::format("replay --{}", name);
  if (!machine_allows) return {Health::kNote, topic, obstacle};
  if (!path) return {Health::kNote, topic, fmt::format("{} is not on PATH; install it", name)};
  return {Health::kOk, topic, *path};
}

bool has_virtual_gpus() {
  try {
    return access((explorer::library_folder() + "/gpu/preload.txt").c_str(), R_OK) == 0;
  } catch (const trace::UsageError&) {
    return false;  // The trial run says what is missing.
  }
}

}  // namespace

std::vector<Diagnosis> examine_machine() {
  return {
      feature("Syscall User Dispatch", works_in_child(can_trap_system_calls),
              "missing (it needs Linux 5.11): a seccomp filter stands in, and misses system calls from generated code"),
      feature("Mount namespaces", works_in_child(can_mount_privately),
              "refused, as in many containers: TMPDIR's path differs between runs"),
      feature("Fixed addresses", works_in_child(can_fix_addresses),
              "personality(ADDR_NO_RANDOMIZE) is refused, as in some containers: a program that orders things "
              "by address may not replay"),
      feature("FSGSBASE", (getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) != 0, "missing: switching threads is slower"),
      feature("Virtual GPUs", has_virtual_gpus(), "left out of this build; build with the CUDA toolkit and NCCL"),
      temporary_folder(),
      cores(),
      debugger("gdb", works_in_child(can_trace), "ptrace is refused here; a container needs SYS_PTRACE"),
      debugger("rr", works_in_child(can_count_branches), "no hardware counters here; use --gdb with --stop-at"),
      trial_run("A shell pipeline", {"/bin/sh", "-c", "echo rankle | read word"}, 0),
  };
}

}  // namespace rankle::tools
