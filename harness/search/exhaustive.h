// The part of exhaustive search that runs inside a schedule: it follows a plan, goes on to an end, and logs what each
// step touched. explorer/exhaust.h reads the log and makes the next plan.
//
// A *move* is a step, with the steps that the world lets follow it without a pick. Move 0 is the rest of the step in
// which the search began. A *sleeper* (Godefroid's sleep sets) is an actor's next move, under given value choices, that
// has been explored from here: it is not made again until a move that does not commute with it has been.
#pragma once

#include <span>

#include "search/scene.h"
#include "search/table.h"

namespace rankle::search {

// Some items of one of the lists below.
struct Range {
  uint32_t begin = 0;
  uint32_t end = 0;

  template <class List>
  auto of(const List& list) const {
    return std::span(list.begin() + begin, list.begin() + end);
  }
};

struct Touch {
  uint64_t key;     // Names the object across schedules.
  ObjectId object;  // From kMaxObjects up, it stands for something that is no object of the world's.
  bool writes;
  uint8_t held;  // Gate::held before the move.
};

struct Value {
  uint32_t value;
  uint32_t alternatives;
};

// An actor whose announced operation needs a lock that is taken.
struct Gated {
  ActorId actor;
  uint8_t blocked_by;
  Touch touch;
};

struct Move {
  ActorId actor;
  ActorId rival;  // Whom any other actor would preempt here, or kNone.
  uint64_t lineage;
  trace::OpKind kind;
  uint8_t blocked_by;  // Applies to the first touch.
  bool after_idle;     // Time passed before it, so it comes after all earlier moves in any order of those.
  bool forced;         // The world made it without a pick.
  bool cuts_off;       // It ended other actors, or ended the schedule before its time.
  bool silent;         // No other actor can tell whether it has been made.
  Range enabled;       // In Log::actors: who could have moved.
  Range woken;         // In Log::actors: whom it woke or created.
  Range followed;
  Range touches;
  Range values;
  Range gated;  // Whom it left newly gated.
};

class Exhaustive {
 public:
  static constexpr uint32_t kMaxMoves = 1 << 17;
  static constexpr uint32_t kMaxItems = 1 << 22;

  struct Sleeper {
    ActorId actor;
    bool with_siblings;  // The actor's moves under all other values are sleepers too.
    Range values;        // In Plan::sleepers_values.
    Range touches;
    uint32_t woken_by;  // The index of a move, or kNone. The run fills it in.
  };

  struct Plan {
    FixedVector<ActorId, kMaxMoves> actors;     // By move.
    FixedVector<uint32_t, kMaxItems> values;    // In the order asked; 0 after these.
    FixedVector<Sleeper, kMaxActors> sleepers;  // Before the last planned move.
    FixedVector<uint32_t, kMaxItems> sleepers_values;
    FixedVector<Touch, kMaxItems> touches;
  };

  struct Log {
    bool overflowed;
    bool ended;
    FixedVector<Move, kMaxMoves> moves;
    FixedVector<ActorId, kMaxItems> actors;
    FixedVector<Touch, kMaxItems> touches;
    FixedVector<ObjectId, kMaxItems> followed;
    FixedVector<Value, kMaxItems> values;
    FixedVector<Gated, kMaxItems> gated;

    void clear();
  };

  // The explorer writes the plan and clears the log before each run.
  Plan plan;
  Log log;

  // As in Searcher.
  void begin(const Scene& scene);
  void on_ready(const Scene& scene, ActorId actor);
  ActorId pick(const Scene& scene);
  void on_step(const Scene& scene, ActorId actor);
  void on_touch(const Scene& scene, ObjectId object, trace::Access access);
  void on_follow(ObjectId object);
  void on_idle(const Scene& scene);
  void on_process_end(trace::ProcessId process, bool cuts_off);
  uint32_t choose(const Scene& scene, trace::ChoiceKind kind, uint32_t alternatives);
  void end(const Scene& scene);

 private:
  struct Standing {
    bool pending = false;  // It has announced an operation.
    bool gated = false;
    bool asleep = false;
    bool woke_spuriously = false;
    bool timed_out_early = false;
  };

  void open_move(const Scene& scene, ActorId actor);
  void close_move(const Scene& scene);
  void wake_sleepers(const Move& move);
  Touch* find_touch(ObjectId object);  // Of the open move.
  void add(const Touch& touch);
  template <class List, class Item>
  void append(List& list, const Item& item);

  bool open_;
  bool picked_;
  bool idled_;
  bool repeated_;       // A sleeper's move has been made.
  bool ended_process_;  // In the open move.
  Slate<Standing, kMaxActors> standings_;
};

}  // namespace rankle::search
