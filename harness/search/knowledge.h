// What earlier rounds have shown, and the form in which workers tell it.
//
// A *point* is a place in an actor's run, named so that it repeats across schedules and across actors that run the
// same code: a hash of the call site, the object, and how often the actor has been there. An object is *contested*
// once two actors have used it in one schedule and one of them wrote it.
#pragma once

#include "search/census.h"
#include "search/scene.h"

namespace rankle::search {

constexpr uint32_t kChoiceKinds = static_cast<uint32_t>(trace::ChoiceKind::kGpuFault) + 1;
constexpr uint32_t kMaxRound = 8192;

// The first steps and value choices of a schedule that reached something new: actors and values, as they came.
using Trail = FixedVector<uint32_t, 2048>;
constexpr uint32_t kTrailValue = 1U << 31;  // Added to a value, to tell it from an actor.

enum class Sharing : uint8_t {
  kUnknown,
  kPrivate,
  kContested,
  kProbed,  // A contested lock that somebody tries without waiting, so that it matters when it is released.
};

// The object of such a step is one actor's own, so its point leaves the object out.
constexpr bool is_life_event(trace::OpKind kind) {
  return kind == trace::OpKind::kStart || kind == trace::OpKind::kSpawn || kind == trace::OpKind::kExit;
}

// A point on a contested object, or that of a life event.
struct Point {
  uint64_t id;
  uint64_t object;   // Gate::key, or 0.
  uint64_t visitor;  // The lineage of the only actor seen there, or 0.
  bool writes;
  bool opens;         // It was its actor's first use of the object.
  uint32_t previous;  // The number of the object's previous point. Numbers of points and trails count from 1.
  uint32_t trail;     // The number of a trail that leads here, or 0.
};

// The step at point `reader` sees what another actor wrote at point `writer`. Writer 0 is the first value.
struct Link {
  uint32_t writer;
  uint32_t reader;
};

constexpr uint64_t link_id(uint64_t writer, uint64_t reader) { return trace::mix(trace::mix(2, writer), reader); }
constexpr uint64_t use_id(uint64_t lineage, uint64_t object) { return trace::mix(trace::mix(3, lineage), object); }

struct Sighting {
  enum class Kind : uint8_t {
    kInterleaving,  // id
    kObject,        // id, number (a Sharing)
    kPoint,         // id, object, visitor, writes, opens
    kUses,          // id (a use_id), number
    kSettled,       // id (of a point that was tried, or of a link that was tried or seen)
    kTrail,         // number (in Tidings::trails), id (of its new point or link). It comes before the points.
  };

  Kind kind;
  bool writes = false;
  bool opens = false;
  uint32_t number = 0;
  uint64_t id = 0;
  uint64_t object = 0;
  uint64_t visitor = 0;
};

// A sum over schedules.
struct Measure {
  uint64_t total;
  uint64_t samples;
  uint64_t most;

  void add(uint64_t value) { add({value, 1, value}); }
  void add(const Measure& other) {
    total += other.total;
    samples += other.samples;
    most = std::max(most, other.most);
  }
  uint32_t mean_or(uint32_t guess) const {
    return samples == 0 ? guess : static_cast<uint32_t>(std::min<uint64_t>(total / samples, UINT32_MAX / 4));
  }
};

struct Measures {
  Measure steps;        // Taken while another actor was runnable.
  Measure major_steps;  // Those of them that are not minor, nor on a private object.
  Measure asked[kChoiceKinds];
};

// What one worker has seen in a round that the Knowledge lacked.
struct Tidings {
  static constexpr uint32_t kMostSightingsPerSchedule = 2048;
  static constexpr uint32_t kMostStudiesPerRound = 512;

  struct Schedule {
    uint64_t index;
    uint32_t begin;  // Of its sightings.
    uint32_t end;
  };

  uint64_t seed;
  uint64_t last_index;
  Measures measures;
  FixedVector<Schedule, 2 * kMaxRound> schedules;
  FixedVector<Sighting, kMostSightingsPerSchedule * kMostStudiesPerRound + 2 * kMaxRound> sightings;
  FixedVector<Trail, kMostStudiesPerRound> trails;
};

class Knowledge {
 public:
  uint64_t distinct;     // Different interleavings seen.
  bool estimated;        // There were too many to count one by one.
  uint64_t last_new_at;  // The last schedule that brought one.

  uint64_t done;  // Schedules before this round.
  Measures measures;
  Census census;

  static constexpr uint32_t kMaxPoints = 4096;
  Table<1 << 15> sharing;           // By Gate::key.
  Table<1 << 16> uses;              // By use_id: the most steps seen. Object 0 stands for all contested ones.
  Table<1 << 16> settled;           // See Sighting::Kind::kSettled.
  Table<kMaxPoints> point_numbers;  // By Point::id.
  Table<kMaxPoints> last_points;    // The number of an object's latest point.
  FixedVector<Point, kMaxPoints> points;
  FixedVector<Trail, 256> trails;
  uint32_t frontier;     // The number of the latest trail to a new point, or 0.
  uint64_t frontier_at;  // The schedule that left it.

  // What has not been tried yet. The last items are next.
  FixedVector<uint32_t, kMaxPoints> untried_points;
  FixedVector<Link, 8192> untried_links;

  const Point& point(uint32_t number) const { return points[number - 1]; }
  uint64_t id_of(Link link) const {
    return link_id(link.writer == 0 ? 0 : point(link.writer).id, point(link.reader).id);
  }

  // Takes in a round, and empties the tidings. The result does not depend on which worker ran which schedule.
  void absorb(std::span<Tidings* const> workers);

 private:
  void absorb(const Tidings& tidings, const Tidings::Schedule& schedule);
  bool add_point(const Sighting& sighting, uint32_t trail);  // Whether it is new.
  void propose_links(uint32_t number);
  void plan(uint32_t old_points);

  struct Source {
    const Tidings* tidings;
    Tidings::Schedule schedule;
  };
  uint64_t seed_;
  FixedVector<Source, 2 * kMaxRound> sources_;
};

}  // namespace rankle::search
