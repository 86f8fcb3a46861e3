// The order of actors, for strategies that run whoever comes first.
#pragma once

#include "search/random.h"
#include "search/scene.h"
#include "search/table.h"

namespace rankle::search {

// A binary heap; the smallest rank runs. An actor that has left Scene::runnable is dropped when it comes to the top,
// and keeps its rank for when it returns.
class Ranking {
 public:
  void clear();

  bool is_ranked(ActorId actor) { return places_[actor].rank != 0; }
  bool is_held(ActorId actor) { return places_[actor].rank >= kHeld; }

  // `rank` is above 0 and below kHeld.
  void set(ActorId actor, uint64_t rank);
  void draw(ActorId actor, Random& random) { set(actor, random.next() >> 2 | 1); }
  // These let the actor run only when all others that are not held cannot: after those held so far, or at any place
  // among them.
  void hold_last(ActorId actor) { set(actor, kHeld + ++demotions_); }
  void hold(ActorId actor, Random& random) { set(actor, kHeld | random.next()); }
  // The actor is runnable again, with the rank that it had.
  void restore(ActorId actor) {
    if (places_[actor].slot == kNone) set(actor, places_[actor].rank);
  }

  // Every actor of Scene::runnable has been set or restored since it entered.
  ActorId first(const Scene& scene);

  static constexpr uint64_t kHeld = uint64_t{1} << 63;

 private:
  struct Entry {
    uint64_t rank;
    ActorId actor;
  };
  struct Place {
    uint32_t slot = kNone;
    uint64_t rank = 0;
  };

  void settle(uint32_t slot, Entry entry);
  void put(uint32_t slot, Entry entry);

  uint64_t demotions_;
  FixedVector<Entry, kMaxActors> heap_;
  Slate<Place, kMaxActors> places_;
};

}  // namespace rankle::search
