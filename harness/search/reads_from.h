// `reads-from`: greybox fuzzing over which write each step sees (after Wolff, Shi, Duck, Mathur and Roychoudhury,
// ASPLOS 2024). A schedule aims at a link that no schedule has shown yet, or at a few random ones. It holds the reader
// back until the write has happened, and then holds back other writes until the reader has come. A schedule that showed
// something new leaves a trail, from whose end later ones go on.
#pragma once

#include "search/strategy.h"

namespace rankle::search {

class ReadsFrom {
 public:
  // Returns the trail to follow first, if any.
  const Trail* begin(Bench& bench);
  void on_ready(Bench& bench, const Scene& scene, ActorId actor) const;
  void on_step(Bench& bench, const Scene& scene, ActorId actor);

 private:
  struct Aim {
    uint64_t object;
    uint64_t writer;  // 0: the first value.
    uint64_t reader;
    bool written;    // The object holds what the reader should see.
    ActorId author;  // Who wrote that.
    uint32_t changes;
  };

  void aim_at(const Knowledge& knowledge, Link link);
  bool must_wait(Bench& bench, const Scene& scene, ActorId actor) const;
  void reconsider(Bench& bench, const Scene& scene);

  FixedVector<Aim, 3> aims_;
};

}  // namespace rankle::search
