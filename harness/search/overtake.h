// `overtake`: now and then, the actor that is first to reach a point drops behind all others, so that they catch up and
// pass it. Actors that run the same code stay close together, and one schedule tries many windows. That suits programs
// with thousands of switch points, such as Python's, and needs nothing from earlier schedules.
#pragma once

#include "search/strategy.h"

namespace rankle::search {

class Overtake : public RankingStrategy {
 public:
  static constexpr bool kNeedsPoints = true;

  void begin(Bench& bench) {
    // A lead should last about as long as the window, whose size is unknown: all scales get the same share.
    lead_ = 1U << bench.random.below(std::bit_width(bench.expected_steps / 8 + 2));
    reached_.clear();
  }

  void on_ready(Bench& bench, const Scene& scene, ActorId actor) {
    const uint64_t point = bench.intents[actor].point;
    if (bench.ranking.is_ranked(actor) && (point == 0 || reached_.add(point)) && bench.random.one_in(lead_)) {
      bench.ranking.hold_last(actor);
    } else {
      keep_rank(bench, scene, actor);
    }
  }

 private:
  uint32_t lead_;  // The mean number of new points between two drops.
  Table<1 << 14> reached_;
};

}  // namespace rankle::search
