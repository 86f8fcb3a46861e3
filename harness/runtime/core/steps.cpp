// Taking steps and waiting.
#include "runtime/core/steps.h"

#include "runtime/base/syscall.h"
#include "runtime/core/hooks.h"
#include "runtime/core/points.h"
#include "runtime/core/signals.h"
#include "runtime/core/spin/spin.h"
#include "runtime/core/survey.h"
#include "runtime/core/trap.h"
#include "runtime/core/zygote.h"

namespace rankle::runtime {

namespace {

using world::Timer;

// A call that releases something takes a step before and one after, and one stack serves both.
world::StackId stack_of_step(const Op& op) {
  struct Last {
    uint64_t step;
    uint64_t site;
    world::StackId stack;
  };
  static Last lasts[trace::kMaxActors];
  auto& world = the_world();
  Last& last = lasts[world.current()];
  const bool follows =
      op.kind == OpKind::kProceed && op.site != 0 && op.site == last.site && last.step + 1 == world.me().steps;
  last = {world.me().steps, op.kind == OpKind::kProceed ? 0 : op.site, follows ? last.stack : capture_stack()};
  return last.stack;
}

[[gnu::noinline]] void journal_step(ActorId self) {
  auto& world = the_world();
  const Op& op = world.scene().actors[self].op;
  if (world.scene().step - 1 == world.settings().stop_at) stop_for_debugger();
  if (!world.is_journalled()) return;
  // Stacks are slow, and nobody reads those of a long start-up, or of steps that later ones push out of the journal.
  constexpr uint64_t kMostThatStay = world::Journal::kKeptSteps * 9 / 8;  // A few steps leave no record.
  const bool with_stack = (world.state().searching || world.me().quiet == 0) &&
                          world.state().journalled_steps + kMostThatStay >= world.settings().journalled_steps;
  world.journal().add(world::StepRecord{.index = world.scene().step - 1,
                                        .time = world.now(),
                                        .actor = self,
                                        .kind = op.kind,
                                        .preempts = world.state().last_step_preempted,
                                        .object = op.kind == OpKind::kStart ? kNone : op.object,
                                        .call = world.journal().intern(threads[self].call),
                                        .stack = with_stack ? stack_of_step(op) : 0});
}

void resume(ActorId self) {
  auto& world = the_world();
  if (world.over()) describe_and_pass_on(self);
  threads[self].clock_reads = 0;
  if (sanitizers::on_resume != nullptr) sanitizers::on_resume();
  if (survey::is_on()) survey::watch();
  if (world.settings().detailed) journal_step(self);
}

// Lets the world pick, and returns when it has picked the caller.
void run_others(const char* call) {
  auto& world = the_world();
  const ActorId self = world.current();
  threads[self].call = call;
  if (points::due) points::patch();
  if (!world.state().searching) {
    if (world.scene().step == shared().station.checkpoint_at) freeze_at_checkpoint();
  } else if (world.scene().step >= shared().station.snapshot_at) {
    freeze_for_snapshot();
  }
  const ActorId next = world.next();
  if (next == kNone) end_schedule(self);
  if (next != self) hand_over(self);
  resume(self);
}

// Ranks that wait for each other often fail by a timeout, and have left those waits when the first of them exits.
void note_long_wait() {
  constexpr Nanos kLong = 10 * trace::kSecond;
  auto& world = the_world();
  const Nanos waited = world.now() - world.me().since;
  if (waited < kLong || world.settings().ranks == 1 || world.current() >= world.settings().ranks) return;
  world.journal().add(
      world::Note{.kind = world::NoteKind::kEvidence,
                  .actor = world.current(),
                  .number = waited,
                  .text = world.journal().intern(Text("had waited here for ", waited / trace::kSecond, "s")),
                  .stack = capture_stack()});
}

[[gnu::noinline]] void offer_kill(trace::ChoiceKind kind = trace::ChoiceKind::kKill) {
  auto& world = the_world();
  for (const trace::Fault& fault : world.settings().faults) {
    const bool applies = fault.kind == trace::FaultKind::kKill && !fault.in_collective &&
                         local.process < world.settings().ranks &&
                         (fault.rank < 0 ? !world.state().killed_any : fault.rank == static_cast<int>(local.process));
    if (!applies || world.choose(kind, 2) == 0) continue;
    shared().station.faults_struck |= 1U << (&fault - world.settings().faults.begin());
    die_by_fault();
  }
}

[[gnu::noinline]] void stand_still(Nanos delay) {
  auto& world = the_world();
  if (world.settings().detailed) {
    const Text<64> length = delay < trace::kMillisecond
                                ? Text<64>(delay / trace::kMicrosecond, "us")
                                : Text<64>((delay + trace::kMillisecond / 2) / trace::kMillisecond, "ms");
    detail(Text("held up for ", length.view()));
    world.journal().add(world::Note{.kind = world::NoteKind::kEvidence,
                                    .actor = world.current(),
                                    .text = world.journal().intern(Text("was held up here for ", length.view())),
                                    .stack = capture_stack()});
  }
  const Wake wake = world.me().wake;
  const char* call = this_thread().call;
  // A signal ends a wait, but not a hold-up.
  for (const Nanos end = world.now() + delay; world.now() < end;) {
    world.block(kNone, end, Timer::kWork, 0);
    run_others("a hold-up");
  }
  world.me().wake = wake;
  this_thread().call = call;
}

// The caller has just been picked. Returns whether others have run since.
[[gnu::always_inline]] inline bool offer_hold_up() {
  bool held = false;
  for (Nanos delay = 0; (delay = the_world().hold_up()) != 0; held = true) stand_still(delay);
  return held;
}

[[gnu::noinline]] bool offer_slow_write(const char* call) {
  const Nanos delay = the_world().hold_up_writer(std::string_view(call).starts_with("open"));
  if (delay != 0) stand_still(delay);
  return delay != 0;
}

bool must_give_way(const Op& op) {
  return op.kind == OpKind::kYield || (op.blocked_by != 0 && (the_world().held(op.object) & op.blocked_by) != 0);
}

[[gnu::always_inline]] inline bool take_turn(const Op& op, const char* call, Nanos deadline) {
  auto& world = the_world();
  if (world.me().hides_steps && !must_give_way(op)) return false;
  if (python::before_step != nullptr && !python::before_step(&op)) {
    if (op.object != kNone) world.touch(op.object, op.access);
    return false;
  }
  if (spin::is_suspected(spin::Lap::kStep, world.me().streak) && !op.minor) spin::give_way(call, op.site);
  if (op.minor && !world.settings().detailed && !world.has_signal() && world.take_minor_step(op)) {
    this_thread().clock_reads = 0;
    if (!offer_hold_up()) return false;
  }
  for (;;) {
    if (deadline == kForever) {
      world.announce(op);
    } else {
      world.announce_until(op, deadline);
    }
    run_others(call);
    if (offer_hold_up()) continue;  // Its lock may have been taken.
    const bool changes_file = op.kind == OpKind::kFile && op.access == Access::kWrite;
    if (changes_file && offer_slow_write(call)) continue;
    if (world.state().kill_pending && !op.minor)
      offer_kill(changes_file ? trace::ChoiceKind::kKillAtFile : trace::ChoiceKind::kKill);
    if (!world.has_signal()) return deadline != kForever && world.me().wake == Wake::kTimeout;
    handle_signals();
  }
}

}  // namespace

bool controlled() { return in_control(); }

void step(const Op& op, const char* call) { take_turn(op, call, kForever); }

bool step_until(const Op& op, const char* call, Nanos deadline) { return take_turn(op, call, deadline); }

void offer_slow_unlock() {
  if (const Nanos delay = the_world().hold_up_unlocker(); delay != 0) stand_still(delay);
}

void step_after_release(const char* call, uint64_t site) {
  if (the_world().state().searching) step({.kind = OpKind::kProceed, .minor = true, .site = site}, call);
}

Wake wait(const Waiting& waiting) {
  auto& world = the_world();
  if (python::before_step != nullptr) python::before_step(nullptr);
  Wake wake = Wake::kInterrupted;
  if (!world.has_signal()) {
    Thread& thread = this_thread();
    thread.waiting = &waiting;
    world.me().address = reinterpret_cast<uintptr_t>(waiting.address);
    world.me().interests = waiting.interests;
    world.me().hang = thread.poll_hang;
    world.block(waiting.object, waiting.deadline, waiting.timer, waiting.site);
    run_others(waiting.call);
    thread.waiting = nullptr;
    wake = world.me().wake;
    if (world.settings().detailed && waiting.timer == Timer::kTimeout) note_long_wait();
    if (wake == Wake::kWoken) thread.poll_hang = world::Hang::kPlain;
    if (offer_hold_up() && waiting.object != kNone) world.touch(waiting.object, Access::kRead);
    if (world.state().kill_pending && world.state().idle_polls <= 1) offer_kill();
  }
  if (waiting.interruptible || !world.has_signal()) return wake;
  handle_signals();
  return wake == Wake::kTimeout ? wake : Wake::kWoken;
}

void yield(const char* call, uint64_t site) {
  auto& world = the_world();
  if (python::is_spinning_on_lock()) return;
  if (world.yield_must_wait()) {
    wait({.call = call, .deadline = world.now() + trace::kMicrosecond, .timer = Timer::kYield, .site = site});
  } else {
    step({.kind = OpKind::kYield, .site = site}, call);
  }
}

void hide_steps(bool on) {
  world::Actor& actor = the_world().me();
  actor.hides_steps = on;
  actor.quiet += on ? 1 : -1;
}

void end_startup() {
  if (the_world().state().searching) return;
  if (python::before_step != nullptr) python::before_step(nullptr);
  the_world().end_startup();
}

void begin_actor() {
  const ActorId self = the_world().current();
  threads[self].call = "start";
  resume(self);
  offer_hold_up();
  if (the_world().has_signal()) handle_signals();
}

void leave_thread() {
  const ActorId self = the_world().current();
  the_world().finish_actor(self);
  run_others("exit");
  __builtin_unreachable();
}

void leave_process() {
  const ActorId self = the_world().current();
  if (the_world().next() == kNone) end_schedule(self);
  hand_over_and_exit();
}

void detail(std::string_view text) {
  auto& world = the_world();
  if (!world.settings().detailed || world.journal().kept_steps() == 0) return;
  world::StepRecord& record = world.journal().last_step();
  if (record.index == world.scene().step - 1) record.detail = world.journal().intern(text);
}

void note_poll(std::string_view what, world::Hang hang) {
  this_thread().poll_hang = hang;
  if (the_world().settings().detailed) this_thread().last_poll = the_world().journal().intern(what);
}

void mark_next_thread(world::ActorKind kind, std::string_view name) {
  this_thread().next_kind = kind;
  this_thread().next_name = the_world().journal().intern(name);
}

}  // namespace rankle::runtime
