// One level of the tree that exhaustive search walks.
#pragma once

#include <vector>

#include "search/exhaustive.h"

namespace rankle::explorer {

inline bool contains(const std::vector<trace::ActorId>& actors, trace::ActorId actor) {
  return std::find(actors.begin(), actors.end(), actor) != actors.end();
}

// A move that has been explored.
struct Explored {
  trace::ActorId actor;
  std::vector<search::Value> values;
  std::vector<search::Touch> touches;
  bool with_siblings = false;  // See Exhaustive::Sleeper.
};

// The state before a move of the current run.
struct Node {
  Explored move;
  trace::OpKind kind;
  std::vector<trace::ActorId> enabled;
  std::vector<trace::ActorId> wanted;  // To move from here, in this run or a later one.
  std::vector<Explored> sleepers;
  trace::ActorId rival;
  uint32_t preemptions;  // Before it.
  bool forced;

  bool is_asleep(trace::ActorId actor) const {
    return std::any_of(sleepers.begin(), sleepers.end(),
                       [&](const Explored& other) { return other.actor == actor && other.with_siblings; });
  }
  bool has_sleeper_of(trace::ActorId actor) const {
    return std::any_of(sleepers.begin(), sleepers.end(), [&](const Explored& other) { return other.actor == actor; });
  }
  uint32_t preemptions_with(trace::ActorId actor) const {
    return preemptions + (rival != trace::kNone && rival != actor ? 1 : 0);
  }

  void want(trace::ActorId actor) {
    if (!contains(wanted, actor)) wanted.push_back(actor);
  }

  // Goes to the next values of the same move, or else to another actor. False if none is left.
  bool advance() {
    sleepers.push_back(move);
    std::vector<search::Value>& values = move.values;
    while (!values.empty() && values.back().value + 1 >= values.back().alternatives) values.pop_back();
    if (!values.empty()) {
      ++values.back().value;
      return true;
    }
    for (Explored& sleeper : sleepers) sleeper.with_siblings |= sleeper.actor == move.actor;
    const auto next =
        std::find_if(wanted.begin(), wanted.end(), [&](trace::ActorId actor) { return !is_asleep(actor); });
    if (next == wanted.end()) return false;
    turn_to(*next);
    return true;
  }

  void turn_to(trace::ActorId actor) {
    move = {.actor = actor};
    // Nothing will be run after its sleeping moves, so their races with the other actors' moves cannot be seen.
    if (!has_sleeper_of(actor) || forced) return;
    for (const trace::ActorId other : enabled) want(other);
  }
};

}  // namespace rankle::explorer
