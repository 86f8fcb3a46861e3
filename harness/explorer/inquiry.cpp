#include "explorer/inquiry.h"

#include <fmt/core.h>

#include "explorer/certainty.h"
#include "explorer/divergence.h"
#include "explorer/file_turn.h"
#include "explorer/shrink.h"
#include "explorer/shrink_trials.h"
#include "explorer/window.h"

namespace rankle::explorer {
namespace {

using world::Ending;
using world::Mode;

void note(const SearchOptions& options, const std::string& sentence) {
  if (options.on_note) options.on_note(sentence);
}

constexpr uint64_t kRandomRunsThatFail = 8;

bool any_cause_will_do(const SearchOptions& options) { return options.suppressions.empty() && !options.keep_going; }

// The run without preemptions, if a slow program seems to fail whatever the order. A hundred trials would find no pair.
std::optional<Run> fail_in_any_order(Worker& worker, const SearchOptions& options, const Run& found) {
  const bool has_own_way = found.kind == trace::FindingKind::kSyncStall || found.kind == trace::FindingKind::kLivelock;
  if (found.index != 1 || found.steps < kStepsOfASlowTrial || has_own_way || !any_cause_will_do(options))
    return std::nullopt;
  const auto fails = [&](const Run& run) { return run.ending == Ending::kFinding && run.kind == found.kind; };
  Run plain = worker.run(Mode::kGuide, {}, false);
  if (!fails(plain)) return std::nullopt;
  for (uint64_t number = 1; number <= kRandomRunsThatFail; ++number) {
    if (!fails(worker.go_on_at_random({}, number, false))) return std::nullopt;
  }
  plain.index = found.index;
  return plain;
}

// Two thirds of the time are for shrinking, and the rest for the critical pair.
Shrunk shrink_in_time(const Session& session, const Launch& launch, Worker& worker, const SearchOptions& options,
                      const Run& found, bool& was_cut_short) {
  constexpr double kSecondsBetweenNotes = 10;
  const Run start = any_cause_will_do(options) ? stop_at_a_file(session, launch, worker, found) : found;
  const double began = session.seconds();
  const double limit = static_cast<double>(options.shrink_limit) / trace::kSecond;
  double noted = began;
  return shrink(worker, start, [&](const Run& best, bool seeks_pair) {
    const double now = session.seconds();
    if (now - noted >= kSecondsBetweenNotes) {
      noted = now;
      note(options, fmt::format("shrinking: {} of {} preemptions are left after {:.0f}s", best.preemptions,
                                found.preemptions, now - began));
    }
    const bool has_time = now - began < limit * (seeks_pair ? 1 : 2.0 / 3);
    was_cut_short |= !has_time;
    return has_time;
  });
}

// The curve is no part of the verdict, so it may not make the search much longer.
std::vector<trace::Odds> measure_in_time(const Session& session, Worker& worker, const Shrunk& shrunk) {
  constexpr double kFreeSeconds = 1;
  const double began = session.seconds();
  const double seconds = std::max(kFreeSeconds, began / 5);
  const double seconds_to_refine = std::max(kFreeSeconds, began / 20);
  constexpr double kRunsOfAShortCurve = 20;
  if (worker.usual_seconds() * kRunsOfAShortCurve > seconds) return {};
  const auto turning_point = shrunk.critical_steps ? std::optional(shrunk.critical_steps->first) : std::nullopt;
  return measure_certainty(worker, shrunk.run, turning_point, [&](bool has_a_rough_curve) {
    return session.seconds() - began < (has_a_rough_curve ? seconds_to_refine : seconds);
  });
}

void add_pair(const Session& session, const Launch& launch, trace::Finding& finding, const CriticalSteps& steps) {
  const trace::Finding passing =
      steps.passing ? replay_in_detail(session, launch, Mode::kReplay, *steps.passing).finding : trace::Finding();
  const std::vector<trace::Step>& others = steps.passing ? passing.steps : finding.steps;
  const auto first = std::ranges::find(finding.steps, steps.first, &trace::Step::index);
  const auto second = std::ranges::find(others, steps.second, &trace::Step::index);
  if (first == finding.steps.end() || second == others.end()) return;
  finding.critical_pair = {*first, *second};
  if (!steps.passing) return;
  trace::Step& untaken = finding.critical_pair->second;
  untaken.index = finding.steps.back().index + 1;
  untaken.detail = "not reached in time";
  if (untaken.stack == trace::kNone) return;
  finding.stacks.push_back(passing.stacks[std::exchange(untaken.stack, finding.stacks.size())]);
}

}  // namespace

Inquiry inquire(const Session& session, const Launch& launch, const std::function<Worker&()>& worker,
                const SearchOptions& options, const Run& found, const std::string& out) {
  Inquiry inquiry;
  note(options, fmt::format("schedule {} gave a {}{}{}", found.index, name_of(found.kind),
                            found.summary.empty() ? "" : ": ", found.summary));
  const bool shrinks =
      options.shrink && found.choices.turns.size() + found.choices.picks.size() > 1 && !session.must_stop();
  const std::optional<Run> plain = shrinks ? fail_in_any_order(worker(), options, found) : std::nullopt;
  const Shrunk shrunk = shrinks && !plain
                            ? shrink_in_time(session, launch, worker(), options, found, inquiry.was_cut_short)
                            : Shrunk{plain.value_or(found)};
  const Run& run = shrunk.run;

  Launch finishing = launch;
  finishing.must_finish = true;
  Launch explaining = finishing;
  explaining.journalled_steps = run.journalled_steps;
  Replayed replayed = replay_in_detail(session, explaining, Mode::kReplay, run.choices);
  trace::Finding& finding = replayed.finding;
  if (replayed.run.ending == Ending::kRunning) {
    finding = {
        .kind = run.kind, .summary = "interrupted before it was explained; replay it", .trace_hash = run.trace_hash};
  } else if (replayed.run.ending != run.ending || replayed.run.kind != run.kind ||
             replayed.run.trace_hash != run.trace_hash) {
    inquiry.trouble = fmt::format("schedule {} gave a {} that did not replay: {}", found.index, name_of(run.kind),
                                  explain_divergence(session, finishing, run.choices));
    return inquiry;
  }
  const std::optional<CriticalSteps>& critical = shrunk.critical_steps;
  if (critical) add_pair(session, launch, finding, *critical);
  finding.found_at = found.index;
  if (plain) {
    finding.notes.push_back(fmt::format(
        "It also failed in {0} random schedules of {0}, so no critical pair was looked for.", kRandomRunsThatFail));
  }
  save_schedule(session, run,
                critical ? std::optional(critical->passing ? critical->first : critical->second) : std::nullopt,
                window_of(finding), out, replayed);
  // Its runs would teach the strategies something that depends on the machine's speed.
  if (shrinks && !plain && !options.keep_going && !inquiry.was_cut_short)
    finding.certainty = measure_in_time(session, worker(), shrunk);
  inquiry.finding = std::move(finding);
  inquiry.outputs = std::move(replayed.outputs);
  return inquiry;
}

}  // namespace rankle::explorer
