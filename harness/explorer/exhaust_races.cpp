#include "explorer/exhaust_races.h"

#include <unordered_map>

namespace rankle::explorer {
namespace {

using search::Move;
using search::Touch;
using trace::ActorId;
using trace::kNone;

// By actor: how many of the run's first moves it takes to hold all of that actor's that happen before.
using Clock = std::vector<uint32_t>;

void join(Clock& clock, const Clock& other) {
  for (size_t actor = 0; actor < clock.size(); ++actor) clock[actor] = std::max(clock[actor], other[actor]);
}

class RaceFinder {
 public:
  RaceFinder(const search::Exhaustive::Log& log, uint32_t actors)
      : log_(log), pasts_(actors, Clock(actors)), last_hashes_(actors) {}

  Races run(uint32_t from) {
    for (uint32_t index = 0; index < log_.moves.size(); ++index) {
      const Move& move = log_.moves[index];
      if (move.after_idle || index == 1) {
        floor_ = index;
        ++era_;
      }
      reporting_ = index >= from;
      add(move);
      // An actor that never gets its lock makes no move, yet races with whoever took the lock.
      for (const search::Gated& gated : move.gated.of(log_.gated)) {
        if (reporting_) order(gated.actor, std::span(&gated.touch, 1), gated.blocked_by);
      }
    }
    return std::move(races_);
  }

 private:
  struct Use {
    uint32_t move;
    bool writes;
    uint8_t held;
  };
  struct History {
    std::vector<Use> uses;
    uint32_t last_write = kNone;  // An index into `uses`.
  };

  bool precedes(uint32_t move, const Clock& clock) const {
    return move < floor_ || clock[log_.moves[move].actor] > move;
  }

  void add(const Move& move) {
    const auto index = static_cast<uint32_t>(clocks_.size());
    const auto touches = move.touches.of(log_.touches);
    for (const trace::ObjectId object : move.followed.of(log_.followed)) {
      const History& history = histories_[object];
      if (history.last_write != kNone) join(pasts_[move.actor], clocks_[history.uses[history.last_write].move]);
    }
    Clock clock = order(move.actor, touches, move.blocked_by);
    clock[move.actor] = index + 1;
    pasts_[move.actor] = clock;
    for (const ActorId woken : move.woken.of(log_.actors)) join(pasts_[woken], clock);
    clocks_.push_back(std::move(clock));

    uint64_t causes = era_;
    for (const uint32_t conflict : conflicts_) causes += hashes_[conflict];
    uint64_t& hash = last_hashes_[move.actor];
    hash = trace::mix(trace::mix(hash + 1, move.lineage), causes);
    for (const search::Value& value : move.values.of(log_.values)) hash = trace::mix(hash, value.value);
    hashes_.push_back(hash);
    races_.states.push_back((index == 0 ? 0 : races_.states.back()) + hash);

    for (const Touch& touch : touches) {
      History& history = histories_[touch.object];
      if (touch.writes) history.last_write = history.uses.size();
      history.uses.push_back({index, touch.writes, touch.held});
    }
  }

  // Places a move after all that have been added, and notes its races. Returns what happens before it.
  Clock order(ActorId actor, std::span<const Touch> touches, uint8_t blocked_by) {
    conflicts_.clear();
    size_t on_gate = 0;
    for (const Touch& touch : touches) {
      add_conflicts(touch);
      if (blocked_by != 0 && &touch == touches.data()) on_gate = conflicts_.size();
    }
    const Clock& past = pasts_[actor];
    Clock clock = past;
    for (const uint32_t conflict : conflicts_) join(clock, clocks_[conflict]);
    if (!reporting_) return clock;

    if (blocked_by != 0) race_for_lock(actor, touches[0], blocked_by, clock);
    for (const uint32_t conflict : std::span(conflicts_).subspan(on_gate)) {
      const auto lies_between = [&](uint32_t other) { return other != conflict && precedes(conflict, clocks_[other]); };
      const bool by_lock = std::count(conflicts_.begin(), conflicts_.begin() + on_gate, conflict) > 0;
      if (!by_lock && !precedes(conflict, past) && std::none_of(conflicts_.begin(), conflicts_.end(), lies_between)) {
        reverse(conflict, actor, clock);
      }
    }
    return clock;
  }

  void add_conflicts(const Touch& touch) {
    const History& history = histories_[touch.object];
    if (history.last_write != kNone) conflicts_.push_back(history.uses[history.last_write].move);
    if (!touch.writes) return;
    for (uint32_t use = history.last_write + 1; use < history.uses.size(); ++use) {
      conflicts_.push_back(history.uses[use].move);
    }
  }

  // Taking a lock cannot come before its release, but can come before the move that took it last.
  void race_for_lock(ActorId actor, const Touch& touch, uint8_t blocked_by, const Clock& clock) {
    const std::vector<Use>& uses = histories_[touch.object].uses;
    for (auto use = uses.rbegin(); use != uses.rend(); ++use) {
      const bool fixed = precedes(use->move, pasts_[actor]);
      // Readers commute, so the state in which one of them found the lock need not hold in the reversed order.
      const bool reversible = use->writes ? (use->held & blocked_by) == 0 : touch.writes;
      if (reversible && !fixed) reverse(use->move, actor, clock);
      if (use->writes && (reversible || fixed)) return;
    }
  }

  // The reversed order has the later moves that do not depend on move `at`, and then the new move.
  void reverse(uint32_t at, ActorId actor, const Clock& clock) {
    std::vector<std::pair<ActorId, uint32_t>> firsts;
    Reversal reversal{at, {}};
    const auto consider = [&](ActorId mover, uint32_t index, const Clock& its_clock) {
      bool can_start = true;
      for (const auto& [other, first] : firsts) {
        if (other == mover) return;
        can_start &= its_clock[other] <= first;
      }
      firsts.emplace_back(mover, index);
      if (can_start) reversal.starters.push_back(mover);
    };
    for (uint32_t index = at + 1; index < clocks_.size(); ++index) {
      if (!precedes(at, clocks_[index])) consider(log_.moves[index].actor, index, clocks_[index]);
    }
    consider(actor, clocks_.size(), clock);
    // The racing actor itself leads most directly to the reversal.
    const auto own = std::find(reversal.starters.begin(), reversal.starters.end(), actor);
    if (own != reversal.starters.end()) std::iter_swap(reversal.starters.begin(), own);
    races_.reversals.push_back(std::move(reversal));
  }

  const search::Exhaustive::Log& log_;
  std::vector<Clock> pasts_;  // By actor: what happens before its next move, whatever that touches.
  std::vector<uint64_t> last_hashes_;
  std::vector<Clock> clocks_;  // By move.
  std::vector<uint64_t> hashes_;
  std::unordered_map<trace::ObjectId, History> histories_;
  std::vector<uint32_t> conflicts_;  // The latest moves that do not commute with the one being placed.
  uint32_t floor_ = 0;               // Earlier moves come before all later ones.
  uint64_t era_ = 0;
  bool reporting_ = false;
  Races races_;
};

}  // namespace

Races find_races(const search::Exhaustive::Log& log, uint32_t actors, uint32_t from) {
  return RaceFinder(log, actors).run(from);
}

}  // namespace rankle::explorer
