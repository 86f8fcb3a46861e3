// What strategies have in common.
//
// A schedule has a *base* strategy, which ranks the actors, and may have a *restraint*, which holds some of them back.
// Each is a plain class with three methods, called by the Searcher: `begin`, `on_ready` when an actor announces a new
// operation, and `on_step`. Neither is told of the operations that the schedule passes over.
#pragma once

#include <string_view>

#include "search/knowledge.h"
#include "search/ranking.h"
#include "search/study.h"

namespace rankle::search {

enum class Strategy : uint8_t { kPortfolio, kRandom, kPct, kPos, kSurw, kReadsFrom, kPause, kOvertake, kExhaustive };

// By Strategy.
constexpr std::string_view kStrategyNames[] = {"portfolio",  "random", "pct",      "pos",       "surw",
                                               "reads-from", "pause",  "overtake", "exhaustive"};

// An actor's next operation, as far as the search knows more than the Scene.
struct Intent {
  uint64_t point = 0;  // Set when the strategy or the study needs it. 0 for a minor operation.
  Sharing sharing = Sharing::kUnknown;
  bool pending = false;  // Announced, and not yet taken.
  bool slight = false;   // Minor, or on a private object.
  bool passed_over = false;
};

// What a strategy works with during one schedule.
struct Bench {
  const Knowledge* knowledge;
  uint32_t turn;            // How many earlier schedules of this round have its restraint.
  uint32_t expected_steps;  // Of those that the strategy is told of and that have a rival.
  bool studied;
  Random random;
  Ranking ranking;
  Slate<Intent, kMaxActors> intents;
  Study study;
};

// An actor keeps the rank that it drew first, until it yields: it would otherwise starve whoever it waits for.
inline void keep_rank(Bench& bench, const Scene& scene, ActorId actor) {
  if (bench.ranking.rank_of(actor) == 0) {
    bench.ranking.draw(actor, bench.random);
  } else if (scene.actors[actor].op.kind == trace::OpKind::kYield) {
    bench.ranking.demote_last(actor);
  } else {
    bench.ranking.restore(actor);
  }
}

}  // namespace rankle::search
