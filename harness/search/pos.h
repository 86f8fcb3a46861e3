// `pos`: partial order sampling (Yuan, Yang and Gu, CAV 2018). Each operation has a random priority, which is drawn
// again when a step that does not commute with it is taken. So an operation can wait for long while others go on.
#pragma once

#include "search/strategy.h"

namespace rankle::search {

struct Pos {
  static void begin(Bench&) {}
  static void on_ready(Bench& bench, const Scene&, ActorId actor) { bench.ranking.draw(actor, bench.random); }

  static void on_step(Bench& bench, const Scene& scene, ActorId actor) {
    const trace::Op& op = scene.actors[actor].op;
    if (op.object == kNone) return;
    // In a crowd only a few neighbours are drawn again, so that a step costs the same however many actors there are.
    constexpr uint32_t kMostRedrawn = 6;
    const uint32_t crowd = scene.runnable.size();
    const uint32_t first = crowd <= kMostRedrawn ? 0 : bench.random.below(crowd - kMostRedrawn + 1);
    for (uint32_t slot = first; slot < std::min(crowd, first + kMostRedrawn); ++slot) {
      const ActorId rival = scene.runnable[slot];
      const trace::Op& other = scene.actors[rival].op;
      if (rival != actor && other.object == op.object &&
          (op.access == trace::Access::kWrite || other.access == trace::Access::kWrite)) {
        bench.ranking.draw(rival, bench.random);
      }
    }
  }
};

}  // namespace rankle::search
