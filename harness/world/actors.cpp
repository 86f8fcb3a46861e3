// The births and ends of actors and processes.
#include <csignal>

#include "world/text.h"
#include "world/world.h"

namespace rankle::world {

void World::start(const search::Knowledge& knowledge) {
  knowledge_ = &knowledge;
  state_ = {};
  state_.io = look_up_or_add(ObjectKind::kOther, kNone, 0);
  for (const trace::Fault& fault : settings_.faults) {
    state_.kill_pending |= fault.kind == trace::FaultKind::kKill && !fault.in_collective;
  }
  for (uint32_t rank = 0; rank < settings_.ranks; ++rank) add_process(kNone);
  state_.live_ranks = settings_.ranks;
  state_.launchers = settings_.skip_launcher ? settings_.ranks : 0;
}

ActorId World::add_actor(ProcessId process, ActorKind kind) {
  if (actors_.full()) {
    end(Ending::kLostControl, Text("the program made more than ", trace::kMaxActors, " threads in one schedule"));
    return kNone;
  }
  const ActorId id = actors_.size();
  const bool is_rank = id < settings_.ranks;
  const uint64_t lineage = is_rank ? trace::mix(trace::hash_text("rank"), id)
                                   : trace::mix(scene_.actors[current()].lineage, ++me().children);
  const ObjectId life = object(ObjectKind::kActor, kNone, lineage);
  Actor& actor = actors_.push_back({.kind = kind, .process = process, .tid = state_.next_pid++, .life = life});
  scene_.actors.push_back(
      {.op = {.kind = OpKind::kStart, .access = Access::kRead, .object = life}, .lineage = lineage});
  scene_.actors[id].process = process;
  acquire(life, kExclusive, id);
  if (kind == ActorKind::kThread) ++processes_[process].threads;
  if (is_rank) {
    actor.quiet = settings_.skip_launcher ? 1 : 0;
    make_runnable(id);
    return id;
  }

  actor.signals_blocked = kind == ActorKind::kThread ? me().signals_blocked : ~SignalSet{0};
  actor.settling = me().quiet > 0 || me().settling;
  note_progress();
  make_runnable(id);
  if (!state_.searching && !actor.settling && kind != ActorKind::kService) {
    hold(id);
    end_startup();
  }
  return id;
}

ProcessId World::add_process(ProcessId parent) {
  if (processes_.full()) {
    end(Ending::kLostControl, Text("the program made more than ", trace::kMaxProcesses, " processes in one schedule"));
    return kNone;
  }
  const ProcessId id = processes_.size();
  Process& process = processes_.push_back({.rank = static_cast<int32_t>(id), .parent = parent, .pid = state_.next_pid});
  process.group = process.session = process.pid;
  process.random = trace::mix(trace::mix(trace::hash_text("random"), settings_.seed), id);
  process.events = object(ObjectKind::kProcess, kNone, id);
  if (parent != kNone) {
    const Process& from = processes_[parent];
    process.rank = from.rank;
    process.group = from.group;
    process.session = from.session;
    process.signals_handled = from.signals_handled;
    process.signals_ignored = from.signals_ignored;
    process.command = from.command;
  }
  ++state_.live_processes;
  process.main = add_actor(id, ActorKind::kThread);
  if (process.main == kNone) return kNone;
  // The child goes on in its parent's code, and leaves the same quiet sections.
  if (parent != kNone) actors_[process.main].quiet = me().quiet;
  return id;
}

void World::finish_actor(ActorId id) {
  Actor& actor = actors_[id];
  if (actor.state == ActorState::kHeld) --state_.held;
  actor.state = ActorState::kFinished;
  dequeue(id);
  stop_timer(id);
  remove_runnable(id);
  scene_.actors[id].at_gate = false;
  if (actor.kind == ActorKind::kThread) --processes_[actor.process].threads;
  if (actor.signals_pending != 0) discard_signals(actor.process, id, ~SignalSet{0});
  abandon_robust_locks(id);
  release(actor.life);
  note_progress();
}

bool World::is_failure(ProcessId process, int status) const {
  return process < settings_.ranks && status != 0 && !processes_[process].killed_by_fault;
}

void World::finish_process(ProcessId id, int status) {
  const auto ends = [&](const Actor& actor) { return actor.process == id && actor.state != ActorState::kFinished; };
  if (state_.searcher_on) {
    const auto cut_off = [&](const Actor& actor) { return ends(actor) && &actor != &me(); };
    searcher_.on_process_end(scene_, id, std::any_of(actors_.begin(), actors_.end(), cut_off));
  }
  for (ActorId actor = 0; actor < actors_.size(); ++actor) {
    if (ends(actors_[actor])) finish_actor(actor);
  }
  remove_alarms(id, Alarm::kOfSetitimer);
  discard_signals(id, kNone, ~SignalSet{0});
  for (Process& child : processes_) {
    if (child.parent != id) continue;
    child.parent = kNone;
    if (child.parent_death_signal != 0) {
      force_signal(&child - processes_.begin(), kNone,
                   {.number = child.parent_death_signal, .sender = processes_[id].pid});
    }
    if (child.state == ProcessState::kZombie) child.state = ProcessState::kReaped;
  }
  Process& process = processes_[id];
  process.status = status;
  process.state = ProcessState::kReaped;
  --state_.live_processes;
  note_kernel_state(id, false);
  if (process.parent != kNone) {
    if ((processes_[process.parent].signals_ignored & signal_bit(SIGCHLD)) == 0) process.state = ProcessState::kZombie;
    tell_parent(process);
  }
  wake_all(fate_of(id));
  wake_all(process.events);  // A parent in vfork().
  wake_all(state_.io);       // Its descriptors and file locks are gone.

  if (id >= settings_.ranks || --state_.live_ranks > 0) return;
  if (state_.live_processes > 0) {
    journal_.note_unsearched("Processes that outlived the program were ended, and not checked.", Risk::kHarmless);
  }
  end(Ending::kPass);
}

void World::tell_parent(const Process& child) {
  const Process& parent = processes_[child.parent];
  const auto would_keep_signal = [&](const Actor& actor) {
    return actor.process == child.parent &&
           ((actor.signals_blocked | actor.signals_awaited) & signal_bit(SIGCHLD)) != 0;
  };
  if (objects_[parent.events].waiters == 0 && (parent.signals_handled & signal_bit(SIGCHLD)) == 0 &&
      std::none_of(actors_.begin() + parent.main, actors_.end(), would_keep_signal)) {
    return touch(parent.events, Access::kRead);
  }
  wake_all(parent.events);
  send_signal(child.parent, kNone, child_signal(child.pid, child.status));
}

ProcessId World::find_process(int32_t pid) const {
  for (ProcessId id = 0; id < processes_.size(); ++id) {
    if (processes_[id].pid == pid && processes_[id].state != ProcessState::kReaped) return id;
  }
  return kNone;
}

ActorId World::find_thread(int32_t tid) const {
  for (ActorId id = 0; id < actors_.size(); ++id) {
    if (actors_[id].tid == tid && actors_[id].state != ActorState::kFinished) return id;
  }
  return kNone;
}

}  // namespace rankle::world
