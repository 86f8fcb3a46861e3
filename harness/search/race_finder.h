// Finds the instructions of a plain build that must be scheduling points, from the accesses of one schedule.
//
// A word is contested when two actors use it, one of them writes, and nothing orders the two. Order comes from the
// world's objects, and from contested words themselves: on x86-64 every store releases and every load acquires. So the
// word of a spin lock is contested, and the data that it guards is not.
#pragma once

#include "search/scene.h"

namespace rankle::search {

// Zeroed memory is one that is off.
class RaceFinder {
 public:
  static constexpr uint32_t kWordSize = 8;
  using Sites = FixedVector<uint64_t, 4096>;

  struct Use {
    ActorId actor;
    uint64_t site;  // 0 for one that cannot be a scheduling point.
    uint64_t word;  // Equal for one word of memory, in whichever process.
    uint8_t bytes;  // A bit for each.
    bool reads;
    bool writes;
    bool locked = false;
    // In a library of the system. Those have plain races that do no harm, so only their atomics are listed.
    bool trusted = false;
  };

  // For the schedule that runs next. With `all_atomics`, an atomic that two actors use is listed even where something
  // orders them, since that order may be missing in another schedule.
  void turn_on(bool all_atomics);
  bool is_on() const { return on_; }

  void on_touch(const Scene& scene, ActorId actor, ObjectId object, trace::Access access);
  // Returns whether the word is contested.
  bool on_use(const Use& use);
  // It counts as a write, after which the word is a new one.
  void on_free(ActorId actor, uint64_t word);

  const Sites& sites() const { return sites_; }

 private:
  // Actors and objects beyond these share clocks. That can only hide a race.
  static constexpr uint32_t kLanes = 64;
  static constexpr uint32_t kObjects = 4096;
  static constexpr uint32_t kWords = 1 << 15;

  // For each actor, the time of its last use that comes before. Time runs on from one schedule to the next, so what an
  // earlier one left says nothing.
  struct Clock {
    void join(const Clock& __restrict other, uint32_t lanes) __restrict;
    uint32_t by_objects[kLanes];
    uint32_t by_anything[kLanes];
  };
  struct Past {
    uint64_t site;
    uint32_t time;
    uint8_t lane;
    uint8_t bytes;
    bool writes;
    bool locked;
    bool trusted;
    bool listed;
  };
  struct Word {
    uint64_t name;
    uint32_t time;
    bool contested;
    bool atomic;  // A locked instruction has used it.
    Past uses[7];
  };

  uint32_t lane_of(ActorId actor);
  Word* find(uint64_t name, bool adds);
  void list(const Word& word, Past& use);
  void acquire(const Past& write, Clock& mine);

  bool on_;
  bool all_atomics_;
  uint32_t lanes_;  // None beyond these has touched an object or used a word.
  uint32_t began_;
  uint32_t now_;
  Sites sites_;
  Clock actors_[kLanes];
  Clock written_[kObjects];
  Clock read_[kObjects];
  Word words_[kWords];
};

}  // namespace rankle::search
