#include "explorer/file_turn.h"

#include <map>
#include <set>

#include "explorer/shrink_trials.h"

namespace rankle::explorer {
namespace {

using trace::ActorId;
using trace::Step;
using world::Mode;

// Shorter runs shrink in less time than the two runs in detail take.
constexpr uint64_t kFewestSteps = 5000;
constexpr uint32_t kFewestPreemptions = 16;
constexpr size_t kFewestTurns = 500;
constexpr size_t kMostTried = 10;
constexpr size_t kRoundsOfOthers = 500;

// An actor, a call, a file, and how often that has come before.
using Use = std::tuple<ActorId, std::string, std::string, uint32_t>;

// The uses of files that several actors use, each with its step.
std::vector<std::pair<Use, uint64_t>> shared_uses(const Replayed& run) {
  std::map<std::string, std::set<ActorId>> users;
  std::map<Use, uint32_t> counts;
  std::vector<std::pair<Use, uint64_t>> uses;
  for (const Step& step : run.finding.steps) {
    if (step.kind != trace::OpKind::kFile || step.object.empty() || step.index < run.run.first_choice) continue;
    users[step.object].insert(step.actor);
    uses.emplace_back(Use{step.actor, step.call, step.object, counts[{step.actor, step.call, step.object, 0}]++},
                      step.index);
  }
  std::erase_if(uses, [&](const auto& use) { return users[std::get<2>(use.first)].size() < 2; });
  return uses;
}

// In the worker's last schedule.
bool has_written_files(const world::World& world) {
  return std::any_of(world.objects().begin(), world.objects().end(),
                     [](const world::Object& object) { return object.file.written; });
}

// The plain run up to the step of `first`, but with `late` held before its own. Then all go on but the first's actor.
trace::Choices stopping(const Replayed& plain, Stop first, Stop late) {
  trace::Choices script{turns_before(plain.run, first.step + 1, late)};
  for (size_t round = 0; round < kRoundsOfOthers; ++round) {
    for (ActorId actor = 0; actor < plain.finding.actors.size(); ++actor) {
      if (actor != first.actor) script.turns.push_back({actor, kUntilItWaits});
    }
  }
  return script;
}

}  // namespace

Run stop_at_a_file(const Session& session, const Launch& launch, Worker& worker, const Run& failing) {
  const bool often_wait = worker.world().settings().ranks > 1 || failing.choices.turns.size() >= kFewestTurns;
  if (failing.kind != trace::FindingKind::kFailure || failing.steps < kFewestSteps || !often_wait ||
      failing.preemptions < kFewestPreemptions)
    return failing;
  worker.run(Mode::kGuide, failing.choices, false);
  if (!has_written_files(worker.world())) return failing;
  const auto uses = shared_uses(replay_in_detail(session, launch, Mode::kReplay, failing.choices));
  if (uses.empty()) return failing;
  const Replayed plain = replay_in_detail(session, launch, Mode::kGuide, {});
  const auto plain_uses = shared_uses(plain);
  Trials trials(worker, failing, {.runs = kMostTried, .steps = UINT64_MAX});
  const auto stop_at = [&](const Use& use) {
    const auto same = std::ranges::find(plain_uses, use, &std::pair<Use, uint64_t>::first);
    return same == plain_uses.end() ? std::nullopt : std::optional(Stop{std::get<0>(use), same->second});
  };
  std::map<std::string, Use> next;  // By file.
  for (auto use = uses.rbegin(); use != uses.rend() && !trials.spent(); ++use) {
    const auto [later, is_last] = next.try_emplace(std::get<2>(use->first), use->first);
    const std::optional<Stop> first = stop_at(use->first), late = stop_at(std::exchange(later->second, use->first));
    if (is_last || !first || !late || first->actor == late->actor) continue;
    Run run = trials.run(stopping(plain, *first, *late));
    run.index = failing.index;
    if (run.ending == failing.ending && run.kind == failing.kind && run.preemptions < failing.preemptions) return run;
  }
  return failing;
}

}  // namespace rankle::explorer
