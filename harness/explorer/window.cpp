#include "explorer/window.h"

#include <fmt/core.h>

#include "explorer/pool.h"
#include "explorer/shrink_trials.h"

namespace rankle::explorer {
namespace {

using trace::ActorId;
using trace::Finding;
using trace::Step;

constexpr size_t kMostPlaces = 32;

bool is_own(const trace::Frame& frame) { return !frame.library && !frame.function.empty(); }

std::string function_at(const Finding& finding, const Step& step) {
  if (step.stack == trace::kNone) return "";
  const trace::Stack& stack = finding.stacks[step.stack];
  const auto frame = std::ranges::find_if(stack, is_own);
  return frame == stack.end() ? "" : frame->function;
}

// The actor's steps within the function, or in what it calls.
std::vector<uint64_t> steps_in(const Replayed& run, ActorId actor, const std::string& function) {
  std::vector<uint64_t> steps;
  for (const Step& step : run.finding.steps) {
    if (step.actor == actor && step.index >= run.run.first_choice && step.stack != trace::kNone &&
        std::ranges::count(run.finding.stacks[step.stack], function, &trace::Frame::function) > 0)
      steps.push_back(step.index);
  }
  return steps;
}

}  // namespace

std::optional<trace::Window> window_of(const Finding& finding) {
  if (!finding.critical_pair) return std::nullopt;
  const auto& [first, second] = *finding.critical_pair;
  trace::Window window{second.actor, function_at(finding, second), first.actor, function_at(finding, first)};
  return window.paused_in.empty() || window.runner_in.empty() ? std::nullopt : std::optional(std::move(window));
}

WindowTrial try_window(const Session& session, const Launch& launch, const trace::Window& window,
                       const Replayed& guided) {
  const std::vector<uint64_t> pauses = steps_in(guided, window.paused, window.paused_in);
  const std::vector<uint64_t> others = steps_in(guided, window.runner, window.runner_in);
  if (pauses.empty() || others.empty()) {
    return {fmt::format("Its window was not tried, since the same thread no longer takes a step in {}.",
                        pauses.empty() ? window.paused_in : window.runner_in)};
  }
  const std::vector<trace::ActorInfo>& actors = guided.finding.actors;
  const std::string what = fmt::format("{} was paused in {} while {} went on in {}", actors[window.paused].name,
                                       window.paused_in, actors[window.runner].name, window.runner_in);
  Pool pool(session, launch, guided.checkpoint);
  const size_t count = std::min(pauses.size(), kMostPlaces);
  for (size_t n = 0; n < count; ++n) {
    // The runner stays out of its function until the pause.
    trace::Choices script{turns_before(guided.run, pauses[n * pauses.size() / count], {window.runner, others[0]}),
                          guided.run.choices.picks};
    // The runner may have yet to be started or woken, by any actor but the paused one.
    for (ActorId actor = 0; actor < actors.size(); ++actor) {
      script.turns.push_back({window.runner, kUntilItWaits});
      if (actor != window.paused) script.turns.push_back({actor, kUntilItWaits});
    }
    script.turns.push_back({window.runner, kUntilItWaits});
    const Run run = pool.first().run(world::Mode::kGuide, script, false);
    if (run.ending == world::Ending::kFinding) return {fmt::format("Its window is still open: {}.", what), run.choices};
    if (!Trials::passes(run)) return {"Its window could not be tried to the end."};
  }
  return {fmt::format("Its window was tried, and the program survived: {}, at {} of its {} steps there.", what, count,
                      pauses.size())};
}

}  // namespace rankle::explorer
