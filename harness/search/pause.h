// `pause`: actors that reach a chosen point wait there until nobody else can run. Each point is tried once, newest
// first, and after that a few at a time at random. Since a point is a place in the code, the chance to hit a window
// does not fall with the number of actors or with the length of the run.
#pragma once

#include "search/strategy.h"

namespace rankle::search {

class Pause : public RankingStrategy {
 public:
  static constexpr bool kNeedsPoints = true;

  void begin(Bench& bench) {
    const Knowledge& knowledge = *bench.knowledge;
    stops_.clear();
    restless_ = knowledge.points.empty() || bench.random.one_in(2);
    if (const auto& untried = knowledge.untried_points; bench.studied && bench.turn < untried.size()) {
      stops_.push_back({knowledge.point(untried[untried.size() - 1 - bench.turn]).id, 0, UINT32_MAX});
      bench.study.on_attempt(stops_.back().point);
    } else if (!knowledge.points.empty()) {
      for (uint32_t count = 1 + bench.random.below(stops_.capacity()); count > 0; --count) {
        const uint64_t point = knowledge.points[bench.random.below(knowledge.points.size())].id;
        stops_.push_back(bench.random.one_in(2) ? Stop{point, 0, UINT32_MAX} : Stop{point, bench.random.below(2), 1});
      }
    }
  }

  void on_ready(Bench& bench, const Scene& scene, ActorId actor) {
    for (Stop& stop : stops_) {
      if (stop.point != bench.intents[actor].point || stop.room == 0) continue;
      if (stop.free_passes > 0) {
        --stop.free_passes;
        continue;
      }
      --stop.room;
      return bench.ranking.hold(actor, bench.random);
    }
    if (restless_ || bench.ranking.is_held(actor)) {
      bench.ranking.draw(actor, bench.random);
    } else {
      keep_rank(bench, scene, actor);
    }
  }

 private:
  struct Stop {
    uint64_t point;
    uint32_t free_passes;  // So many arrivals go on,
    uint32_t room;         // and then so many wait.
  };

  bool restless_;  // The others change places at every step, and not only when they wait.
  FixedVector<Stop, 3> stops_;
};

}  // namespace rankle::search
