// `pct`: probabilistic concurrency testing (Burckhardt, Kothari, Musuvathi and Nagarakatte, ASPLOS 2010). Actors have
// random priorities, and at a few random steps the running actor drops below all others. A bug that needs d orderings
// among n actors and k steps is found with a chance of at least 1 / (n k^(d - 1)) by a schedule of depth d.
#pragma once

#include "search/strategy.h"

namespace rankle::search {

class Pct {
 public:
  void begin(Bench& bench) {
    steps_ = 0;
    changes_.clear();
    constexpr uint32_t kDepths[] = {2, 2, 2, 3, 3, 3, 4, 5};
    for (uint32_t depth = kDepths[bench.random.below(std::size(kDepths))]; depth > 1; --depth) {
      changes_.push_back(1 + bench.random.below(bench.expected_steps));
    }
  }

  static void on_ready(Bench& bench, const Scene& scene, ActorId actor) { keep_rank(bench, scene, actor); }

  void on_step(Bench& bench, const Scene& scene, ActorId actor) {
    if (scene.runnable.size() < 2) return;
    ++steps_;
    if (std::find(changes_.begin(), changes_.end(), steps_) != changes_.end())
      bench.ranking.demote(actor, bench.random);
  }

 private:
  uint64_t steps_;
  FixedVector<uint64_t, 4> changes_;
};

}  // namespace rankle::search
