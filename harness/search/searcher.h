// The search as the world and the explorer see it. All of it is plain data that starts as zeroed shared memory: no
// vtables, no allocation, no system calls.
//
// Schedules run in rounds. During a round the Knowledge is constant, and each worker writes what it sees to its own
// Searcher. Between rounds the explorer calls `learn`, whose result does not depend on which worker ran which
// schedule. So a seed gives the same schedules whatever --jobs is.
//
// Most schedules *pass over* minor operations and those on objects that no other actor uses: the running actor goes on,
// and the strategy is not asked. The rest may switch anywhere, for the sake of memory that rankle does not see.
#pragma once

#include <span>

#include "search/chooser.h"
#include "search/exhaustive.h"
#include "search/interleaving.h"
#include "search/overtake.h"
#include "search/pause.h"
#include "search/pct.h"
#include "search/portfolio.h"
#include "search/pos.h"
#include "search/race_finder.h"
#include "search/random_walk.h"
#include "search/reads_from.h"
#include "search/surw.h"

namespace rankle::search {

// One worker's search.
class Searcher {
 public:
  // Called at the first real choice of schedule `index` (from 1). Actors exist by then. None of the calls below is made
  // before it, nor while a script is followed. `knowledge` is at one address in all processes. A schedule whose search
  // begins `midway`, after a script, is not studied or measured: the others could not use what it sees.
  void begin(Strategy strategy, uint64_t seed, uint64_t index, const Knowledge& knowledge, const Scene& scene,
             bool midway = false);
  // The actor has entered Scene::runnable, or is in it and has announced a new operation. It may be a new actor.
  void on_ready(const Scene& scene, ActorId actor);
  // One of Scene::runnable, which is not empty. Not called for steps that the world decides alone. Exhaustive search
  // gives kNone when the rest of the schedule is redundant.
  ActorId pick(const Scene& scene);
  // The actor takes its step now.
  void on_step(const Scene& scene, ActorId actor);
  // In place of `on_ready`, `pick` and `on_step`, for a minor operation of the current actor.
  // False, with nothing done, unless they would let it go on.
  bool passes_over(const Scene& scene, const trace::Op& op) {
    if (scene.current != passer_) return false;
    if (op.object != kNone) {
      const Sharing sharing = sharing_[op.object];
      if (sharing == Sharing::kUnknown || sharing == Sharing::kProbed) return false;
    }
    steps_ += scene.runnable.size() > 1 ? 1 : 0;
    interleaving_.on_minor_step(op);
    return true;
  }
  // The step in progress turns out to touch one more object. A lock is told before it changes.
  void on_touch(const Scene& scene, ObjectId object, trace::Access access);
  // The step in progress could not have been taken before the object's last write. That orders the two without a race.
  void on_follow(const Scene& scene, ObjectId object);
  // Nothing can run, so time is about to pass.
  void on_idle(const Scene& scene);
  // The step in progress ends a process. `cuts_off`: actors other than the current one end with it.
  void on_process_end(const Scene& scene, trace::ProcessId process, bool cuts_off);
  // A number below `alternatives`, for the current actor.
  uint32_t choose(const Scene& scene, trace::ChoiceKind kind, uint32_t alternatives);
  // The schedule is over, with or without a finding.
  void end(const Scene& scene);

  Exhaustive& exhaustive() { return exhaustive_; }
  RaceFinder& race_finder() { return race_finder_; }
  Tidings& tidings() { return tidings_; }

 private:
  template <class Function>
  void with_base(const Function& function);
  void describe(const Scene& scene, ActorId actor, Intent& intent);
  bool is_exhaustive() const { return recipe_.base == Strategy::kExhaustive; }
  bool on_trail() const { return trail_ != nullptr && trail_position_ < trail_->size(); }

  Recipe recipe_;
  bool needs_points_;
  bool midway_;
  ActorId last_stepper_;
  ActorId passer_;  // The last stepper, if `passes_over` may let it go on.
  uint32_t picks_since_step_;
  uint64_t index_;
  uint64_t steps_;
  uint64_t major_steps_;
  const Trail* trail_;
  uint32_t trail_position_;
  Chooser chooser_;
  RandomWalk random_walk_;
  Pos pos_;
  Pct pct_;
  Pause pause_;
  ReadsFrom reads_from_;
  Bench bench_;
  Table<1 << 15> visits_;
  Slate<Sharing, kMaxObjects> sharing_;
  Interleaving interleaving_;
  Surw surw_;
  Overtake overtake_;
  Tidings tidings_;
  Exhaustive exhaustive_;
  RaceFinder race_finder_;
};

// The last schedule of the round that starts after `done` schedules.
uint64_t round_end(uint64_t done);

// Moves what the workers saw in a round into `knowledge`. It runs in the explorer, where they lie at other addresses.
void learn(Knowledge& knowledge, std::span<Searcher* const> workers);

}  // namespace rankle::search
