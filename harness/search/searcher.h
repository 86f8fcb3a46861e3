// The search as the world and the explorer see it. All of it is plain data that starts as zeroed shared memory: no
// vtables, no allocation, no system calls.
//
// Schedules run in rounds. During a round the Knowledge is constant, and each worker writes what it sees to its own
// Searcher. Between rounds the explorer calls `learn`, whose result does not depend on which worker ran which
// schedule. So a seed gives the same schedules whatever --jobs is.
#pragma once

#include <span>

#include "search/random.h"
#include "search/scene.h"

namespace rankle::search {

enum class Strategy : uint8_t { kPortfolio, kRandom, kPct, kPos, kSurw, kReadsFrom, kExhaustive };

// By Strategy.
constexpr std::string_view kStrategyNames[] = {"portfolio", "random", "pct", "pos", "surw", "reads-from", "exhaustive"};

// What earlier rounds have shown.
struct Knowledge {
  uint64_t distinct = 0;     // Different interleavings seen.
  bool estimated = false;    // There were too many to count one by one.
  uint64_t last_new_at = 0;  // The last schedule that brought one.
};

// One worker's search.
class Searcher {
 public:
  // Called at the first real choice of schedule `index` (from 1). Actors exist by then. None of the calls below is made
  // before it, nor in a schedule that only follows a script. `knowledge` is at one address in all processes.
  void begin(Strategy strategy, uint64_t seed, uint64_t index, const Knowledge& knowledge, const Scene& scene);
  // The actor has entered Scene::runnable, or is in it and has announced a new operation. It may be a new actor.
  void on_ready(const Scene& scene, ActorId actor);
  // One of Scene::runnable, which is not empty. Not called for steps that the world decides alone.
  ActorId pick(const Scene& scene);
  // The actor takes its step now.
  void on_step(const Scene& scene, ActorId actor);
  // The step in progress turns out to touch one more object.
  void on_touch(const Scene& scene, ObjectId object, trace::Access access);
  // Nothing can run, so time is about to pass.
  void on_idle(const Scene& scene);
  // The step in progress ends a process. `cuts_off`: actors other than the current one end with it.
  void on_process_end(const Scene& scene, trace::ProcessId process, bool cuts_off);
  // A number below `alternatives`, for the current actor.
  uint32_t choose(const Scene& scene, trace::ChoiceKind kind, uint32_t alternatives);
  // The schedule is over, with or without a finding.
  void end(const Scene& scene);

 private:
  Random random_;
};

// The last schedule of the round that starts after `done` schedules.
uint64_t round_end(uint64_t done);

// Moves what the workers saw in a round into `knowledge`. It runs in the explorer, where they lie at other addresses.
void learn(Knowledge& knowledge, std::span<Searcher* const> workers);

}  // namespace rankle::search
