// Watches a schedule closely, and tells what was new in it: contested objects, points, and which write each step saw.
#pragma once

#include "search/knowledge.h"

namespace rankle::search {

class Study {
 public:
  // The first schedules are studied, and then a few, so that long searches run at full speed.
  static constexpr bool covers(uint64_t index, const Knowledge& knowledge) {
    return knowledge.measures.steps.samples < 1024 || index % 61 == 0;
  }

  void begin();
  // `point` is 0 for a step that has none.
  void on_step(const Scene& scene, ActorId actor, uint64_t point);
  void on_touch(ObjectId object, trace::Access access);
  void on_choice(uint32_t value) { extend_trail(kTrailValue + value); }
  // The schedule aims at this point or link, so later rounds need not.
  void on_attempt(uint64_t id);
  void end(const Scene& scene, const Knowledge& knowledge, Tidings& tidings);

 private:
  struct Event {
    uint64_t point;
    ActorId actor;
    ObjectId object;
    uint32_t position;  // The length of the trail before it.
    bool writes;
    bool announced;  // It is the step's own operation, and not a further object that the step touched.
    bool probes;
    bool rivalled;  // Another actor was runnable.
    bool life_event;
    bool spawns;
  };

  struct Usage {
    ActorId first = kNone;
    bool several = false;
    bool written = false;
    bool contested = false;
    bool probed = false;
    bool told = false;
    bool read_later = false;  // These two are for cutting the trail.
    bool written_later = false;
    uint32_t last_write = kNone;  // An index into events_.
  };

  // Where an actor's part of a trail ends.
  struct Stop {
    bool needed = false;
    uint32_t position = UINT32_MAX;
  };

  void extend_trail(uint32_t item);
  void cut_trail();
  void find_contested(const Scene& scene, const Knowledge& knowledge);
  void examine(const Scene& scene, const Knowledge& knowledge, uint32_t index);
  void tell_point(const Scene& scene, const Knowledge& knowledge, const Event& event, uint64_t object, bool opens);
  void tell_uses(const Scene& scene, const Knowledge& knowledge);
  void tell(const Sighting& sighting);

  bool in_event_;
  // The event at which the schedule last reached a new point, or else saw a new link, and the id of that.
  uint32_t novelty_at_;
  uint64_t novelty_;
  bool novelty_is_point_;
  Table<1 << 14> told_;
  Table<1 << 14> uses_;
  Trail trail_;
  FixedVector<Sighting, Tidings::kMostSightingsPerSchedule - 2> sightings_;
  FixedVector<Event, 1 << 15> events_;
  Slate<Stop, kMaxActors> stops_;
  Slate<Usage, kMaxObjects> usages_;
};

}  // namespace rankle::search
