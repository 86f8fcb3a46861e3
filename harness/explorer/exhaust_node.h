// One level of the tree that exhaustive search walks.
#pragma once

#include <vector>

#include "search/exhaustive.h"

namespace rankle::explorer {

inline bool contains(const std::vector<trace::ActorId>& actors, trace::ActorId actor) {
  return std::find(actors.begin(), actors.end(), actor) != actors.end();
}

// A move that has been explored, with all that it touched under any of its value choices.
struct Explored {
  trace::ActorId actor;
  std::vector<search::Touch> touches;
};

// The state before a move of the current run.
struct Node {
  Explored move;
  std::vector<search::Value> values;
  trace::OpKind kind;
  std::vector<trace::ActorId> enabled;
  std::vector<trace::ActorId> wanted;  // To move from here, in this run or a later one.
  std::vector<Explored> sleepers;
  trace::ActorId rival;
  uint32_t preemptions;  // Before it.
  bool forced;

  bool is_asleep(trace::ActorId actor) const {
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
    while (!values.empty() && values.back().value + 1 >= values.back().alternatives) values.pop_back();
    if (!values.empty()) {
      ++values.back().value;
      return true;
    }
    sleepers.push_back(std::move(move));
    const auto next =
        std::find_if(wanted.begin(), wanted.end(), [&](trace::ActorId actor) { return !is_asleep(actor); });
    if (next == wanted.end()) return false;
    move = {*next, {}};
    return true;
  }
};

}  // namespace rankle::explorer
