// Who takes the next step, and the other choices.
#include "world/text.h"
#include "world/world.h"

namespace rankle::world {
namespace {

using trace::ChoiceKind;

constexpr uint32_t kSettlingPolls =
    2000;  // How long start-up waits for background threads that spin before they sleep.

}  // namespace

void World::make_runnable(ActorId actor) {
  search::Contender& contender = scene.actors[actor];
  contender.at_gate = false;
  if (contender.slot == kNone) {
    contender.slot = scene.runnable.size();
    scene.runnable.push_back(actor);
  }
  if (state.searcher_on) searcher.on_ready(scene, actor);
}

void World::remove_runnable(ActorId actor) {
  const uint32_t slot = scene.actors[actor].slot;
  if (slot == kNone) return;
  const ActorId moved = scene.runnable.back();
  scene.runnable[slot] = moved;
  scene.actors[moved].slot = slot;
  scene.runnable.pop_back();
  scene.actors[actor].slot = kNone;
}

void World::announce(const Op& op) {
  scene.actors[current()].op = op;
  if (state.searcher_on) {
    searcher.on_ready(scene, current());
  } else if (state.hold_current) {
    hold(current());
  }
}

void World::announce_until(const Op& op, Nanos deadline) {
  me().wake = Wake::kWoken;
  if (deadline != kForever) start_timer(current(), deadline, Timer::kTimeout);
  announce(op);
}

void World::block(ObjectId object, Nanos deadline, Timer timer, uint64_t site) {
  Actor& actor = me();
  const bool may_end_early =
      settings.early_timeouts && (timer == Timer::kTimeout || timer == Timer::kSleep) && deadline != kForever;
  const bool ends_early = may_end_early && choose(ChoiceKind::kEarlyTimeout, 2) == 1;
  scene.actors[current()].op = {.kind = OpKind::kResume, .access = Access::kRead, .object = object, .site = site};
  actor.state = ActorState::kBlocked;
  actor.since = state.now;
  actor.streak = 0;
  actor.timer = timer;
  actor.settling &= timer == Timer::kYield || timer == Timer::kFairness || actor.quiet > 0 || has_company();
  state.hold_current = false;
  if (object != kNone) {
    touch(object, object == state.io ? Access::kRead : Access::kWrite);
    enqueue(object, current());
  }
  if (deadline != kForever) start_timer(current(), deadline, timer);
  if (ends_early) {
    make_runnable(current());  // If it is picked while still blocked, its time is up.
  } else {
    remove_runnable(current());
  }
}

void World::hold(ActorId actor) {
  remove_runnable(actor);
  actors[actor].state = ActorState::kHeld;
  state.hold_current = false;
  ++state.held;
}

void World::end_startup() { state.hold_current = !state.searching && me().quiet == 0 && !me().settling; }

void World::begin_search() {
  state.searching = true;
  state.search_began_at = scene.step;
  state.hold_current = false;
  state.busy_steps = 0;
  for (ActorId id = 0; state.held > 0; ++id) {
    if (actors[id].state != ActorState::kHeld) continue;
    actors[id].state = ActorState::kReady;
    make_runnable(id);
    --state.held;
  }
  if (order.mode != Mode::kSearch) return;
  searcher.begin(order.strategy, settings.seed, order.index, *knowledge_, scene);
  state.searcher_on = true;
}

bool World::can_fork() const {
  for (ProcessId id = 0; id < processes.size(); ++id) {
    const Process& process = processes[id];
    if (process.state != ProcessState::kRunning) continue;
    if (id >= settings.ranks || process.holds_kernel_state) return false;
  }
  return processes[actors[current()].process].state == ProcessState::kRunning &&
         (!settings.kernel_threads || actors.size() == processes.size());
}

ActorId World::pick_without_preempting() {
  if (scene.can_run(current())) return current();
  while (!scene.runnable.empty()) {
    // Round robin, so that a script's tail is fair.
    ActorId best = scene.runnable[0];
    for (const ActorId actor : scene.runnable) {
      if (actor - current() < best - current()) best = actor;
    }
    if (scene.can_run(best)) return best;
    wait_at_gate(best);
  }
  return kNone;
}

ActorId World::pick_from_script() {
  const auto& turns = order.script.turns;
  for (; state.turn < turns.size(); ++state.turn, state.turn_steps = 0) {
    const trace::Turn& turn = turns[state.turn];
    if (state.turn_steps >= turn.steps) continue;
    if (turn.actor < actors.size() && scene.can_run(turn.actor)) return turn.actor;
    if (pick_without_preempting() == kNone) return kNone;  // Time has to pass first.
    if (order.mode != Mode::kReplay) continue;
    end(Ending::kLeftSchedule, Text("at step ", scene.step, " the schedule runs an actor that cannot run"));
    return kNone;
  }
  state.script_done = true;
  state.hash_after_script = state.trace_hash;
  return kNone;
}

ActorId World::pick() {
  if (!state.searching) return pick_without_preempting();
  const bool stays = me().quiet > 0 && scene.can_run(current());
  // Whether a quiet section is cut here depends on the lock, so the step has looked at it.
  if (const Op& op = scene.actors[current()].op; me().quiet > 0 && !stays && op.blocked_by != 0)
    touch(op.object, op.access);
  if (!state.script_done) {
    const ActorId scripted = pick_from_script();
    if (stays && scripted != current()) return current();
    if (scripted != kNone) ++state.turn_steps;
    if (!state.script_done) return scripted;
  }
  if (stays || !state.searcher_on) return pick_without_preempting();
  while (!scene.runnable.empty()) {
    const ActorId actor = searcher.pick(scene);
    if (actor == kNone) {
      end(Ending::kRedundant);
      break;
    }
    if (scene.can_run(actor)) return actor;
    wait_at_gate(actor);
  }
  return kNone;
}

ActorId World::next() {
  if (!state.searching && can_fork()) state.last_clean_step = scene.step;
  if (++state.busy_steps % kStepsPerTick == 0) age();
  while (!over()) {
    if (const ActorId actor = pick(); actor != kNone) {
      take_step(actor);
      return over() ? kNone : actor;
    }
    if (over()) break;
    if (state.searcher_on) searcher.on_idle(scene);
    const Actor* sleeper = timers_.empty() ? nullptr : &actors[timers_[0]];
    const bool still_starting = sleeper != nullptr && sleeper->timer != Timer::kTimeout &&
                                (sleeper->settling || sleeper->quiet > 0) && state.idle_polls < kSettlingPolls;
    if (state.held > 0 && !still_starting) {
      begin_search();
    } else if (!pass_time()) {
      end(Ending::kNothingRuns);
    }
  }
  return kNone;
}

void World::take_step(ActorId id) {
  Actor& actor = actors[id];
  if (actor.state == ActorState::kBlocked) {  // An early timeout.
    state.now = std::max(state.now, actor.deadline);
    fire_timers();
  } else if (scene.actors[id].at_gate) {
    dequeue(id);
    make_runnable(id);
  }
  if (actor.timer_slot != kNone) stop_timer(id);

  const Op& op = scene.actors[id].op;
  const bool preempts = id != current() && state.searching && scene.step > state.search_began_at &&
                        me().state == ActorState::kReady && me().streak > 0 && scene.can_run(current()) &&
                        scene.actors[current()].op.kind != OpKind::kYield;
  state.preemptions += preempts;
  state.last_step_preempted = preempts;
  if (state.searching) {
    if (!taken.turns.empty() && taken.turns.back().actor == id) {
      ++taken.turns.back().steps;
    } else if (taken.turns.full()) {
      end(Ending::kLostControl, Text("a schedule switched actors more than ", kMaxTurns, " times"));
    } else {
      taken.turns.push_back({id, 1});
    }
    if (state.searcher_on) searcher.on_step(scene, id);
  }
  scene.current = id;
  count_step(id, op.kind);
  if (scene.step > settings.max_steps) {
    end(Ending::kLostControl,
        Text("a schedule took more than ", settings.max_steps, " steps; if the program does end, raise --max-steps"));
  }
}

uint32_t World::choose(ChoiceKind kind, uint32_t alternatives) {
  if (alternatives < 2) return 0;
  if (!state.searching) {
    // These choices matter even to a lone thread, so they end the start-up.
    const bool matters = kind != ChoiceKind::kWaiter && kind != ChoiceKind::kToolSpeed && kind != ChoiceKind::kKill;
    if (!matters || me().quiet > 0 || me().settling) return 0;
    begin_search();
  }
  trace::Pick pick{current(), me().choices++, 0};
  const auto& picks = order.script.picks;
  const auto* scripted = std::lower_bound(picks.begin(), picks.end(), pick, [](const auto& a, const auto& b) {
    return a.actor != b.actor ? a.actor < b.actor : a.ordinal < b.ordinal;
  });
  if (scripted != picks.end() && scripted->actor == pick.actor && scripted->ordinal == pick.ordinal) {
    pick.value = std::min(scripted->value, alternatives - 1);
  } else if (state.searcher_on && (state.script_done || order.script.turns.empty())) {
    constexpr uint64_t kShutdownPeriod = 32;  // It takes far longer than the rest of a schedule.
    pick.value =
        kind == ChoiceKind::kShutdown ? order.index % kShutdownPeriod == 1 : searcher.choose(scene, kind, alternatives);
  }
  if (pick.value == 0) return 0;
  if (taken.picks.full()) {
    end(Ending::kLostControl, Text("a schedule made more than ", kMaxPicks, " choices"));
  } else {
    taken.picks.push_back(pick);
  }
  observe(pick.value);
  return pick.value;
}

}  // namespace rankle::world
