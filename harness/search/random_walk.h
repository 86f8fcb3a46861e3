// `random`: each step goes to any runnable actor, with equal chances.
#pragma once

#include "search/strategy.h"

namespace rankle::search {

struct RandomWalk {
  static constexpr bool kNeedsPoints = false;

  static void begin(Bench&) {}
  static void on_ready(Bench&, const Scene&, ActorId) {}
  static ActorId pick(Bench& bench, const Scene& scene) {
    return scene.runnable[bench.random.below(scene.runnable.size())];
  }
  static void on_step(Bench&, const Scene&, ActorId) {}
};

}  // namespace rankle::search
