// The end of a schedule. If it needs a report, the processor goes once round the actors that are left, and each says
// in its own process what it waits for.
#include "runtime/base/buffer.h"
#include "runtime/base/syscall.h"
#include "runtime/core/hooks.h"
#include "runtime/core/steps.h"
#include "runtime/core/zygote.h"

namespace rankle::runtime {
namespace {

using world::ActorState;
using world::Ending;
using world::NoteKind;

bool is_hang(Ending ending) { return ending == Ending::kNothingRuns || ending == Ending::kOnlyPolling; }

void describe(ActorId self) {
  auto& world = the_world();
  const Thread& thread = threads[self];
  world::Actor& actor = world.me();
  const Op& op = world.scene().actors[self].op;
  const bool blocked = actor.state == ActorState::kBlocked && thread.waiting != nullptr;
  // The actor that ended the schedule has long since got the lock that it last asked for.
  const bool is_running = !is_hang(world.state().outcome.ending) && self == world.state().outcome.actor;
  const bool at_lock =
      !is_running && actor.state == ActorState::kReady && op.blocked_by != 0 && !world.scene().can_run(self);
  if (actor.kind == world::ActorKind::kService) actor.hang = world::Hang::kIdle;
  if (actor.kind == world::ActorKind::kService || (!blocked && !at_lock)) return;

  WaitReport report;
  const bool polling = blocked && actor.timer_slot != kNone && actor.timer != world::Timer::kWork &&
                       actor.polls_epoch == world.state().epoch && actor.polls > 1;
  if (polling) report.hang = thread.poll_hang;
  if (blocked) thread.waiting->describe(report);
  if (polling && report.what.size() == 0) report.what << world.journal().text(thread.last_poll);
  const ObjectId object = thread.via != nullptr ? thread.via_object : op.object;
  if (report.blockers.empty() && object != kNone) {
    // Taking a lock that one holds is a deadlock. Waiting on a semaphore that one took last is how signals are made.
    const ActorId owner = world.objects()[object].owner;
    if (owner != kNone && (at_lock || owner != self)) report.blockers.push_back(owner);
  }
  actor.hang = report.hang;
  if (report.hang == world::Hang::kIdle) return;

  actor.place = stack_hash();
  world.journal().add(world::Note{.kind = NoteKind::kWait,
                                  .flag = polling,
                                  .actor = self,
                                  .object = object,
                                  .number = polling ? world.state().last_progress : actor.since,
                                  .text = world.journal().intern(thread.call),
                                  .stack = report.stack != 0 ? report.stack : capture_stack(),
                                  .other_text = world.journal().intern(report.what)});
  for (const ActorId blocker : report.blockers) {
    world.journal().add(world::Note{.kind = NoteKind::kBlocker, .actor = blocker});
  }
  if (world.settings().detailed && is_hang(world.state().outcome.ending)) python::describe_tasks();
}

// Gives the processor to the first live actor from `first` on, or concludes.
[[noreturn]] void pass_on(ActorId self, ActorId first) {
  auto& world = the_world();
  for (ActorId actor = first; actor < world.actors().size(); ++actor) {
    if (world.actors()[actor].state == ActorState::kFinished) continue;
    world.lend_turn(actor);
    if (world.processes()[local.process].state != world::ProcessState::kRunning) hand_over_and_exit();
    hand_over(self);
    describe_and_pass_on(self);
  }
  world.judge_hang();
  report_schedule();
}

}  // namespace

void describe_and_pass_on(ActorId self) {
  describe(self);
  pass_on(self, self + 1);
}

void end_schedule(ActorId self) {
  auto& world = the_world();
  world.conclude();
  const Ending ending = world.state().outcome.ending;
  if (is_hang(ending) || (ending == Ending::kFinding && world.settings().detailed)) pass_on(self, 0);
  report_schedule();
}

void report_finding(trace::FindingKind kind, std::string_view summary, uint64_t cause) {
  the_world().end_with_finding(kind, summary, cause);
  end_schedule(the_world().current());
}

void run_out(std::string_view why) { lose_control(why); }

void lose_control(std::string_view why) {
  auto& world = the_world();
  if (world.settings().detailed) {
    world.journal().add(world::Note{.kind = NoteKind::kEvidence, .actor = world.current(), .stack = capture_stack()});
  }
  world.end(Ending::kLostControl, why);
  end_schedule(world.current());
}

void refuse(std::string_view why) {
  the_world().end(Ending::kWrongSetUp, why);
  end_schedule(the_world().current());
}

}  // namespace rankle::runtime

// std::string_view refers to this, and libstdc++ must not be pulled into a C program for it.
[[gnu::visibility("hidden")]] void out_of_range(const char*, ...) asm("_ZSt24__throw_out_of_range_fmtPKcz");
void out_of_range(const char*, ...) {
  rankle::runtime::lose_control("rankle has a bug: a string was indexed out of range");
}
