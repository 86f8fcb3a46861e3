// Tells interleavings apart, up to the order of steps that commute.
#pragma once

#include "search/scene.h"
#include "search/table.h"

namespace rankle::search {

// Whether the code around this operation may share memory in ways that rankle does not see: Python code between two
// hand-overs of the GIL, and code that marks its own races with yields or named points.
constexpr bool borders_unseen_sharing(const trace::Op& op) {
  using trace::OpKind;
  return (op.kind == OpKind::kProceed && !op.minor) || op.kind == OpKind::kYield || op.kind == OpKind::kPoint;
}

// Each access is hashed with its actor's past and with the accesses that it does not commute with. The sum of those
// hashes does not depend on the order of the rest.
class Interleaving {
 public:
  void begin(ActorId current) {
    actor_ = current;
    written_ = kNone;
    sum_ = 0;
    unseen_ = {};
    pasts_.clear();
    objects_.clear();
  }

  void on_step(const Scene& scene, ActorId actor) {
    const Contender& contender = scene.actors[actor];
    actor_ = actor;
    if (contender.op.minor && pasts_[actor] != 0) return on_minor_step(contender.op);
    written_ = kNone;
    pasts_[actor] += contender.lineage | 1;
    if (contender.op.object != kNone) on_touch(contender.op.object, contender.op.access);
    if (borders_unseen_sharing(contender.op)) record(unseen_, trace::Access::kWrite);
  }

  // Of the actor that took the last step.
  void on_minor_step(const trace::Op& op) {
    written_ = kNone;
    if (op.object != kNone) on_touch(op.object, op.access);
  }

  void on_touch(ObjectId object, trace::Access access) {
    if (object == written_) return;
    if (access == trace::Access::kWrite) written_ = object;
    record(objects_[object], access);
  }

  void on_choice(uint32_t value) {
    if (value != 0) sum_ += pasts_[actor_] = trace::mix(pasts_[actor_], value);
  }

  uint64_t hash() const { return trace::mix(trace::mix(1, sum_), 0); }

 private:
  struct History {
    uint64_t write = 0;
    uint64_t reads = 0;  // Since the write.
  };

  void record(History& history, trace::Access access) {
    uint64_t& past = pasts_[actor_];
    if (access == trace::Access::kRead) {
      history.reads += past = trace::mix(past, 3 * history.write);
    } else {
      past = trace::mix(past, 5 * history.write + history.reads);
      history = {past, 0};
    }
    sum_ += past;
  }

  uint64_t sum_;
  ActorId actor_;
  ObjectId written_;  // Last, by the step in progress. A lock is told of twice, as announced and as taken.
  History unseen_;
  Slate<uint64_t, kMaxActors> pasts_;
  Slate<History, kMaxObjects> objects_;
};

}  // namespace rankle::search
