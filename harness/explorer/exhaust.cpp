// A depth-first walk over the tree of moves. Without a bound it is dynamic partial-order reduction with source sets and
// sleep sets: a branch is added only where a race could be reversed. Those reductions can lose schedules under a bound
// on preemptions, so with one every branch within it is taken, except from states that were reached before with no
// more preemptions (Musuvathi and Qadeer, PLDI 2007).
#include "explorer/exhaust.h"

#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "explorer/exhaust_node.h"
#include "explorer/exhaust_probes.h"
#include "search/stand_ins.h"

namespace rankle::explorer {
namespace {

using search::Exhaustive;
using search::Move;
using search::Touch;
using trace::ActorId;
using trace::kNone;
using world::Ending;

constexpr uint64_t kMostClockEntries = 1 << 26;
// Only new schedules count towards the caller's limit, so the others need one of their own.
constexpr uint64_t kMostRunsPerSchedule = 200;

class Walk {
 public:
  Walk(Runner& runner, std::optional<uint32_t> bound)
      : runner_(runner),
        bound_(bound),
        plan_(runner.world().searcher().exhaustive().plan),
        log_(runner.world().searcher().exhaustive().log) {}

  Exhaustion run(const std::function<bool(const Run&)>& on_run) {
    bool stopped = false;
    bool finished = false;
    for (uint64_t runs = 0; !finished; ++runs) {
      if (stopped || runner_.must_stop())
        return conclude("Exhaustive search stopped before it had seen all schedules.");
      if (runs > kMostRunsPerSchedule * (ends_.size() + 10)) {
        return conclude("Exhaustive search gave up: nearly all of its runs repeated earlier ones.");
      }
      clear_plan();
      const bool probing = !bound_ && is_time_to_probe(runs) && probes_.write(plan_);
      if (!probing) write_plan();
      const Run run = runner_.run(world::Mode::kSearch, {}, false);
      const std::string obstacle = find_obstacle(run.ending, probing);
      const bool is_new = !obstacle.empty() || absorb(run.ending, probing);
      if (run.ending != Ending::kRedundant && is_new) stopped = !on_run(run);
      if (!obstacle.empty()) return conclude("Exhaustive search gave up: " + obstacle + ".");
      finished = !probing && !advance();
    }
    return conclude(overruled_ ? "Exhaustive search is not complete: some orders lie within sections that rankle never "
                                 "preempts."
                               : "");
  }

 private:
  // A short search needs no probes, and a long one should not be slowed by them.
  static bool is_time_to_probe(uint64_t runs) { return runs >= 32 && runs % (runs < 256 ? 2 : 16) == 0; }

  void clear_plan() {
    log_.clear();
    plan_.actors.clear();
    plan_.values.clear();
    plan_.sleepers.clear();
    plan_.sleepers_values.clear();
    plan_.touches.clear();
  }

  void write_plan() {
    for (const Node& node : path_) {
      plan_.actors.push_back(node.move.actor);
      for (const search::Value& value : node.move.values) plan_.values.push_back(value.value);
    }
    if (path_.empty() || bound_) return;
    for (const Explored& sleeper : path_.back().sleepers) {
      const uint32_t values = plan_.sleepers_values.size();
      const uint32_t touches = plan_.touches.size();
      if (plan_.sleepers.full() || sleeper.values.size() > plan_.sleepers_values.capacity() - values ||
          sleeper.touches.size() > plan_.touches.capacity() - touches) {
        return plan_.sleepers.clear();  // To leave them awake costs only time.
      }
      for (const search::Value& value : sleeper.values) plan_.sleepers_values.push_back(value.value);
      for (const Touch& touch : sleeper.touches) plan_.touches.push_back(touch);
      plan_.sleepers.push_back({sleeper.actor,
                                sleeper.with_siblings,
                                {values, plan_.sleepers_values.size()},
                                {touches, plan_.touches.size()},
                                kNone});
    }
  }

  // Says why the log cannot be used, if it cannot.
  std::string find_obstacle(Ending ending, bool probing) const {
    const Ending kControlled[] = {Ending::kPass, Ending::kBehindFault, Ending::kFinding, Ending::kRedundant};
    if (std::count(std::begin(kControlled), std::end(kControlled), ending) == 0) {
      return ending == Ending::kRunning ? "it was stopped" : "a schedule was not under control to its end";
    }
    if (log_.overflowed || uint64_t{log_.moves.size()} * runner_.world().actors().size() > kMostClockEntries) {
      return "a schedule is too long for it";
    }
    if (!log_.moves.empty() && !log_.ended) return "a schedule was cut off";
    if (probing) return "";
    bool repeats = log_.moves.size() >= path_.size();
    for (uint32_t index = 0; repeats && index < path_.size(); ++index) {
      const Move& move = log_.moves[index];
      const Node& node = path_[index];
      const auto enabled = move.enabled.of(log_.actors);
      repeats = move.actor == node.move.actor &&
                std::is_permutation(enabled.begin(), enabled.end(), node.enabled.begin(), node.enabled.end()) &&
                (index + 1 == path_.size() ||
                 (move.kind == node.kind && move.values.end - move.values.begin == node.move.values.size()));
    }
    return repeats ? "" : "the program did not repeat its steps under the same choices";
  }

  // Returns whether the run reached an end that no earlier run has.
  bool absorb(Ending ending, bool probing) {
    if (log_.moves.empty()) return ends_.insert(0).second;
    // With several ranks, the same exit would not end the schedule if it came earlier.
    const bool exits = ending == Ending::kPass && !bound_ && runner_.world().settings().ranks == 1;
    if (exits) let_exit_commute();
    const uint32_t branch = probing || path_.empty() ? 0 : path_.size() - 1;
    const Races races = find_races(log_, runner_.world().actors().size(), bound_ ? log_.moves.size() : branch);
    if (probing || path_.empty()) probes_.note(log_, races);
    if (!probing) grow_tree(branch, races);
    if (!probing && exits) want_another(path_.back());
    return ending != Ending::kRedundant && ends_.insert(races.states.back()).second;
  }

  void grow_tree(uint32_t branch, const Races& races) {
    for (uint32_t index = branch; index < log_.moves.size(); ++index) {
      if (index == path_.size()) {
        if (bound_ && !is_worth_a_visit(index, races)) break;
        add_node(index, branch);
      }
      record_move(index);
    }
    for (const Reversal& reversal : races.reversals) reverse(reversal);
  }

  // The exit that ends a passing schedule only takes steps away from the others. So it is enough to put it off while
  // they go on, and it need not be tried at every place among their steps.
  void let_exit_commute() {
    Move& exit = log_.moves.back();
    exit.cuts_off = false;
    for (uint32_t touch = exit.touches.begin; touch < exit.touches.end; ++touch) {
      if (search::is_about_ending(log_.touches[touch])) log_.touches[touch].writes = false;
    }
  }

  void want_another(Node& node) {
    const auto is_open = [&](ActorId actor) { return actor != node.move.actor && !node.is_asleep(actor); };
    const auto other = std::find_if(node.enabled.begin(), node.enabled.end(), is_open);
    if (other != node.enabled.end()) reverse({static_cast<uint32_t>(path_.size() - 1), {*other}});
  }

  uint32_t preemptions_so_far() const {
    return path_.empty() ? 0 : path_.back().preemptions_with(path_.back().move.actor);
  }

  bool is_worth_a_visit(uint32_t index, const Races& races) {
    if (index == 0) return true;
    const Move& move = log_.moves[index];
    const uint64_t state = races.states[index - 1] + (move.rival == kNone ? 0 : log_.moves[index - 1].lineage | 1);
    const auto [fewest, is_new] = fewest_preemptions_.try_emplace(state, preemptions_so_far());
    return is_new ||
           std::exchange(fewest->second, std::min(fewest->second, preemptions_so_far())) > preemptions_so_far();
  }

  void add_node(uint32_t index, uint32_t branch) {
    const Move& move = log_.moves[index];
    const auto enabled = move.enabled.of(log_.actors);
    Node node{.enabled = {enabled.begin(), enabled.end()},
              .wanted = {move.actor},
              .rival = move.rival,
              .preemptions = preemptions_so_far(),
              .forced = move.forced};
    for (uint32_t number = 0; number < plan_.sleepers.size(); ++number) {
      if (plan_.sleepers[number].woken_by >= index) node.sleepers.push_back(path_[branch].sleepers[number]);
    }
    for (const Exhaustive::Sleeper& woken : plan_.sleepers) {
      for (Explored& sleeper : node.sleepers)
        sleeper.with_siblings &= woken.woken_by >= index || woken.actor != sleeper.actor;
    }
    node.turn_to(move.actor);
    // To preempt just after a silent move comes to the same as just before it.
    if (bound_ && !move.forced && !(move.silent && move.actor == move.rival)) {
      for (const ActorId actor : enabled) {
        if (node.preemptions_with(actor) <= *bound_) node.want(actor);
      }
    }
    path_.push_back(std::move(node));
  }

  void record_move(uint32_t index) {
    const Move& move = log_.moves[index];
    Node& node = path_[index];
    const auto values = move.values.of(log_.values);
    const auto touches = move.touches.of(log_.touches);
    node.kind = move.kind;
    node.move.values.assign(values.begin(), values.end());
    node.move.touches.assign(touches.begin(), touches.end());
    // The moves that it cut off are in no log, so their races with it cannot be seen.
    if (move.cuts_off && !bound_) {
      for (const ActorId actor : node.enabled) reverse({index, {actor}});
    }
  }

  void reverse(const Reversal& reversal) {
    Node& node = path_[reversal.at];
    ActorId starter = kNone;
    for (const ActorId actor : reversal.starters) {
      if (!contains(node.enabled, actor)) continue;
      if (contains(node.wanted, actor) || node.is_asleep(actor)) return;
      if (starter == kNone) starter = actor;
    }
    if (starter == kNone) return;
    overruled_ |= node.forced;
    if (!node.forced) node.want(starter);
  }

  bool advance() {
    while (!path_.empty() && !path_.back().advance()) path_.pop_back();
    return !path_.empty();
  }

  Exhaustion conclude(const std::string& shortfall) const {
    Exhaustion result{.complete = shortfall.empty(), .distinct = ends_.size()};
    std::vector<std::string>& notes = result.assumptions;
    if (!result.complete) {
      notes.push_back(shortfall);
      return result;
    }
    if (bound_) notes.push_back("Only schedules with at most " + std::to_string(*bound_) + " preemptions were run.");
    notes.emplace_back(
        "Exhaustive search assumes that threads share memory only under the locks and waits that rankle sees. Atomics "
        "are all among those only in a -fsanitize=thread build, where a load reads no store that has yet to run. "
        "A thread that spins on one is taken to wait.");
    const world::Settings& settings = runner_.world().settings();
    notes.push_back("It covers this input and these faults, and threads that are held up for at most " +
                    trace::format_duration(settings.max_delay) + " in all.");
    if (settings.spurious_wakeups) notes.emplace_back("Each thread wakes spuriously at most once.");
    if (settings.early_timeouts) {
      notes.emplace_back(
          "Each thread has at most one early timeout, which races only with steps on what it waits for.");
    }
    return result;
  }

  Runner& runner_;
  std::optional<uint32_t> bound_;
  Exhaustive::Plan& plan_;
  Exhaustive::Log& log_;
  std::vector<Node> path_;
  Probes probes_;
  std::unordered_set<uint64_t> ends_;
  std::unordered_map<uint64_t, uint32_t> fewest_preemptions_;  // By state.
  bool overruled_ = false;
};

}  // namespace

Exhaustion exhaust(Runner& runner, std::optional<uint32_t> preemption_bound,
                   const std::function<bool(const Run&)>& on_run) {
  return Walk(runner, preemption_bound).run(on_run);
}

}  // namespace rankle::explorer
