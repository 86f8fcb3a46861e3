// `pause`: actors that reach a chosen point wait there until nobody else can run. Each point is tried once, newest
// first, and after that a few at a time at random. Since a point is a place in the code, the chance to hit a window
// does not fall with the number of actors or with the length of the run.
#pragma once

#include "search/strategy.h"

namespace rankle::search {

class Pause {
 public:
  void begin(Bench& bench);
  void on_ready(Bench& bench, const Scene& scene, ActorId actor);

 private:
  struct Stop {
    uint64_t point;
    uint32_t free_passes;  // So many arrivals go on,
    uint32_t room;         // and then so many wait.
  };

  void add_stop(Bench& bench, const Point& point, bool for_all);
  void end_head_start(Bench& bench, const Scene& scene);

  // The lineage of the actor that has a head start, or 0. Until it is at its stop the others keep off contested
  // objects, so that they have not finished by the time a late window opens.
  uint64_t leader_;
  FixedVector<Stop, 3> stops_;
};

}  // namespace rankle::search
