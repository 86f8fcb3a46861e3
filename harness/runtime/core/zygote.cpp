#include "runtime/core/zygote.h"

#include <sys/prctl.h>

#include "runtime/base/syscall.h"
#include "runtime/core/carrier.h"
#include "runtime/core/hooks.h"
#include "runtime/core/in_place.h"
#include "runtime/core/trap.h"

namespace rankle::runtime {
namespace {

// Returns in each child.
void fork_on_request(uint32_t served) {
  auto& station = shared().station;
  for (;; ++served) {
    while (station.forks == served) futex_wait(&station.forks, served);
    const long pid = sys(SYS_fork);
    if (pid == 0) break;
    if (pid > 0) continue;
    the_world().end(world::Ending::kLostControl, Text("fork failed with error ", -pid, "; memory may be short"));
    tell_explorer(protocol::Report::kOver);
  }
  the_world().note_real_pid(local.process, static_cast<int32_t>(sys(SYS_getpid)));
  restore_file_offsets();
  trap_this_kernel_thread();
  arrive();
}

}  // namespace

void arrive() {
  ++shared().station.arrived;
  if (the_world().state().live_processes > 1) futex_wake(&shared().station.arrived);
}

void await_arrivals(uint32_t processes) {
  auto& arrived = shared().station.arrived;
  for (uint32_t count = 0; (count = arrived) < processes;) futex_wait(&arrived, count);
  arrived = 0;
}

void serve_forks() {
  save_file_offsets();
  const uint32_t served = shared().station.forks;
  arrive();
  fork_on_request(served);
}

void freeze() {
  auto& world = the_world();
  for (ProcessId id = 0; id < world.processes().size(); ++id) {
    const world::Process& process = world.processes()[id];
    if (id == local.process || process.state != world::ProcessState::kRunning) continue;
    give_baton(world.baton_of(process.main), kBatonFreeze);
  }
  await_arrivals(world.state().live_processes - 1);
  save_file_offsets();
  const uint32_t served = shared().station.forks;
  sys(SYS_prctl, PR_SET_PTRACER, sys(SYS_getpid));  // Where Yama is on, this lets the forks read their first pages.
  tell_explorer(protocol::Report::kFrozen);
  fork_on_request(served);
  await_arrivals(world.state().live_processes);
  const bool alone = world.state().live_processes == 1 && !world.settings().kernel_threads && !sanitizers::is_running();
  if (alone && shared().station.try_in_place) begin_in_place();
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
