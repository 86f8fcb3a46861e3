#include "search/race_finder.h"

#include <utility>

namespace rankle::search {

// In groups of a fixed size, which the compiler turns into vector instructions.
void RaceFinder::Clock::join(const Clock& __restrict other, uint32_t lanes) __restrict {
  constexpr size_t kGroup = 4;
  for (size_t first = 0; first < lanes; first += kGroup) {
    for (size_t i = 0; i < kGroup; ++i) {
      by_objects[first + i] = std::max(by_objects[first + i], other.by_objects[first + i]);
      by_anything[first + i] = std::max(by_anything[first + i], other.by_anything[first + i]);
    }
  }
}

uint32_t RaceFinder::lane_of(ActorId actor) {
  const uint32_t lane = actor % kLanes;
  lanes_ = std::max(lanes_, lane + 1);
  return lane;
}

void RaceFinder::turn_on(bool all_atomics) {
  on_ = true;
  all_atomics_ = all_atomics;
  began_ = ++now_;
  sites_.clear();
}

void RaceFinder::on_touch(const Scene& scene, ActorId actor, ObjectId object, trace::Access access) {
  const trace::OpKind kind = scene.actors[actor].op.kind;
  const bool is_point = kind == trace::OpKind::kAtomic || kind == trace::OpKind::kMemory;
  if (is_point && scene.actors[actor].op.object == object) return;  // `on_use` hears of it.
  const uint32_t lane = lane_of(actor);
  Clock& mine = actors_[lane];
  mine.join(written_[object % kObjects], lanes_);
  if (access == trace::Access::kWrite) mine.join(read_[object % kObjects], lanes_);
  mine.by_objects[lane] = mine.by_anything[lane] = now_;
  (access == trace::Access::kWrite ? written_ : read_)[object % kObjects].join(mine, lanes_);
}

// When its few places are taken, a word takes that of the one that was used longest ago.
RaceFinder::Word* RaceFinder::find(uint64_t name, bool adds) {
  constexpr uint32_t kWays = 4;
  const std::span ways(words_ + trace::mix(1, name) % (kWords / kWays) * kWays, kWays);
  for (Word& word : ways) {
    if (word.name == name && word.time > began_) return &word;
  }
  if (!adds) return nullptr;
  return &(*std::ranges::min_element(ways, {}, &Word::time) = {.name = name});
}

void RaceFinder::list(const Word& word, Past& use) {
  if (use.trusted && !word.atomic) return;
  if (std::exchange(use.listed, true) || use.site == 0 || sites_.full()) return;
  if (std::ranges::find(sites_, use.site) == sites_.end()) sites_.push_back(use.site);
}

// The writer's clock at that time is not kept. It knew no more than it does now, and nothing later than the write.
void RaceFinder::acquire(const Past& write, Clock& mine) {
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    const uint32_t known = lane == write.lane ? write.time : actors_[write.lane].by_anything[lane];
    mine.by_anything[lane] = std::max(mine.by_anything[lane], std::min(known, write.time));
  }
}

bool RaceFinder::on_use(const Use& use) {
  Word& word = *find(use.word, true);
  Past now{use.site,   word.time = ++now_, static_cast<uint8_t>(lane_of(use.actor)), use.bytes, use.writes,
           use.locked, use.trusted};
  word.atomic |= use.locked;
  Clock& mine = actors_[now.lane];
  const auto conflicts = [&](const Past& past, const uint32_t* known) {
    return past.lane != now.lane && (past.bytes & now.bytes) != 0 && (past.writes || now.writes) &&
           past.time > known[past.lane];
  };
  for (const Past& past : word.uses) word.contested |= conflicts(past, mine.by_anything);

  const Past* last_write = nullptr;
  Past* replaced = std::ranges::min_element(word.uses, {}, &Past::time);
  for (Past& past : word.uses) {
    if (past.site == now.site && past.lane == now.lane && past.bytes == now.bytes) {
      replaced = &past;
      now.listed |= past.listed;
    }
    if (word.contested && conflicts(past, mine.by_objects)) list(word, past), list(word, now);
    if (use.locked && !use.trusted && all_atomics_ && past.lane != now.lane && (past.bytes & now.bytes) != 0) {
      list(word, now);
      if (past.locked && !past.trusted) list(word, past);
    }
    const bool is_later = last_write == nullptr || past.time > last_write->time;
    if (past.writes && (past.bytes & now.bytes) != 0 && is_later) last_write = &past;
  }
  if (use.reads && word.contested && last_write != nullptr) acquire(*last_write, mine);
  *replaced = now;
  return word.contested;
}

void RaceFinder::on_free(ActorId actor, uint64_t word) {
  Word* known = find(word, false);
  if (known == nullptr) return;
  on_use({.actor = actor, .word = word, .bytes = UINT8_MAX, .writes = true});
  known->time = 0;
}

}  // namespace rankle::search
