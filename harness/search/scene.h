// What a strategy may look at. The world keeps it up to date.
#pragma once

#include "trace/fixed_vector.h"
#include "trace/op.h"

namespace rankle::search {

using trace::ActorId;
using trace::FixedVector;
using trace::kMaxActors;
using trace::kNone;
using trace::ObjectId;

constexpr uint32_t kMaxObjects = 1 << 22;

struct Contender {
  trace::Op op;           // Its next step.
  uint64_t lineage = 0;   // Names the actor across schedules: a hash of its creator's and its place among the siblings.
  uint32_t slot = kNone;  // Its place in Scene::runnable.
  trace::ProcessId process = 0;
  bool at_gate = false;  // It was picked while its lock was taken, and left Scene::runnable until a release.
};

struct Gate {
  uint64_t key = 0;  // Names the object across schedules, as far as addresses and paths repeat.
  uint8_t held = 0;  // See Op::blocked_by.
};

struct Scene {
  ActorId current = 0;  // Who took the last step.
  uint64_t step = 0;    // Steps taken so far, start-up included.
  // Actors that may be able to run. One whose lock is taken stays here until a strategy picks it: the world then takes
  // it out and asks again. So taking a lock costs the same however many actors want it.
  FixedVector<ActorId, kMaxActors> runnable;
  FixedVector<Contender, kMaxActors> actors;
  FixedVector<Gate, kMaxObjects> objects;

  bool is_runnable(ActorId actor) const { return actors[actor].slot != kNone; }

  // The exact test, whatever strategies picked before.
  bool can_run(ActorId actor) const {
    const Contender& contender = actors[actor];
    if (contender.slot == kNone && !contender.at_gate) return false;
    return contender.op.blocked_by == 0 || (objects[contender.op.object].held & contender.op.blocked_by) == 0;
  }
};

}  // namespace rankle::search
