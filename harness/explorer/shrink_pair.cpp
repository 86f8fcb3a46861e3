// The critical pair is found by putting off one actor's steps from `first` on until just after step `second`. Two
// binary searches give the latest `first` and the earliest `second` with which the program passes.
#include "explorer/shrink_pair.h"

namespace rankle::explorer {
namespace {

using trace::ActorId;
using trace::Turn;

constexpr Budget kBudget{.runs = 80, .steps = 5'000'000};
constexpr size_t kMostTurns = 4096;  // The rest of a longer run is polling.

// Steps are counted from the run's first choice.
class PairFinder {
 public:
  PairFinder(Runner& runner, const Run& failing) : trials_(runner, failing, kBudget), picks_(failing.choices.picks) {
    const Turns& turns = failing.choices.turns;
    turns_.assign(turns.begin(), turns.begin() + std::min(turns.size(), kMostTurns));
    for (const Turn& turn : turns_) {
      begins_.push_back(steps_);
      steps_ += turn.steps;
    }
  }

  std::optional<std::pair<uint64_t, uint64_t>> run() {
    // Late turns are nearest to the failure. The many turns of a livelock's polling come after those that caused it.
    constexpr size_t kFewTurns = 24;
    const bool backwards = turns_.size() <= kFewTurns;
    for (size_t n = 0; n + 1 < turns_.size() && !trials_.spent(); ++n) {
      if (const auto pair = search_turn(backwards ? turns_.size() - 2 - n : n)) return pair;
    }
    return std::nullopt;
  }

 private:
  std::optional<std::pair<uint64_t, uint64_t>> search_turn(size_t index) {
    actor_ = turns_[index].actor;
    const uint64_t turn_end = begins_[index + 1];
    const uint64_t last = steps_ - 1;
    uint64_t first = begins_[index];
    if (!Trials::passes(put_off(first, last))) return std::nullopt;
    for (uint64_t too_late = turn_end; first + 1 < too_late && !trials_.spent();) {
      const uint64_t middle = (first + too_late) / 2;
      (Trials::passes(put_off(middle, last)) ? first : too_late) = middle;
    }
    uint64_t second = last;
    for (uint64_t too_early = turn_end - 1; too_early + 1 < second && !trials_.spent();) {
      const uint64_t middle = (too_early + second) / 2;
      (Trials::passes(put_off(first, middle)) ? second : too_early) = middle;
    }
    // The pair decides only if the failure comes back when either of its steps keeps its place.
    if (trials_.spent() || actor_at(second) == actor_ || !trials_.fails_alike(put_off(first, second - 1)) ||
        !trials_.fails_alike(put_off(first + 1, second))) {
      return std::nullopt;
    }
    return std::pair(first, second);
  }

  ActorId actor_at(uint64_t step) const {
    return turns_[std::upper_bound(begins_.begin(), begins_.end(), step) - begins_.begin() - 1].actor;
  }

  Run put_off(uint64_t first, uint64_t second) {
    Turns script;
    const auto copy = [&](uint64_t begin, uint64_t end, const auto& wanted) {
      for (size_t index = 0; index < turns_.size(); ++index) {
        const uint64_t from = std::max(begin, begins_[index]);
        const uint64_t to = std::min(end, begins_[index] + turns_[index].steps);
        const ActorId actor = turns_[index].actor;
        if (from < to && wanted(actor)) script.push_back({actor, static_cast<uint32_t>(to - from)});
      }
    };
    copy(0, first, [](ActorId) { return true; });
    copy(first, second + 1, [&](ActorId actor) { return actor != actor_; });
    copy(first, second + 1, [&](ActorId actor) { return actor == actor_; });
    copy(second + 1, steps_, [](ActorId) { return true; });
    return trials_.run({std::move(script), picks_});
  }

  Trials trials_;
  std::vector<trace::Pick> picks_;
  Turns turns_;
  std::vector<uint64_t> begins_;  // By turn.
  uint64_t steps_ = 0;
  ActorId actor_ = 0;  // Whose steps are put off.
};

}  // namespace

std::optional<std::pair<uint64_t, uint64_t>> find_critical_steps(Runner& runner, const Run& failing) {
  const auto pair = PairFinder(runner, failing).run();
  if (!pair) return std::nullopt;
  return std::pair(failing.first_choice + pair->first, failing.first_choice + pair->second);
}

}  // namespace rankle::explorer
