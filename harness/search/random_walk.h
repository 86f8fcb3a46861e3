// `random`: each step goes to any runnable actor, with equal chances.
#pragma once

#include "search/strategy.h"

namespace rankle::search {

// Each actor waits an exponential time. Those have no memory, so whoever is due next is a fair draw.
class RandomWalk {
 public:
  void begin(Bench&) { now_ = 1; }
  void on_ready(Bench& bench, const Scene&, ActorId actor) const {
    bench.ranking.set(actor, now_ + bench.random.exponential() / 16);
  }
  void on_step(Bench& bench, const Scene&, ActorId actor) { now_ = std::max(now_, bench.ranking.rank_of(actor)); }

 private:
  uint64_t now_;
};

}  // namespace rankle::search
