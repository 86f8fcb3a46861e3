// What strategies have in common.
//
// A strategy is a plain class with four methods, called by the Searcher: `begin`, `on_ready` when an actor announces a
// new operation, `pick`, and `on_step`. It is not told of the operations that a schedule passes over.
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
  uint32_t turn;            // How many earlier schedules of this round have this strategy.
  uint32_t expected_steps;  // Of those that the strategy is told of and that have a rival.
  bool studied;
  Random random;
  Ranking ranking;
  Slate<Intent, kMaxActors> intents;
  Study study;
};

// The defaults for a strategy that ranks actors.
struct RankingStrategy {
  static constexpr bool kNeedsPoints = false;

  static void begin(Bench&) {}
  static ActorId pick(Bench& bench, const Scene& scene) { return bench.ranking.first(scene); }
  static void on_step(Bench&, const Scene&, ActorId) {}

 protected:
  // An actor keeps the rank that it drew first, until it yields: it would otherwise starve whoever it waits for.
  static void keep_rank(Bench& bench, const Scene& scene, ActorId actor) {
    if (!bench.ranking.is_ranked(actor)) {
      bench.ranking.draw(actor, bench.random);
    } else if (scene.actors[actor].op.kind == trace::OpKind::kYield) {
      bench.ranking.hold_last(actor);
    } else {
      bench.ranking.restore(actor);
    }
  }
};

}  // namespace rankle::search
