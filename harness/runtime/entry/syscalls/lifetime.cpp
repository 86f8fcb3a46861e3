// fork, exit and wait. Every process ends through the world, even one that crashes, so statuses come from there.
#include "runtime/entry/syscalls/lifetime.h"

#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <cerrno>

#include "runtime/base/real.h"
#include "runtime/core/hooks.h"
#include "runtime/core/plain_code.h"
#include "runtime/core/signals.h"
#include "runtime/core/steps.h"
#include "runtime/core/trap.h"
#include "runtime/core/zygote.h"
#include "runtime/entry/syscalls/descriptors.h"
#include "runtime/entry/syscalls/files.h"

namespace rankle::runtime {
namespace {

using world::ProcessState;

// The last line printed, without its numbers, tells one cause of a bad exit status from another.
uint64_t hash_of_last_line() {
  std::string_view text = the_world().journal().output().second;
  while (text.ends_with('\n')) text.remove_suffix(1);
  uint64_t hash = 0;
  for (const char c : text.substr(text.rfind('\n') + 1).substr(0, 40)) {
    if (c == '/') break;  // A temporary name may follow.
    if (c < '0' || c > '9') hash = trace::mix(hash, c);
  }
  return hash;
}

[[noreturn]] void report_failure(ProcessId id, int status) {
  auto& world = the_world();
  world.note_failure(id, status);
  world.journal().add(
      world::Note{.kind = world::NoteKind::kEvidence, .actor = world.current(), .stack = capture_stack()});
  report_finding(trace::FindingKind::kFailure, {},
                 trace::mix(WIFEXITED(status) ? hash_of_last_line() : stack_hash(), status));
}

void begin_child(const Syscall& call, ActorId parent, ProcessId process, long flags) {
  auto& world = the_world();
  const ActorId self = world.processes()[process].main;
  local.process = process;
  local.on_processor = self;
  threads[self] = threads[parent];
  if ((flags & CLONE_CHILD_SETTID) != 0) *call.pointer<int>(3) = world.actors()[self].tid;
  if ((flags & CLONE_CHILD_CLEARTID) != 0) threads[self].clear_tid = call.pointer<int>(3);
  if (call.number == SYS_clone && call.arg[1] != 0) call.context->uc_mcontext.gregs[REG_RSP] = call.arg[1];
  trap_this_kernel_thread();
  await_turn(self);
  begin_actor();
}

// A vfork is made a fork whose parent waits: the child must be able to take steps without its parent's memory.
long create_process(const Syscall& call, long flags) {
  constexpr long kKnown =
      CSIGNAL | CLONE_VM | CLONE_VFORK | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | CLONE_PARENT_SETTID;
  if ((flags & ~kKnown) != 0 || (flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM) {
    lose_control(Text("the program called clone with flags ", flags, ", which are not modelled"));
  }
  auto& world = the_world();
  // On its way here glibc has taken its own locks unseen, and any other thread may have wanted them first.
  if ((flags & CLONE_VFORK) == 0) world.touch_whole_process(local.process);
  step({.kind = OpKind::kProcess, .access = Access::kRead, .object = world.my_process().events, .site = call.site()},
       "fork");
  // The child gets the other threads' locks and data as they are now. After a vfork it may only exec.
  if ((flags & CLONE_VFORK) == 0) world.touch_whole_process(local.process);
  note_plain_code();
  const ActorId parent = world.current();
  const ProcessId id = world.add_process(local.process);
  if (id == kNone) end_schedule(parent);
  io().fork(local.process, id);
  const long pid = fork_for_keeper();
  if (pid < 0) lose_control(Text("fork failed with error ", -pid, "; memory or processes may be short"));
  if (pid == 0) return begin_child(call, parent, id, flags), 0;

  const world::Process& child = world.processes()[id];
  world.note_real_pid(id, static_cast<int32_t>(pid));
  world.note_kernel_state(id, world.my_process().holds_kernel_state);
  if ((flags & CLONE_PARENT_SETTID) != 0) *call.pointer<int>(2) = child.pid;
  if ((flags & CLONE_VFORK) == 0) step({.kind = OpKind::kSpawn, .site = call.site()}, "after fork");
  while ((flags & CLONE_VFORK) != 0 && !child.has_execed && child.state == ProcessState::kRunning) {
    const auto describe = [&](WaitReport& report) { report.blockers.push_back(child.main); };
    wait({.call = "vfork", .object = child.events, .site = call.site(), .describe = describe});
  }
  return child.pid;
}

// Waits for a child as wait4() does with `pid`. Returns its ProcessId, kNone if none is ready, or minus errno.
long await_child(const Syscall& call, int pid, int options) {
  auto& world = the_world();
  const ProcessId named = pid > 0 && !world.settings().first_edition() ? world.find_process(pid) : kNone;
  const bool is_own = named != kNone && world.processes()[named].parent == local.process;
  const ObjectId events = is_own ? world.fate_of(named) : world.my_process().events;
  step({.kind = OpKind::kProcess, .object = events, .site = call.site()}, "waitpid");
  const int group = pid == 0 ? world.my_process().group : -pid;
  const auto matches = [&](const world::Process& child) {
    return child.parent == local.process && child.state != ProcessState::kReaped &&
           (pid == -1 || (pid > 0 ? child.pid == pid : child.group == group));
  };
  const auto describe = [&](WaitReport& report) {
    report.what << "a child process";
    for (const world::Process& child : world.processes()) {
      if (matches(child) && !report.blockers.full()) report.blockers.push_back(child.main);
    }
  };
  for (;;) {
    bool any = false;
    for (ProcessId id = 0; id < world.processes().size(); ++id) {
      const world::Process& child = world.processes()[id];
      if (!matches(child)) continue;
      any = true;
      world.touch(world.fate_of(id), Access::kRead);
      if (child.state != ProcessState::kZombie) continue;
      world.touch(world.my_process().events, Access::kRead);  // A wait for any child may want it too.
      if ((options & WNOWAIT) == 0) world.reap(id);
      return id;
    }
    if (!any) return world.touch(world.my_process().events, Access::kWrite), -ECHILD;
    if ((options & WNOHANG) != 0) return note_poll("a child process"), kNone;
    if (world.has_signal()) return kRestart;
    wait({.call = "waitpid", .object = events, .interruptible = true, .site = call.site(), .describe = describe});
    world.touch(events, Access::kWrite);
  }
}

long wait_for_status(const Syscall& call) {
  const long id = await_child(call, call.integer(0), call.integer(2));
  if (id < 0 || id == kNone) return id < 0 ? id : 0;
  if (auto* status = call.pointer<int>(1)) *status = the_world().processes()[id].status;
  if (auto* usage = call.pointer<rusage>(3)) *usage = {};
  return the_world().processes()[id].pid;
}

long wait_for_info(const Syscall& call) {
  const int type = call.integer(0);
  if (type != P_ALL && type != P_PID && type != P_PGID) return -EINVAL;
  const long id = await_child(call,
                              type == P_ALL   ? -1
                              : type == P_PID ? call.integer(1)
                                              : -call.integer(1),
                              call.integer(3));
  if (id < 0) return id;
  const auto& processes = the_world().processes();
  const siginfo_t info =
      id == kNone ? siginfo_t{} : info_for(world::child_signal(processes[id].pid, processes[id].status));
  if (auto* out = call.pointer<siginfo_t>(2)) *out = info;
  return 0;
}

// glibc's child reports a failed exec through memory that a real vfork would have shared.
int spawn_result(int error, pid_t pid, pid_t* out) {
  if (error != 0) return error;
  const ProcessId id = in_control() ? the_world().find_process(pid) : kNone;
  if (id != kNone) {
    const world::Process& child = the_world().processes()[id];
    if (!child.has_execed && child.status == W_EXITCODE(127, 0)) {
      the_world().reap(id);
      return child.last_errno;
    }
  }
  if (out != nullptr) *out = pid;
  return 0;
}

}  // namespace

void exit_process(int wait_status) {
  auto& world = the_world();
  if (world.over()) end_schedule(world.current());
  if (world.is_failure(local.process, wait_status)) report_failure(local.process, wait_status);
  if (world.state().live_processes > 1) close_all_descriptors();
  world.finish_process(local.process, wait_status);
  leave_process();
}

void exit_with_status(int status, uint64_t site) {
  auto& world = the_world();
  if (world.has_company()) end_startup();
  const ProcessId parent = world.my_process().parent;
  step({.kind = OpKind::kExit, .object = parent == kNone ? kNone : world.fate_of(local.process), .site = site}, "exit");
  note_plain_code();
  if (world.settings().detailed) detail(Text("status ", status & 255));
  exit_process(W_EXITCODE(status & 255, 0));
}

void kill_process(ProcessId id, int signal) {
  auto& world = the_world();
  if (id == local.process) exit_process(signal);
  if (world.is_failure(id, signal)) report_failure(id, signal);
  const int pid = world.processes()[id].real_pid;
  pollfd gone{.fd = static_cast<int>(sys(SYS_pidfd_open, pid, 0)), .events = POLLIN};
  sys(SYS_kill, pid, SIGKILL);
  while (gone.fd >= 0 ? sys(SYS_poll, &gone, 1, -1) < 0 : sys(SYS_kill, pid, 0) == 0) sys(SYS_sched_yield);
  sys(SYS_close, gone.fd);
  world.note_real_pid(id, 0);
  io().exit(id);
  world.finish_process(id, signal);
  if (world.over()) end_schedule(world.current());
}

void die_by_fault() {
  auto& world = the_world();
  detail("killed by the injected fault");
  world.journal().add(world::Note{.kind = world::NoteKind::kEvidence,
                                  .actor = world.current(),
                                  .text = world.journal().intern("killed here by the injected fault"),
                                  .stack = capture_stack()});
  world.note_killed_by_fault();
  exit_process(SIGKILL);
}

Answer on_process_call(Syscall& call) {
  switch (call.number) {
    case SYS_clone:
      return (call.arg[0] & CLONE_THREAD) != 0 ? create_thread(call) : create_process(call, call.arg[0]);
    case SYS_fork:
      return create_process(call, 0);
    case SYS_vfork:
      return create_process(call, CLONE_VFORK);
    case SYS_execve:
    case SYS_execveat:
      return execute(call);
    case SYS_exit:
      exit_thread(call);
    case SYS_exit_group:
      exit_with_status(call.integer(0), call.site());
    case SYS_wait4:
      return wait_for_status(call);
    case SYS_waitid:
      return wait_for_info(call);
    default:
      return std::nullopt;
  }
}

RANKLE_ENTRY int posix_spawn(pid_t* out, const char* path, const posix_spawn_file_actions_t* actions,
                             const posix_spawnattr_t* attributes, char* const* argv, char* const* envp) {
  pid_t pid = 0;
  const int error = RANKLE_REAL(posix_spawn)(&pid, path, actions, attributes, argv, envp);
  return spawn_result(error, pid, out);
}

RANKLE_ENTRY int posix_spawnp(pid_t* out, const char* file, const posix_spawn_file_actions_t* actions,
                              const posix_spawnattr_t* attributes, char* const* argv, char* const* envp) {
  pid_t pid = 0;
  const int error = RANKLE_REAL(posix_spawnp)(&pid, file, actions, attributes, argv, envp);
  return spawn_result(error, pid, out);
}

}  // namespace rankle::runtime
