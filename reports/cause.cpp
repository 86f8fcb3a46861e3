#include "reports/cause.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "reports/stacks.h"
#include "reports/words.h"

namespace rankle::reports {
namespace {

using trace::ActorId;
using trace::Finding;
using trace::FindingKind;
using trace::OpKind;
using trace::Step;
using trace::Wait;

constexpr size_t kMostPauses = 3;
constexpr size_t kMostWaits = 64;

template <class Test>
const Step* last_step(const Finding& finding, Test test) {
  const auto found = std::find_if(finding.steps.rbegin(), finding.steps.rend(), test);
  return found == finding.steps.rend() ? nullptr : &*found;
}

bool is_hang(const Finding& finding) {
  return finding.kind == FindingKind::kDeadlock || finding.kind == FindingKind::kLivelock;
}

// The other thread's part in a wait: where it took the lock, sent the last signal, or made the file.
const Step* other_side(const Finding& finding, const Wait& wait) {
  const Step* polled = last_step(finding, [&](const Step& step) {
    return wait.polling && step.actor == wait.actor && step.kind == OpKind::kFile;
  });
  const std::string& object = polled ? polled->object : wait.object;
  if (object.empty() || object == "GIL") return nullptr;
  return last_step(finding, [&](const Step& step) {
    if (step.actor == wait.actor || step.object != object) return false;
    if (step.kind == OpKind::kLock) return std::ranges::count(wait.blockers, step.actor) > 0;
    return step.kind == OpKind::kNotify || (step.kind == OpKind::kFile && step.detail.empty());
  });
}

// The fork that made the waiter's process, if another thread than the forking one had the lock.
const Step* fork_under_lock(const Finding& finding, const Wait& wait) {
  const auto process_of = [&](ActorId actor) {
    return actor < finding.actors.size() ? finding.actors[actor].process : trace::kNone;
  };
  if (process_of(wait.actor) == 0 || !actor_name(finding, wait.actor).ends_with("main") ||
      actor_name(finding, wait.actor).find("process ") == std::string::npos)
    return nullptr;
  const bool is_lock = wait.object.starts_with("mutex") || wait.object.starts_with("semaphore") ||
                       wait.object.starts_with("initialisation") || wait.object.starts_with("read-write") ||
                       wait.object.starts_with("futex");
  const auto first = std::ranges::find(finding.steps, wait.actor, &Step::actor);
  if (!is_lock || first == finding.steps.end()) return nullptr;
  const Step* fork = last_step(finding, [&](const Step& step) {
    return step.index < first->index && (step.call == "fork" || step.call == "clone");
  });
  const auto is_sibling = [&](const Step& step) {
    return step.index < fork->index && step.actor != fork->actor && process_of(step.actor) == process_of(fork->actor);
  };
  const auto execs = [&](const Step& step) { return step.actor == wait.actor && step.call.starts_with("exec"); };
  return fork && last_step(finding, is_sibling) && !last_step(finding, execs) ? fork : nullptr;
}

// Those in a cycle first, and those that only wait for another's end last.
std::vector<const Wait*> telling_waits(const Finding& finding) {
  const auto merit = [&](const Wait* wait) {
    const bool joins = wait->call.find("join") != std::string::npos || wait->call.starts_with("wait");
    return std::tuple(wait->in_cycle, user_frame(stack_of(finding, wait->stack)) != nullptr, !joins);
  };
  std::vector<const Wait*> waits;
  for (const Wait& wait : finding.waits) {
    if (wait.object != "GIL" || wait.in_cycle) waits.push_back(&wait);
  }
  std::ranges::stable_sort(waits, std::greater(), merit);
  waits.resize(std::min(waits.size(), kMostWaits));
  return waits;
}

class Causes {
 public:
  explicit Causes(const Finding& finding) : finding_(finding) {}

  std::vector<Item> list() {
    if (finding_.kind == FindingKind::kSyncStall) add_items(stall_sections(finding_).front());
    for (const Section& section : rank_sections(finding_)) add_items(section);
    if (finding_.kind == FindingKind::kFailure) {
      add_pair();
      add_file_trouble();
    }
    add_evidence();
    if (is_hang(finding_)) {
      add_waits();
      add_pair();
    }
    if (finding_.kind == FindingKind::kFailure || is_hang(finding_)) add_pauses();
    if (finding_.kind == FindingKind::kFailure) add_last_conflict();
    if (finding_.kind == FindingKind::kSyncStall) add_waits();
    return std::move(items_);
  }

 private:
  bool is_new(ActorId actor, const trace::Stack& stack) {
    const trace::Frame* frame = user_frame(stack) ? user_frame(stack) : main_frame(stack);
    return seen_.emplace(actor, frame ? short_place(*frame) : "").second;
  }

  void add_items(const Section& section) { items_.insert(items_.end(), section.items.begin(), section.items.end()); }

  void add_step(std::string_view lead, const Step* step, bool always = false) {
    if (!step || (!is_new(step->actor, stack_of(finding_, step->stack)) && !always)) return;
    items_.push_back({fmt::format("{} {}: {}", lead, actor_name(finding_, step->actor), step_text(*step)),
                      &stack_of(finding_, step->stack)});
  }

  void add_pair() {
    if (!finding_.critical_pair) return;
    add_step("First", &finding_.critical_pair->first, true);
    add_step("Then", &finding_.critical_pair->second, true);
    items_.push_back({"The other way round, the program passes."});
  }

  void add_file_trouble() {
    const FileTrouble trouble = file_trouble(finding_);
    add_step("The error comes from", trouble.failed, !finding_.critical_pair);
    add_step(trouble.other > trouble.failed ? "Only later," : "Before that,", trouble.other, !finding_.critical_pair);
  }

  void add_evidence() {
    for (const trace::Evidence& evidence : finding_.evidence) {
      const trace::Stack& stack = stack_of(finding_, evidence.stack);
      const bool ends = evidence.label == "ended here";
      if ((!is_new(evidence.actor, stack) && ends) || (ends && !main_frame(stack))) continue;
      const std::string who = evidence.actor == trace::kNone ? "" : actor_name(finding_, evidence.actor) + ": ";
      items_.push_back({who + evidence.label, &stack});
    }
  }

  void add_waits() {
    const std::vector<const Wait*> waits = telling_waits(finding_);
    std::set<const Wait*> done;
    for (const Wait* wait : waits) {
      const trace::Stack& stack = stack_of(finding_, wait->stack);
      if (done.contains(wait) || !is_new(wait->actor, stack)) continue;
      std::vector<ActorId> alike;
      for (const Wait* other : waits) {
        if (other->call != wait->call || other->object != wait->object || other->in_cycle != wait->in_cycle ||
            !same_places(stack, stack_of(finding_, other->stack)))
          continue;
        alike.push_back(other->actor);
        done.insert(other);
      }
      items_.push_back({wait_text(finding_, *wait, alike), &stack});
      add_step("Its copy of the lock may have been held by another thread at the fork of",
               fork_under_lock(finding_, *wait));
      if (const Step* other = other_side(finding_, *wait))
        add_step(other->kind == OpKind::kNotify ? "The last signal came from" : "It was taken by", other);
    }
  }

  // A thread that was preempted stood between two of its lines.
  void add_pauses() {
    const std::vector<Step>& steps = finding_.steps;
    size_t shown = 0;
    for (size_t index = steps.size(); index-- > 1 && shown < kMostPauses;) {
      if (!steps[index].preempts) continue;
      ++shown;
      const Step& before = steps[index - 1];
      const auto next = std::ranges::find(steps.begin() + index, steps.end(), before.actor, &Step::actor);
      add_step("Others ran just after", &before);
      add_step("Others ran just before", next == steps.end() ? nullptr : &*next);
    }
  }

  // With no pair, the last thing that two actors both used is the best guess.
  void add_last_conflict() {
    if (finding_.critical_pair || file_trouble(finding_).failed) return;
    std::map<std::string_view, const Step*> later;
    for (size_t index = finding_.steps.size(); index-- > 0;) {
      const Step& step = finding_.steps[index];
      const bool shares = step.kind == OpKind::kFile || step.kind == OpKind::kAtomic || step.kind == OpKind::kMemory;
      if (!shares || step.object.empty() || !user_frame(stack_of(finding_, step.stack))) continue;
      const Step*& other = later[step.object];
      if (other && other->actor != step.actor) {
        add_step("The last to be shared: first", &step);
        return add_step("Then", other);
      }
      other = &step;
    }
  }

  const Finding& finding_;
  std::vector<Item> items_;
  std::set<std::pair<ActorId, std::string>> seen_;
};

std::string_view advice_for_hang(const Finding& finding) {
  const std::vector<const Wait*> waits = telling_waits(finding);
  const auto any = [&](auto test) { return std::ranges::any_of(waits, [&](const Wait* wait) { return test(*wait); }); };
  const auto is_lock = [](const Wait& wait) { return wait.call.find("lock") != std::string::npos; };
  if (any([&](const Wait& wait) { return fork_under_lock(finding, wait) != nullptr; }))
    return "Fork before other threads start, use spawn, or take the lock round the fork.";
  if (any([](const Wait& wait) { return wait.call.starts_with("nccl"); }) || !finding.rank_operations.empty())
    return "Every rank must issue the same operations, and use its communicators in the same order.";
  if (any([](const Wait& wait) { return wait.in_cycle; })) {
    return any([&](const Wait& wait) { return wait.in_cycle && !is_lock(wait); })
               ? "Do not wait for other work while holding a lock, or a worker, that it needs."
               : "Take these locks in one order everywhere, or both at once.";
  }
  for (const Wait* wait : waits) {
    const Step* other = other_side(finding, *wait);
    if (other && other->kind == OpKind::kNotify)
      return "Test the condition in a loop round the wait, and change it only under the wait's lock.";
    if (other && other->kind == OpKind::kFile)
      return "Lock the file with flock or fcntl, which the holder's death releases.";
  }
  return "";
}

std::string_view advice_for_failure(const Finding& finding) {
  const auto is_in_pair = [&](OpKind kind) {
    return finding.critical_pair &&
           (finding.critical_pair->first.kind == kind || finding.critical_pair->second.kind == kind);
  };
  if (is_in_pair(OpKind::kFile) || file_trouble(finding).other) {
    return "Hold one lock from the check to the last use of the file, or write under a name of your own and rename it "
           "when it is whole.";
  }
  if (finding.critical_pair)
    return "Hold one lock from the read to the write that depends on it, or make the later step wait for the other.";
  return finding.delay > 0 ? "Wait for the event itself: a sleep or a timeout orders nothing." : "";
}

}  // namespace

std::vector<Item> causes_of(const Finding& finding) { return Causes(finding).list(); }

std::vector<std::string> advice_for(const Finding& finding) {
  if (!finding.advice.empty()) return finding.advice;
  const std::string_view advice =
      is_hang(finding)                        ? advice_for_hang(finding)
      : finding.kind == FindingKind::kFailure ? advice_for_failure(finding)
      : finding.kind == FindingKind::kDataRace
          ? "Guard both accesses with one lock, or order them with a release and an acquire."
      : finding.kind == FindingKind::kCollectiveMismatch ? "Every rank must make the same calls in the same order. "
                                                           "Agree on a branch with an all-reduce before taking it."
                                                         : "";
  return advice.empty() ? std::vector<std::string>() : std::vector{std::string(advice)};
}

}  // namespace rankle::reports
