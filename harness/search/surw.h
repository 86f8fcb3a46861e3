// `surw`: selective uniform random walk (Zhao, Wolff, Mathur and Roychoudhury, ASPLOS 2025). It selects the steps on
// one contested object, or on all of them, and samples their interleavings uniformly: an actor is picked in proportion
// to how many such steps earlier schedules say that it has left. All other steps go first, in random order.
//
// The weighted pick is a race of exponential clocks, each with its actor's weight as its rate.
#pragma once

#include "search/strategy.h"

namespace rankle::search {

class Surw {
 public:
  void begin(Bench& bench) {
    const auto& points = bench.knowledge->points;
    selected_ = points.empty() || bench.random.one_in(3) ? 0 : points[bench.random.below(points.size())].object;
    now_ = kFirstTime;
    walkers_.clear();
  }

  void on_ready(Bench& bench, const Scene& scene, ActorId actor) {
    Walker& walker = walkers_[actor];
    if (!is_selected(bench, scene, actor)) {
      walker.due = 0;
      return bench.ranking.set(actor, bench.random.next() % (kFirstTime - 1) + 1);
    }
    if (walker.left == 0)
      walker.left = std::max(bench.knowledge->uses.get(use_id(scene.actors[actor].lineage, selected_)), 1U);
    walker.due = now_ + bench.random.exponential() / walker.left;
    if (walker.left > 1) --walker.left;
    bench.ranking.set(actor, walker.due);
  }

  void on_step(Bench&, const Scene&, ActorId actor) { now_ = std::max(now_, walkers_[actor].due); }

 private:
  static constexpr uint64_t kFirstTime = uint64_t{1} << 32;

  struct Walker {
    uint32_t left = 0;
    uint64_t due = 0;
  };

  bool is_selected(Bench& bench, const Scene& scene, ActorId actor) const {
    if (bench.intents[actor].sharing < Sharing::kContested) return false;
    return selected_ == 0 || scene.objects[scene.actors[actor].op.object].key == selected_;
  }

  uint64_t selected_;  // Gate::key; 0 selects all.
  uint64_t now_;
  Slate<Walker, kMaxActors> walkers_;
};

}  // namespace rankle::search
