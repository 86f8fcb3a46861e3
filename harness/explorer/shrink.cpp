// Shrinking edits the list of turns and runs it as a guide, which skips what does not fit and ends without preempting.
// An edit is kept if the run fails in the same way and is simpler. Large edits come first, so that a schedule with
// thousands of switches takes a few dozen runs.
#include "explorer/shrink.h"

#include <unordered_set>

#include "explorer/shrink_pair.h"

namespace rankle::explorer {
namespace {

using trace::Turn;

constexpr size_t kManyTurns = 16;
constexpr uint32_t kLongTurn = 1000;  // An actor with fewer steps has seldom had to give way.

// Where a trial is slow, a schedule that is short already gets only a few more.
constexpr uint32_t kFewChoices = 2;
constexpr uint32_t kLastTrials = 12;

uint32_t add_steps(uint32_t a, uint32_t b) { return a > kUntilItWaits - b ? kUntilItWaits : a + b; }

auto complexity(const Run& run) {
  return std::tuple(run.preemptions, run.choices.picks.size(), run.delay, run.choices.turns.size());
}

// Gives each actor one turn with all of its steps, in the order of their first turns or of their last.
Turns gather(std::span<const Turn> turns, bool by_last) {
  Turns gathered;
  for (size_t index = 0; index < turns.size(); ++index) {
    const Turn& turn = turns[by_last ? turns.size() - 1 - index : index];
    const auto own =
        std::find_if(gathered.begin(), gathered.end(), [&](const Turn& t) { return t.actor == turn.actor; });
    if (own == gathered.end()) {
      gathered.push_back(turn);
    } else {
      own->steps = add_steps(own->steps, turn.steps);
    }
  }
  if (by_last) std::reverse(gathered.begin(), gathered.end());
  return gathered;
}

class Shrinker {
 public:
  Shrinker(Runner& runner, const Run& failing, const HasTime& has_time)
      : runner_(runner),
        trials_(runner, failing,
                {.runs = 400,
                 .steps = 20'000'000,
                 .fewest_runs = 100,
                 .has_time = [&] { return is_still_patient() && (!has_time || has_time(best_, false)); }}),
        best_(failing) {}

  const Run& best() const { return best_; }
  // Whether the program fails alike when nothing is done to it. There is no simpler schedule.
  bool fails_plainly() { return attempt_choices({}); }

  Run run() {
    attempt({});
    for (auto before = complexity(best_); !trials_.spent(); before = complexity(best_)) {
      pool_head();
      cut_tail();
      pool_head();
      drop_picks();
      shorten_delay();
      gather_windows();
      move_turns();
      if (complexity(best_) == before) keep_one_preemption();
      if (complexity(best_) == before) break;
    }
    return best_;
  }

 private:
  const Turns& turns() const { return best_.choices.turns; }
  // An edit of the later ones removes no preemption.
  size_t early_turns() const { return best_.turns_to_last_preemption; }
  bool worth_going_on() const { return best_.preemptions > 0 && !trials_.spent(); }

  bool is_still_patient() {
    const bool is_short = std::max<size_t>(best_.preemptions, best_.choices.picks.size()) <= kFewChoices;
    return best_.steps < kStepsOfASlowTrial || !is_short || ++last_trials_ < kLastTrials;
  }

  bool attempt(Turns script) { return attempt_choices({std::move(script), best_.choices.picks}); }

  bool attempt_choices(const trace::Choices& script) {
    uint64_t hash = trace::mix(script.turns.size(), script.pooled_turns);
    for (const Turn& turn : script.turns) hash = trace::mix(trace::mix(hash, turn.actor), turn.steps);
    for (const trace::Pick& pick : script.picks)
      hash = trace::mix(trace::mix(trace::mix(hash, pick.actor), pick.ordinal), pick.value);
    if (trials_.spent() || script == best_.choices || !tried_.insert(hash).second) return false;
    Run run = trials_.run(script);
    if (!trials_.fails_alike(run) || complexity(run) >= complexity(best_)) return false;
    if (run.preemptions < best_.preemptions || run.delay < best_.delay) last_trials_ = 0;
    best_ = std::move(run);
    return true;
  }

  void drop_picks() {
    for (size_t width = best_.choices.picks.size(); width > 0; width /= 2) {
      for (size_t begin = 0; begin + width <= best_.choices.picks.size() && !trials_.spent();) {
        trace::Choices script = best_.choices;
        script.picks.erase(script.picks.begin() + begin, script.picks.begin() + begin + width);
        if (!attempt_choices(script)) begin += width;
      }
    }
  }

  // A hold-up's lower alternatives are shorter.
  void shorten_delay() {
    constexpr uint32_t kMostTried = 8;
    for (size_t index = 0; best_.delay > 0 && index < best_.choices.picks.size(); ++index) {
      trace::Choices script = best_.choices;
      uint32_t& value = script.picks[index].value;
      const uint32_t end = std::min(value, kMostTried);
      for (value = 1; value < end && !attempt_choices(script);) ++value;
    }
  }

  // What follows the damage seldom needs a script.
  void cut_tail() {
    const Turns all = turns();
    for (size_t low = 0, high = all.size(); low + 1 < high && worth_going_on();) {
      const size_t middle = (low + high) / 2;
      (attempt({all.begin(), all.begin() + middle}) ? high : low) = middle;
    }
  }

  // What comes before the damage needs no order: each actor only has to get as far as it did.
  void pool_head() {
    const Turns all = turns();
    const auto pooled = [&](size_t count) {
      Turns script = gather(std::span(all).first(count), false);
      const auto size = static_cast<uint32_t>(script.size());
      if (std::ranges::any_of(script, [](const Turn& turn) { return turn.steps >= kLongTurn; })) {
        trials_.run({{all.begin(), all.begin() + count}, best_.choices.picks});
        const auto& actors = runner_.world().actors();
        for (Turn& turn : script) turn.steps -= turn.actor < actors.size() ? actors[turn.actor].scripted_returns : 0;
      }
      script.insert(script.end(), all.begin() + count, all.end());
      return attempt_choices({std::move(script), best_.choices.picks, size});
    };
    const size_t end = early_turns() + 1;
    for (size_t kept = 1; end > kManyTurns && kept < end && worth_going_on(); kept *= 2) {
      if (pooled(end - kept)) return;
    }
  }

  void gather_windows() {
    for (size_t width = turns().size(); width >= 4; width = std::min(width / 2, turns().size())) {
      for (size_t begin = 0; begin + 2 < turns().size() && begin < early_turns() && worth_going_on();) {
        if (!gather_window(begin, width, false) && !gather_window(begin, width, true)) begin += width;
      }
    }
  }

  bool gather_window(size_t begin, size_t width, bool by_last) {
    const size_t end = std::min(begin + width, turns().size());
    Turns script(turns().begin(), turns().begin() + begin);
    for (const Turn& turn : gather(std::span(turns()).subspan(begin, end - begin), by_last)) script.push_back(turn);
    script.insert(script.end(), turns().begin() + end, turns().end());
    return attempt(std::move(script));
  }

  // Each turn in turn goes on until its actor waits, joins the actor's next turn, or takes that one in.
  void move_turns() {
    for (size_t index = 0; index < early_turns() && worth_going_on();) {
      const Turns old = turns();
      const Turn turn = old[index];
      const auto is_own = [&](const Turn& other) { return other.actor == turn.actor; };
      const size_t next = std::find_if(old.begin() + index + 1, old.end(), is_own) - old.begin();

      Turns longer = old;
      longer[index].steps = kUntilItWaits;
      Turns later = old;
      Turns earlier = old;
      if (next < old.size()) {
        earlier[index].steps = later[next].steps = add_steps(turn.steps, old[next].steps);
        earlier.erase(earlier.begin() + next);
      }
      later.erase(later.begin() + index);
      if (!attempt(longer) && !attempt(later) && !attempt(earlier)) ++index;
    }
  }

  // A way out of a local minimum: one actor stops where it does now, and all others run until they wait.
  void keep_one_preemption() {
    const Turns old = turns();
    for (size_t index = 0; index + 1 < old.size() && best_.preemptions > 1 && !trials_.spent(); ++index) {
      const trace::ActorId stopped = old[index].actor;
      uint32_t steps = 0;
      for (size_t earlier = 0; earlier <= index; ++earlier) {
        if (old[earlier].actor == stopped) steps = add_steps(steps, old[earlier].steps);
      }
      Turns script{{old[0].actor, kUntilItWaits}};
      if (old[0].actor == stopped) script.clear();
      script.push_back({stopped, steps});
      for (const Turn& turn : gather(std::span(old).subspan(index + 1), true)) {
        if (turn.actor == stopped) continue;
        Turns candidate = script;
        candidate.push_back({turn.actor, kUntilItWaits});
        candidate.push_back({stopped, kUntilItWaits});
        if (attempt(std::move(candidate))) return;
      }
    }
  }

  Runner& runner_;
  Trials trials_;
  Run best_;
  std::unordered_set<uint64_t> tried_;
  uint32_t last_trials_ = 0;
};

}  // namespace

Shrunk shrink(Runner& runner, const Run& failing, const HasTime& has_time) {
  Shrinker shrinker(runner, failing, has_time);
  // The cause of such a stall is the call, and no order of steps.
  if (failing.kind == trace::FindingKind::kSyncStall && shrinker.fails_plainly()) {
    Shrunk shrunk{shrinker.best(), std::nullopt};
    shrunk.run.index = failing.index;
    return shrunk;
  }
  Run best = shrinker.run();
  Shrunk shrunk{best, find_critical_steps(runner, best, [&] { return !has_time || has_time(best, true); })};
  if (failing.kind == trace::FindingKind::kLivelock && best.choices != failing.choices) {
    // The trials gave up on the polling early. The patient run begins with the same steps, if it fails too.
    shrunk.run = runner.run(world::Mode::kGuide, best.choices, false);
    if (!Trials(runner, failing, {}).fails_alike(shrunk.run) || shrunk.run.preemptions > failing.preemptions) {
      shrunk = {failing, std::nullopt};
    }
  }
  shrunk.run.index = failing.index;
  return shrunk;
}

}  // namespace rankle::explorer
