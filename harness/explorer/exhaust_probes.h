// Runs off the depth-first order. That order varies the end of a schedule first, and may take thousands of runs to
// reach an early race. A probe reverses one race, anywhere in the first run or in the probe before it.
#pragma once

#include "explorer/exhaust_races.h"
#include "search/random.h"

namespace rankle::explorer {

class Probes {
 public:
  // Takes the first run, and then each probe, with all of its races.
  void note(const search::Exhaustive::Log& log, const Races& races) {
    Origin& origin = first_.actors.empty() ? first_ : latest_;
    origin = {};
    for (const search::Move& move : log.moves) {
      origin.actors.push_back(move.actor);
      origin.values_before.push_back(move.values.begin);
    }
    for (const search::Value& value : log.values) origin.values.push_back(value.value);
    for (const Reversal& reversal : races.reversals) {
      const auto enabled = log.moves[reversal.at].enabled.of(log.actors);
      const auto& starters = reversal.starters;
      const auto starter = std::find_first_of(starters.begin(), starters.end(), enabled.begin(), enabled.end());
      if (starter != starters.end()) origin.branches.emplace_back(reversal.at, *starter);
    }
    std::sort(origin.branches.begin(), origin.branches.end());
    origin.branches.erase(std::unique(origin.branches.begin(), origin.branches.end()), origin.branches.end());
    random_.shuffle(std::span(origin.branches));
  }

  // Adds the next probe to an empty plan. False if there is none.
  bool write(search::Exhaustive::Plan& plan) {
    const bool goes_deeper = !latest_.branches.empty() && (first_.branches.empty() || random_.one_in(3));
    Origin& origin = goes_deeper ? latest_ : first_;
    if (origin.branches.empty()) return false;
    const auto [at, starter] = origin.branches.back();
    origin.branches.pop_back();
    plan.actors.assign(std::span(origin.actors).first(at));
    plan.actors.push_back(starter);
    plan.values.assign(std::span(origin.values).first(origin.values_before[at]));
    return true;
  }

 private:
  struct Origin {
    std::vector<trace::ActorId> actors;   // By move.
    std::vector<uint32_t> values_before;  // By move.
    std::vector<uint32_t> values;
    std::vector<std::pair<uint32_t, trace::ActorId>> branches;  // Not yet tried.
  };

  Origin first_;
  Origin latest_;
  search::Random random_;
};

}  // namespace rankle::explorer
