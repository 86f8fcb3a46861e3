// Who takes the next step, and the other choices.
#include "world/text.h"
#include "world/world.h"

namespace rankle::world {
namespace {

using trace::ChoiceKind;

constexpr uint32_t kSettlingPolls =
    2000;  // How long start-up waits for background threads that spin before they sleep.

// These cost several times as much as the rest of a schedule, so one schedule in this many has them.
constexpr uint64_t kShutdownShare = 8;
constexpr uint64_t kLibraryShare = 4;

// An actor that gave way of itself need not wait for one that a script holds back. A turn without an end would let a
// spinning actor keep the processor.
bool may_cut_short(const Actor& actor, const trace::Turn& turn) {
  return actor.state == ActorState::kBlocked && actor.timer == Timer::kFairness && turn.steps < trace::Turn::kEndless;
}

}  // namespace

void World::make_runnable(ActorId actor) {
  search::Contender& contender = scene_.actors[actor];
  contender.at_gate = false;
  if (contender.slot == kNone) {
    contender.slot = scene_.runnable.size();
    scene_.runnable.push_back(actor);
  }
  if (state_.searcher_on) searcher_.on_ready(scene_, actor);
}

void World::remove_runnable(ActorId actor) {
  const uint32_t slot = scene_.actors[actor].slot;
  if (slot == kNone) return;
  const ActorId moved = scene_.runnable.back();
  scene_.runnable[slot] = moved;
  scene_.actors[moved].slot = slot;
  scene_.runnable.pop_back();
  scene_.actors[actor].slot = kNone;
}

void World::announce(const Op& op) {
  scene_.actors[current()].op = op;
  if (state_.searcher_on) {
    searcher_.on_ready(scene_, current());
  } else if (state_.hold_current) {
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
      settings_.early_timeouts && (timer == Timer::kTimeout || timer == Timer::kSleep) && deadline != kForever;
  const bool ends_early = may_end_early && choose(ChoiceKind::kEarlyTimeout, 2) == 1;
  scene_.actors[current()].op = {.kind = OpKind::kResume, .access = Access::kRead, .object = object, .site = site};
  actor.state = ActorState::kBlocked;
  actor.since = state_.now;
  actor.streak = 0;
  actor.timer = timer;
  actor.settling &= timer == Timer::kYield || timer == Timer::kFairness || actor.quiet > 0 || has_company();
  state_.hold_current = false;
  if (object != kNone) {
    touch(object, object == state_.io ? Access::kRead : Access::kWrite);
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
  actors_[actor].state = ActorState::kHeld;
  state_.hold_current = false;
  ++state_.held;
}

void World::end_startup() { state_.hold_current = !state_.searching && me().quiet == 0 && !me().settling; }

void World::begin_search() {
  if (before_search != nullptr) before_search();
  state_.searching = true;
  state_.search_began_at = scene_.step;
  state_.hold_current = false;
  state_.busy_steps = 0;
  for (ActorId id = 0; state_.held > 0; ++id) {
    if (actors_[id].state != ActorState::kHeld) continue;
    actors_[id].state = ActorState::kReady;
    make_runnable(id);
    --state_.held;
  }
  if (order_.script.turns.empty()) start_searcher();
}

void World::start_searcher() {
  if (order_.mode != Mode::kSearch || state_.searcher_on) return;
  searcher_.begin(order_.strategy, settings_.seed, order_.index, *knowledge_, scene_, !taken_.turns.empty());
  state_.searcher_on = true;
}

ActorId World::pick_without_preempting() {
  if (scene_.can_run(current())) return current();
  while (!scene_.runnable.empty()) {
    // Round robin, so that a script's tail is fair.
    ActorId best = scene_.runnable[0];
    for (const ActorId actor : scene_.runnable) {
      if (actor - current() < best - current()) best = actor;
    }
    if (scene_.can_run(best)) return best;
    wait_at_gate(best);
  }
  return kNone;
}

ActorId World::pick_from_pool() {
  const auto& turns = order_.script.turns;
  bool any_left = false;
  for (uint32_t tried = 0; tried < order_.pooled_turns;
       ++tried, state_.turn = (state_.turn + 1) % order_.pooled_turns) {
    const trace::Turn& turn = turns[state_.turn];
    if (turn.actor >= actors_.size() || actors_[turn.actor].pooled_steps >= turn.steps) continue;
    any_left |= actors_[turn.actor].state != ActorState::kFinished;
    if (!scene_.can_run(turn.actor)) continue;
    if (!returns_from_giving_way(turn.actor)) ++actors_[turn.actor].pooled_steps;
    return turn.actor;
  }
  if (any_left && pick_without_preempting() == kNone) return kNone;  // Time has to pass first.
  for (const trace::Turn& turn : std::span(turns.begin(), order_.pooled_turns)) {
    if (turn.actor >= actors_.size() || actors_[turn.actor].pooled_steps >= turn.steps ||
        !may_cut_short(actors_[turn.actor], turn))
      continue;
    wake(turn.actor, Wake::kTimeout);
    return turn.actor;
  }
  state_.turn = order_.pooled_turns;
  state_.turn_steps = 0;
  return kNone;
}

ActorId World::pick_from_script() {
  const auto& turns = order_.script.turns;
  if (state_.turn < order_.pooled_turns) {
    const ActorId actor = pick_from_pool();
    if (state_.turn < order_.pooled_turns) return actor;
  }
  for (; state_.turn < turns.size(); ++state_.turn, state_.turn_steps = 0) {
    const trace::Turn& turn = turns[state_.turn];
    if (state_.turn_steps >= turn.steps) continue;
    if (turn.actor < actors_.size() && scene_.can_run(turn.actor)) return turn.actor;
    if (pick_without_preempting() == kNone) return kNone;  // Time has to pass first.
    if (turn.actor < actors_.size() && may_cut_short(actors_[turn.actor], turn))
      return wake(turn.actor, Wake::kTimeout), turn.actor;
    if (order_.mode != Mode::kReplay) continue;
    end(Ending::kLeftSchedule, Text("at step ", scene_.step, " the schedule runs an actor that cannot run"));
    return kNone;
  }
  state_.script_done = true;
  state_.hash_after_script = state_.trace_hash;
  start_searcher();
  return kNone;
}

ActorId World::pick() {
  if (!state_.searching) return pick_without_preempting();
  const bool stays = me().quiet > 0 && scene_.can_run(current());
  // Whether a quiet section is cut here depends on the lock, so the step has looked at it.
  if (const Op& op = scene_.actors[current()].op; me().quiet > 0 && !stays && op.blocked_by != 0)
    touch(op.object, op.access);
  if (!state_.script_done) {
    const ActorId scripted = pick_from_script();
    if (stays && scripted != current()) return current();
    if (scripted != kNone) ++state_.turn_steps;
    if (scripted != kNone && returns_from_giving_way(scripted)) ++actors_[scripted].scripted_returns;
    if (!state_.script_done) return scripted;
  }
  if (stays || !state_.searcher_on) return pick_without_preempting();
  while (!scene_.runnable.empty()) {
    const ActorId actor = searcher_.pick(scene_);
    if (actor == kNone) {
      end(Ending::kRedundant);
      break;
    }
    if (scene_.can_run(actor)) return actor;
    wait_at_gate(actor);
  }
  return kNone;
}

ActorId World::next() {
  if (!state_.searching && is_clean()) state_.last_clean_step = scene_.step;
  if (++state_.busy_steps % kStepsPerTick == 0) age();
  while (!over()) {
    if (const ActorId actor = pick(); actor != kNone) {
      take_step(actor);
      return over() ? kNone : actor;
    }
    if (over()) break;
    if (state_.searcher_on) searcher_.on_idle(scene_);
    const Actor* sleeper = timers_.empty() ? nullptr : &actors_[timers_[0]];
    const bool still_starting = sleeper != nullptr && sleeper->timer != Timer::kTimeout &&
                                (sleeper->settling || sleeper->quiet > 0) && state_.idle_polls < kSettlingPolls;
    if (state_.held > 0 && !still_starting) {
      begin_search();
    } else if (!pass_time()) {
      end(Ending::kNothingRuns);
    }
  }
  return kNone;
}

void World::take_step(ActorId id) {
  Actor& actor = actors_[id];
  if (actor.state == ActorState::kBlocked) {  // An early timeout.
    state_.now = std::max(state_.now, actor.deadline);
    fire_timers();
  } else if (scene_.actors[id].at_gate) {
    dequeue(id);
    make_runnable(id);
  }
  if (actor.timer_slot != kNone) stop_timer(id);

  const Op& op = scene_.actors[id].op;
  const bool preempts = id != current() && state_.searching && scene_.step > state_.search_began_at &&
                        me().state == ActorState::kReady && me().streak > 0 && scene_.can_run(current()) &&
                        scene_.actors[current()].op.kind != OpKind::kYield;
  state_.preemptions += preempts;
  if (preempts) state_.turns_to_last_preemption = taken_.turns.size();
  state_.last_step_preempted = preempts;
  if (state_.searching) {
    if (!taken_.turns.empty() && taken_.turns.back().actor == id) {
      ++taken_.turns.back().steps;
    } else if (taken_.turns.full()) {
      end(Ending::kLostControl, Text("a schedule switched actors more than ", kMaxTurns, " times"));
    } else {
      taken_.turns.push_back({id, 1});
    }
    if (state_.searcher_on) searcher_.on_step(scene_, id);
  }
  scene_.current = id;
  count_step(id, op.kind);
  if (scene_.step > settings_.max_steps) {
    end(Ending::kLostControl,
        Text("a schedule took more than ", settings_.max_steps, " steps; if the program does end, raise --max-steps"));
  }
}

uint32_t World::choose(ChoiceKind kind, uint32_t alternatives) {
  if (alternatives < 2) return 0;
  if (!state_.searching) {
    // These choices matter even to a lone thread, so they end the start-up.
    const bool matters = kind != ChoiceKind::kWaiter && kind != ChoiceKind::kToolSpeed && kind != ChoiceKind::kKill &&
                         kind != ChoiceKind::kKillAtFile;
    if (!matters || me().quiet > 0 || me().settling) return 0;
    begin_search();
  }
  return decide({current(), me().choices++}, alternatives, [&]() -> uint32_t {
    if (kind != ChoiceKind::kShutdown) return searcher_.choose(scene_, kind, alternatives);
    return is_proving() || order_.index == 1 || is_in_share(kShutdownShare, "shutdown") ? 1 : 0;
  });
}

LibraryDepth World::library_depth() {
  if (!state_.searching) return LibraryDepth::kCalledByUser;
  if (state_.library_depth == kUndecided) {
    state_.library_depth = decide({kNone, 0}, static_cast<uint32_t>(LibraryDepth::kAll) + 1, [&] {
      const bool widens = order_.index > 1 && is_in_share(kLibraryShare, "libraries");
      const bool all = !is_proving() && widens && is_in_share(kLibraryShare, "threading");
      return static_cast<uint32_t>(all                      ? LibraryDepth::kAll
                                   : is_proving() || widens ? LibraryDepth::kAllButThreading
                                                            : LibraryDepth::kCalledByUser);
    });
  }
  return static_cast<LibraryDepth>(state_.library_depth);
}

// Every nth schedule would always meet the same strategy of the portfolio.
bool World::is_in_share(uint64_t one_in, std::string_view purpose) const {
  return trace::mix(trace::mix(trace::hash_text(purpose), settings_.seed), order_.index) % one_in == 0;
}

const trace::Pick* World::find_scripted(const trace::Pick& pick) const {
  // Where the strategy has taken over, only the picks for the whole schedule still hold.
  if (state_.searcher_on && pick.actor != kNone) return nullptr;
  const auto& picks = order_.script.picks;
  const auto* found = std::lower_bound(picks.begin(), picks.end(), pick, [](const auto& a, const auto& b) {
    return a.actor != b.actor ? a.actor < b.actor : a.ordinal < b.ordinal;
  });
  return found != picks.end() && found->actor == pick.actor && found->ordinal == pick.ordinal ? found : nullptr;
}

void World::record(const trace::Pick& pick) {
  if (taken_.picks.full()) {
    end(Ending::kLostControl, Text("a schedule made more than ", kMaxPicks, " choices"));
  } else {
    taken_.picks.push_back(pick);
  }
  observe(pick.value);
}

}  // namespace rankle::world
