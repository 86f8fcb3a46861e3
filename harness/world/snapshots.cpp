// Saving the world, and putting it back.
#include "world/world.h"

namespace rankle::world {

void (*before_search)();

bool World::can_freeze() const {
  const auto is_between_programs = [](const Process& process) {
    return process.state == ProcessState::kRunning && (process.is_execing || process.real_pid <= 0);
  };
  return processes_[actors_[current()].process].state == ProcessState::kRunning && state_.parcels == 0 &&
         (!settings_.kernel_threads || actors_.size() == processes_.size()) &&
         std::none_of(processes_.begin(), processes_.end(), is_between_programs);
}

bool World::is_clean() const {
  if (processes_.size() > settings_.ranks && state_.live_processes > state_.live_ranks) return false;
  return state_.stateful_processes == 0 && state_.parcels == 0 &&
         processes_[actors_[current()].process].state == ProcessState::kRunning &&
         (!settings_.kernel_threads || actors_.size() == processes_.size());
}

bool World::follows_script() const {
  if (state_.script_done || order_.pooled_turns != 0 || state_.turn + 1 != taken_.turns.size()) return false;
  return taken_.turns.back().steps == state_.turn_steps &&
         order_.script.turns[state_.turn].steps < trace::Turn::kEndless;
}

void World::save(Checkpoint& checkpoint) const {
  checkpoint.state = state_;
  checkpoint.journal = journal_.mark();
  checkpoint.scene = scene_;
  checkpoint.actors = actors_;
  checkpoint.processes = processes_;
  for (Process& process : checkpoint.processes) process.real_pid = 0;  // Each fork fills in its own.
  checkpoint.objects = objects_;
  checkpoint.timers = timers_;
  checkpoint.signals = signals_;
  checkpoint.alarms = alarms_;
  checkpoint.heap.copy_from(heap_);
}

void World::save(Snapshot& snapshot) const {
  save(snapshot.tables);
  snapshot.taken = taken_;
  journal_.save(snapshot.journal);
}

void World::forget_objects_from(ObjectId first) {
  for (ObjectId id = objects_.size(); id-- > first;)
    buckets_[scene_.objects[id].key % kBuckets] = objects_[id].chain + 1;
}

void World::copy_tables(const Checkpoint& checkpoint) {
  state_ = checkpoint.state;
  scene_ = checkpoint.scene;
  actors_ = checkpoint.actors;
  processes_ = checkpoint.processes;
  objects_ = checkpoint.objects;
  timers_ = checkpoint.timers;
  alarms_ = checkpoint.alarms;
  signals_ = checkpoint.signals;
  heap_.copy_from(checkpoint.heap);
}

void World::restore(const Checkpoint& checkpoint) {
  forget_objects_from(checkpoint.objects.size());
  copy_tables(checkpoint);
  journal_.rewind(checkpoint.journal);
  taken_.turns.clear();
  taken_.picks.clear();
}

void World::restore(const Snapshot& snapshot) {
  forget_objects_from(0);
  copy_tables(snapshot.tables);
  for (ObjectId id = 0; id < objects_.size(); ++id) buckets_[scene_.objects[id].key % kBuckets] = id + 1;
  journal_.restore(snapshot.journal, snapshot.tables.journal);
  taken_ = snapshot.taken;
}

bool Snapshot::is_past(const trace::Pick& pick) const {
  if (pick.actor >= tables.actors.size()) return pick.actor == kNone;
  const Actor& actor = tables.actors[pick.actor];
  return pick.ordinal < kFirstHoldUp ? pick.ordinal < actor.choices : pick.ordinal % kHoldUpsOfAKind <= actor.steps;
}

}  // namespace rankle::world
