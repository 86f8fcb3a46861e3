#include "runtime/core/zygote.h"

#include <sched.h>
#include <sys/prctl.h>

#include "runtime/base/syscall.h"
#include "runtime/core/carrier.h"
#include "runtime/core/hooks.h"
#include "runtime/core/restore/in_place.h"
#include "runtime/core/trap.h"

namespace rankle::runtime {
namespace {

// What a process must have read before the explorer hears that it is frozen.
struct Post {
  protocol::Slot& slot = shared().station.slots[shared().station.next_slot];
  uint32_t served = slot.calls;
  uint32_t tenancy = slot.tenancy;
};

Post take_post() {
  if (!save_kernel_state()) shared().station.declined = true;
  return {};
}

// Returns in each child, or in this process if the explorer does not keep it.
void fork_on_request(Post post) {
  for (bool is_first = true;; ++post.served, is_first = false) {
    while (post.slot.calls == post.served) futex_wait(&post.slot.calls, post.served);
    if (post.slot.tenancy != post.tenancy) traceless_sys(SYS_exit_group, 0);
    if (!post.slot.is_kept) return forget_kernel_state(), arrive();
    if (!is_first) restore_kernel_state();
    const long pid = fork_for_keeper();
    if (pid == 0) break;
    if (pid > 0) continue;
    the_world().end(world::Ending::kLostControl, Text("fork failed with error ", -pid, "; memory may be short"));
    tell_explorer(protocol::Report::kOver);
  }
  the_world().note_real_pid(local.process, static_cast<int32_t>(sys(SYS_getpid)));
  trap_this_kernel_thread();
  arrive();
}

void freeze() {
  auto& world = the_world();
  auto& station = shared().station;
  station.checkpoint_at = station.snapshot_at = protocol::kNever;
  station.declined = false;
  for (ProcessId id = 0; id < world.processes().size(); ++id) {
    const world::Process& process = world.processes()[id];
    if (id == local.process || process.state != world::ProcessState::kRunning) continue;
    give_baton(world.baton_of(process.main), kBatonFreeze);
  }
  const Post post = take_post();
  await_arrivals(world.state().live_processes - 1);
  const long frozen = sys(SYS_getpid);
  tell_explorer(protocol::Report::kFrozen);
  fork_on_request(post);
  await_arrivals(world.state().live_processes);
  const bool alone = world.state().live_processes == 1 && !world.settings().kernel_threads && !sanitizers::is_running();
  if (alone && station.try_in_place) begin_in_place(frozen);
}

}  // namespace

long admit_other_processes() { return sys(SYS_prctl, PR_SET_PTRACER, shared().station.keeper); }

long fork_for_keeper() {
  // Debuggers follow plain forks.
  const long pid = the_world().settings().kernel_threads ? sys(SYS_fork) : sys(SYS_clone, CLONE_PARENT | SIGCHLD);
  if (pid == 0) admit_other_processes();
  return pid;
}

void arrive() {
  // The one who waits has arrived too, or waits for all but itself.
  const uint32_t processes = the_world().state().live_processes;
  if (++shared().station.arrived + 1 >= processes && processes > 1) futex_wake(&shared().station.arrived);
}

void await_arrivals(uint32_t processes) {
  auto& arrived = shared().station.arrived;
  for (uint32_t count = 0; (count = arrived) < processes;) futex_wait(&arrived, count);
  arrived = 0;
}

void serve_forks() {
  const Post post = take_post();
  arrive();
  fork_on_request(post);
}

void freeze_at_checkpoint() { freeze(); }

void freeze_if_search_begins() {
  if (shared().station.checkpoint_at == protocol::kWhenSearchBegins && the_world().can_freeze()) freeze();
}

void freeze_for_snapshot() {
  if (!the_world().follows_script() || runs_in_place()) {
    shared().station.snapshot_at = protocol::kNever;
  } else if (the_world().can_freeze()) {
    freeze();
  }
}

void report_schedule() {
  end_in_place();
  auto& world = the_world();
  const bool alive = world.processes()[local.process].state == world::ProcessState::kRunning;
  local.controlled = false;
  tell_explorer(protocol::Report::kOver);
  if (!alive) traceless_sys(SYS_exit_group, 0);
  for (;;) traceless_sys(SYS_pause);
}

}  // namespace rankle::runtime
