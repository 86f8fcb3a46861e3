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

  uint64_t rank_of(ActorId actor) { return places_[actor].rank; }  // 0 before it has one.

  // `rank` is above 0 and below kDemoted.
  void set(ActorId actor, uint64_t rank);
  void draw(ActorId actor, Random& random) { set(actor, random.next() >> 3 | 1); }
  // These put the actor behind all that have not been demoted: behind the others too, or anywhere among them.
  void demote_last(ActorId actor) { set(actor, kDemoted + ++demotions_); }
  void demote(ActorId actor, Random& random) { set(actor, kDemoted | random.next() >> 3); }

  // Whatever its rank, a held actor runs only when nobody else can.
  bool is_held(ActorId actor) { return places_[actor].hold != 0; }
  void hold(ActorId actor, Random& random) {
    places_[actor].hold = kHeld | random.next();
    set(actor, rank_of(actor));
  }
  void let_go(ActorId actor) {
    if (std::exchange(places_[actor].hold, 0) != 0) set(actor, rank_of(actor));
  }

  // The actor is runnable again, with the rank that it had.
  void restore(ActorId actor) {
    if (places_[actor].slot == kNone) set(actor, places_[actor].rank);
  }

  // Every actor of Scene::runnable has been set or restored since it entered.
  ActorId first(const Scene& scene);

 private:
  static constexpr uint64_t kDemoted = uint64_t{1} << 62;
  static constexpr uint64_t kHeld = uint64_t{1} << 63;

  struct Entry {
    uint64_t rank;
    ActorId actor;
  };
  struct Place {
    uint32_t slot = kNone;
    uint64_t rank = 0;
    uint64_t hold = 0;  // Takes the place of the rank.
  };

  void settle(uint32_t slot, Entry entry);
  void put(uint32_t slot, Entry entry);

  uint64_t demotions_;
  FixedVector<Entry, kMaxActors> heap_;
  Slate<Place, kMaxActors> places_;
};

}  // namespace rankle::search
