#include "search/ranking.h"

namespace rankle::search {

void Ranking::clear() {
  demotions_ = 0;
  heap_.clear();
  places_.clear();
}

void Ranking::set(ActorId actor, uint64_t rank) {
  Place& place = places_[actor];
  place.rank = rank;
  if (place.slot == kNone) {
    place.slot = heap_.size();
    heap_.push_back({});
  }
  settle(place.slot, {place.hold != 0 ? place.hold : rank, actor});
}

ActorId Ranking::first(const Scene& scene) {
  while (!scene.is_runnable(heap_[0].actor)) {
    places_[heap_[0].actor].slot = kNone;
    const Entry last = heap_.back();
    heap_.pop_back();
    settle(0, last);
  }
  return heap_[0].actor;
}

void Ranking::settle(uint32_t slot, Entry entry) {
  for (; slot > 0 && entry.rank < heap_[(slot - 1) / 2].rank; slot = (slot - 1) / 2) put(slot, heap_[(slot - 1) / 2]);
  for (uint32_t child = 2 * slot + 1; child < heap_.size(); child = 2 * slot + 1) {
    if (child + 1 < heap_.size() && heap_[child + 1].rank < heap_[child].rank) ++child;
    if (entry.rank <= heap_[child].rank) break;
    put(slot, heap_[child]);
    slot = child;
  }
  put(slot, entry);
}

void Ranking::put(uint32_t slot, Entry entry) {
  heap_[slot] = entry;
  places_[entry.actor].slot = slot;
}

}  // namespace rankle::search
