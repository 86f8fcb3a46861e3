// The critical pair is found by reordering the steps from `first` to `second`: one actor's go before all others', or
// after them. Two binary searches give the latest `first` and the earliest `second` with which the program passes.
#include "explorer/shrink_pair.h"

namespace rankle::explorer {
namespace {

using trace::ActorId;
using trace::Turn;
using Pair = std::optional<CriticalSteps>;

constexpr uint64_t kMostStepsBack = 2;
constexpr uint64_t kStepsUnderALock = 3;
// These end at the last preemption, or are the first of all. What follows is polling, or comes long after the damage.
constexpr size_t kMostTurns = 24;

void append(Turns& turns, Turn turn) {
  // In a turn without an end, an actor that gives way does wait.
  if (!turns.empty() && turns.back().actor == turn.actor && std::max(turn.steps, turns.back().steps) < Turn::kEndless) {
    turns.back().steps += turn.steps;
  } else {
    turns.push_back(turn);
  }
}

bool starts_with(const Turns& turns, const Turns& start) {
  if (start.empty()) return true;
  const size_t last = start.size() - 1;
  return turns.size() > last && std::equal(start.begin(), start.end() - 1, turns.begin()) &&
         turns[last].actor == start[last].actor && turns[last].steps >= start[last].steps;
}

// Steps are counted from the run's first choice.
class PairFinder {
 public:
  PairFinder(Runner& runner, const Run& failing, const std::function<bool()>& has_time)
      : trials_(runner, failing, {.runs = 100, .steps = 5'000'000, .fewest_runs = 80, .has_time = has_time}),
        choices_(failing.choices),
        end_turn_(std::min(turns().size(), std::max<size_t>(kMostTurns, failing.turns_to_last_preemption))) {
    for (const Turn& turn : turns()) begins_.push_back(begins_.back() + turn.steps);
  }

  Pair run() {
    const size_t first_turn = end_turn_ - std::min(end_turn_, kMostTurns);
    Pair pair;
    // To undo a preemption explains most: the actor's next turn comes right after its last. An early swap may only
    // change who plays which part, so the last one that helps is the cause.
    for (size_t turn = end_turn_; turn-- > first_turn && !pair;) {
      size_t next = turn + 1;
      while (next < turns().size() && turns()[next].actor != turns()[turn].actor) ++next;
      if (next < turns().size()) {
        pair =
            search(turns()[turn].actor, true, {begins_[turn + 1], begins_[next]}, {begins_[next], begins_[next + 1]});
      } else if (turn + 1 < turns().size()) {
        pair = search_untaken(turns()[turn].actor, begins_[turn + 1]);
      }
    }
    // Nobody was preempted, or it takes more than one actor to mend the run.
    for (size_t turn = end_turn_; turn-- > first_turn && !pair;) {
      if (turn + 1 == turns().size()) continue;
      pair =
          search(turns()[turn].actor, false, {begins_[turn], begins_[turn + 1]}, {begins_[turn + 1], begins_.back()});
    }
    return pair;
  }

 private:
  struct Steps {
    uint64_t begin;
    uint64_t end;
  };

  const Turns& turns() const { return choices_.turns; }

  Pair search(ActorId actor, bool goes_early, Steps firsts, Steps seconds) {
    actor_ = actor;
    goes_early_ = goes_early;
    uint64_t first = firsts.begin;
    const uint64_t second = seconds.end - 1;
    if (trials_.spent() || !Trials::passes(reorder(first, second))) return std::nullopt;
    for (uint64_t too_late = firsts.end; first + 1 < too_late && !trials_.spent();) {
      const uint64_t middle = (first + too_late) / 2;
      const std::optional<uint64_t> later = passing_near(middle, too_late, second);
      (later ? first : too_late) = later.value_or(middle);
    }
    // A guide skips what does not fit, so a run may have passed only because a lock kept it from the new order. Then
    // the step that took the lock, a little earlier, is the one.
    for (uint64_t back = 0; back <= std::min(kMostStepsBack, first - firsts.begin); ++back) {
      const uint64_t earliest = earliest_second(first - back, seconds);
      if (!trials_.spent() && decides(first - back, earliest)) return CriticalSteps{first - back, earliest};
    }
    return std::nullopt;
  }

  // While a lock is held the new order cannot be had, and that says nothing about the steps after its release.
  std::optional<uint64_t> passing_near(uint64_t first, uint64_t end, uint64_t second) {
    for (end = std::min(end, first + kStepsUnderALock); first < end && !trials_.spent(); ++first) {
      const Run run = reorder(first, second);
      if (Trials::passes(run)) return first;
      if (steps_from(run, first, actor_) > 0 || !goes_early_) break;
    }
    return std::nullopt;
  }

  // The actor takes no step from `first` on. Finds the last step before which it could have saved the run, and how far
  // it had to get.
  Pair search_untaken(ActorId actor, uint64_t first) {
    const auto let_run = [&](uint64_t before, uint32_t steps) {
      Turns script;
      copy({0, before}, anybody, script);
      append(script, {actor, steps});
      copy({before, begins_.back()}, anybody, script);
      return trials_.run({std::move(script), choices_.picks});
    };
    if (trials_.spent()) return std::nullopt;
    Run passing = let_run(first, Turn::kEndless);
    if (!Trials::passes(passing) || steps_from(passing, first, actor) == 0) return std::nullopt;
    const auto helps = [&](uint64_t before, uint32_t steps) {
      Run run = let_run(before, steps);
      if (!Trials::passes(run) || steps_from(run, before, actor) == 0) return false;
      passing = std::move(run);
      return true;
    };
    // It cannot help while another holds a lock that it needs, so a step that is too late may be followed by good ones.
    const auto helps_near = [&](uint64_t before, uint64_t end) {
      for (uint64_t step = before; step < std::min(end, before + kStepsUnderALock); ++step) {
        if (helps(step, Turn::kEndless)) return std::optional(step);
      }
      return std::optional<uint64_t>();
    };
    for (uint64_t too_late = begins_.back(); first + 1 < too_late && !trials_.spent();) {
      const uint64_t middle = (first + too_late) / 2;
      const std::optional<uint64_t> later = helps_near(middle, too_late);
      (later ? first : too_late) = later.value_or(middle);
    }
    uint32_t enough = steps_from(passing, first, actor);
    for (uint32_t too_few = 0; too_few + 1 < enough && !trials_.spent();) {
      const uint32_t middle = (too_few + enough) / 2;
      (helps(first, middle) ? enough : too_few) = middle;
    }
    if (trials_.spent()) return std::nullopt;
    return CriticalSteps{first, first + enough - 1, passing.choices};
  }

  // How many steps in a row the actor takes from that one on.
  static uint32_t steps_from(const Run& run, uint64_t step, ActorId actor) {
    uint64_t end = 0;
    for (const Turn& turn : run.choices.turns) {
      if ((end += turn.steps) > step) return turn.actor == actor ? end - step : 0;
    }
    return 0;
  }

  uint64_t earliest_second(uint64_t first, Steps seconds) {
    uint64_t second = seconds.end - 1;
    for (uint64_t too_early = seconds.begin - 1; too_early + 1 < second && !trials_.spent();) {
      const uint64_t middle = (too_early + second) / 2;
      (Trials::passes(reorder(first, middle)) ? second : too_early) = middle;
    }
    return second;
  }

  // The program passes in the other order, and not when either step keeps its place.
  bool decides(uint64_t first, uint64_t second) {
    const size_t turn = std::upper_bound(begins_.begin(), begins_.end(), second) - begins_.begin() - 1;
    return is_early(turns()[turn].actor) && passes_reordered(first, second) &&
           trials_.fails_alike(reorder(first, second - 1)) && !passes_reordered(first + 1, second);
  }

  bool passes_reordered(uint64_t first, uint64_t second) {
    const Run run = reorder(first, second);
    return Trials::passes(run) && starts_with(run.choices.turns, early_part(first, second));
  }

  bool is_early(ActorId actor) const { return (actor == actor_) == goes_early_; }

  template <class Wanted>
  void copy(Steps steps, const Wanted& wanted, Turns& script) const {
    for (size_t turn = 0; turn < turns().size(); ++turn) {
      const uint64_t from = std::max(steps.begin, begins_[turn]);
      const uint64_t to = std::min(steps.end, begins_[turn + 1]);
      if (from < to && wanted(turns()[turn].actor))
        append(script, {turns()[turn].actor, static_cast<uint32_t>(to - from)});
    }
  }

  Turns early_part(uint64_t first, uint64_t second) const {
    Turns script;
    copy({0, first}, anybody, script);
    copy(
        {first, second + 1}, [&](ActorId actor) { return is_early(actor); }, script);
    return script;
  }

  Run reorder(uint64_t first, uint64_t second) {
    Turns script = early_part(first, second);
    copy(
        {first, second + 1}, [&](ActorId actor) { return !is_early(actor); }, script);
    copy({second + 1, begins_.back()}, anybody, script);
    return trials_.run({std::move(script), choices_.picks});
  }

  static bool anybody(ActorId) { return true; }

  Trials trials_;
  const trace::Choices& choices_;
  size_t end_turn_;
  std::vector<uint64_t> begins_{0};  // By turn, and then the end.
  ActorId actor_ = 0;
  bool goes_early_ = false;
};

}  // namespace

Pair find_critical_steps(Runner& runner, const Run& failing, const std::function<bool()>& has_time) {
  Pair pair = PairFinder(runner, failing, has_time).run();
  if (!pair) return std::nullopt;
  pair->first += failing.first_choice;
  pair->second += failing.first_choice;
  return pair;
}

}  // namespace rankle::explorer
