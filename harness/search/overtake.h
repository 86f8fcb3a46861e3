// `overtake`: now and then, the actor that is first to reach a point drops behind all others, so that they catch up and
// pass it. Actors that run the same code stay close together, and one schedule tries many windows. That suits programs
// with thousands of switch points, such as Python's, and needs nothing from earlier schedules.
#pragma once

#include "search/strategy.h"

namespace rankle::search {

class Overtake {
 public:
  void begin(Bench& bench) {
    // A lead should last about as long as the window, whose size is unknown: all scales get the same share.
    // The first schedules, and some later ones, go in lockstep.
    lead_ = bench.knowledge->done < 2 || bench.random.one_in(4)
                ? 1
                : 1U << bench.random.below(std::bit_width(bench.expected_steps / 8 + 2));
    reached_.clear();
  }

  void on_ready(Bench& bench, const Scene& scene, ActorId actor) {
    const uint64_t point = bench.intents[actor].point;
    if (bench.ranking.rank_of(actor) != 0 && (point == 0 || reached_.add(point)) && bench.random.one_in(lead_)) {
      bench.ranking.demote_last(actor);
    } else {
      keep_rank(bench, scene, actor);
    }
  }

  static void on_step(Bench&, const Scene&, ActorId) {}

 private:
  uint32_t lead_;  // The mean number of new points between two drops.
  Table<1 << 14> reached_;
};

}  // namespace rankle::search
