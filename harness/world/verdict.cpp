// How a schedule ends, and the wait-for graph of one that hangs.
#include "world/world.h"

namespace rankle::world {
namespace {

using trace::FindingKind;

uint64_t cause_of(FindingKind kind, uint64_t places) { return trace::mix(places, static_cast<uint64_t>(kind)); }

template <class Visit>
void for_each_edge(std::span<const Note> notes, Visit visit) {
  ActorId waiter = kNone;
  for (const Note& note : notes) {
    if (note.kind == NoteKind::kWait) waiter = note.actor;
    if (note.kind == NoteKind::kBlocker) visit(waiter, note.actor);
  }
}

}  // namespace

void World::end(Ending ending, std::string_view summary) {
  if (!over()) state_.outcome = {.ending = ending, .summary = journal_.intern(summary), .actor = current()};
}

void World::end_with_finding(FindingKind kind, std::string_view summary, uint64_t cause) {
  if (over()) return;
  end(Ending::kFinding, summary);
  state_.outcome.kind = kind;
  state_.outcome.cause = cause_of(kind, cause);
}

bool World::goes_past(FindingKind kind, uint64_t cause) const {
  return std::find(settings_.passed_races.begin(), settings_.passed_races.end(), cause_of(kind, cause)) !=
         settings_.passed_races.end();
}

// Takes away actors that wait for nobody in the graph, or for whom nobody in it waits, until only cycles are left.
void World::mark_cycles() {
  constexpr uint32_t kWaits = 1;
  constexpr uint32_t kIsAwaited = 2;
  for (Actor& actor : actors_)
    actor.in_cycle = actor.state != ActorState::kFinished && actor.hang != Hang::kBehindFault;
  for (bool shrank = true; shrank;) {
    for (Actor& actor : actors_) actor.edges = 0;
    for_each_edge(journal_.notes(), [&](ActorId waiter, ActorId blocker) {
      if (blocker >= actors_.size() || !actors_[waiter].in_cycle || !actors_[blocker].in_cycle) return;
      actors_[waiter].edges |= kWaits;
      actors_[blocker].edges |= kIsAwaited;
    });
    shrank = false;
    for (Actor& actor : actors_) {
      if (!actor.in_cycle || actor.edges == (kWaits | kIsAwaited)) continue;
      actor.in_cycle = false;
      shrank = true;
    }
  }
}

void World::judge_hang() {
  mark_cycles();
  Outcome& outcome = state_.outcome;
  if (outcome.ending != Ending::kNothingRuns && outcome.ending != Ending::kOnlyPolling) return;

  const auto any = [&](auto test) {
    return std::any_of(actors_.begin(), actors_.end(),
                       [&](const Actor& actor) { return actor.state != ActorState::kFinished && test(actor); });
  };
  const bool stall = any([](const Actor& a) { return a.hang == Hang::kImplicit; });
  const bool cycle = any([](const Actor& a) { return a.in_cycle; });
  const bool excused = any([](const Actor& a) { return a.kind == ActorKind::kThread && a.hang == Hang::kBehindFault; });
  if (excused && !stall && !cycle) {
    outcome.ending = Ending::kBehindFault;
    return;
  }
  const bool polling = outcome.ending == Ending::kOnlyPolling;
  outcome.kind = stall ? FindingKind::kSyncStall : polling ? FindingKind::kLivelock : FindingKind::kDeadlock;
  outcome.ending = Ending::kFinding;

  // The cause is the set of places that hang, however many actors hang in each. Two bits stand for a place.
  uint64_t places = 0;
  for (ActorId id = 0; id < actors_.size(); ++id) {
    const Actor& actor = actors_[id];
    const bool bystander = actor.hang == Hang::kIdle || scene_.actors[id].op.kind == OpKind::kJoin;
    const bool counts = stall ? actor.hang == Hang::kImplicit : cycle ? actor.in_cycle : !bystander;
    if (counts && actor.state != ActorState::kFinished && actor.kind == ActorKind::kThread) {
      places |= uint64_t{1} << (actor.place & 63) | uint64_t{1} << (actor.place >> 6 & 63);
    }
  }
  outcome.cause = cause_of(outcome.kind, places);
}

void World::conclude() {
  if (state_.needs_judge && state_.outcome.ending == Ending::kPass) state_.outcome.ending = Ending::kSuspect;
  if (!state_.script_done) state_.hash_after_script = state_.trace_hash;
  if (state_.searcher_on) searcher_.end(scene_);
  state_.searcher_on = false;
}

}  // namespace rankle::world
