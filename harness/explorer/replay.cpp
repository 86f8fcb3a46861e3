#include "explorer/replay.h"

#include <fmt/core.h>

#include <filesystem>

#include "explorer/debugger.h"
#include "explorer/explain.h"
#include "explorer/explorer.h"
#include "explorer/sanitizer.h"
#include "explorer/window.h"
#include "trace/files.h"

namespace rankle::explorer {
namespace {

using world::Ending;

std::string quoted_for_shell(const std::string& word) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '/' || c == '.' || c == '-' || c == '_';
  };
  if (std::all_of(word.begin(), word.end(), plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

Replayed replay_on(const Session& session, Worker& worker, world::Mode mode, const trace::Choices& choices) {
  Replayed replayed{.run = worker.run_once(mode, choices, 1)};
  if (replayed.run.ending == Ending::kWrongSetUp) throw trace::UsageError(replayed.run.summary);
  if (replayed.run.ending == Ending::kRunning) return replayed;
  replayed.outputs = Outputs(session, worker);
  replayed.unsearched = unsearched_in(worker.world());
  replayed.hash_after_script = worker.world().state().hash_after_script;
  replayed.checkpoint = worker.world().state().last_clean_step;
  replayed.finding = read_finding(worker, replayed.run);
  if (replayed.run.ending == Ending::kFinding) {
    const bool is_race = replayed.run.kind == trace::FindingKind::kDataRace;
    replayed.finding.summary =
        is_race ? summarize_race(replayed.finding) : summarize(replayed.finding, worker.world(), replayed.run.summary);
  }
  return replayed;
}

Replayed replay_in_gdb(const Session& session, world::Mode mode, const trace::Schedule& schedule,
                       const ReplayOptions& options) {
  const uint64_t step = options.stop_at.value_or(schedule.critical_step.value_or(0));
  Worker worker(session,
                {.detailed = true, .kernel_threads = true, .stop_at = std::min(step, schedule.options.max_steps)});
  GdbSession gdb(worker, options.debugger_arguments);
  Replayed replayed = replay_on(session, worker, mode, schedule.choices);
  gdb.finish();
  return replayed;
}

// The guide's run passed. If the old window still gives a finding, that run takes its place.
std::string try_old_window(const Session& session, const Launch& launch, const trace::Schedule& schedule,
                           Replayed& guided) {
  if (!schedule.window) return "It has no critical pair, so only its order was followed, where that fitted.";
  const WindowTrial trial = try_window(session, launch, *schedule.window, guided);
  if (trial.failing) guided = replay_in_detail(session, launch, world::Mode::kReplay, *trial.failing);
  return trial.sentence;
}

// What becomes of a schedule that no longer fits, when it is followed where it does.
std::string outlook(const trace::Schedule& schedule, ReplayOptions options, const std::string& out) {
  options.as_guide = true;
  const trace::Result guided = replay(schedule, options, out);
  if (guided.verdict == trace::Verdict::kPass && guided.behind_fault == 0) return guided.notes.front();
  if (guided.findings.empty()) return "";
  const trace::Finding& finding = guided.findings.front();
  return fmt::format("Followed where it fits, it still gives a {}: {}", name_of(finding.kind), finding.replay_command);
}

}  // namespace

Replayed replay_in_detail(const Session& session, Launch launch, world::Mode mode, const trace::Choices& choices) {
  launch.detailed = true;
  Worker worker(session, launch);
  return replay_on(session, worker, mode, choices);
}

void save_schedule(const Session& session, const Run& run, std::optional<uint64_t> critical_step,
                   const std::optional<trace::Window>& window, const std::string& out, Replayed& replayed) {
  trace::Finding& finding = replayed.finding;
  trace::Schedule schedule{session.program.command, session.options, run.choices, run.kind, run.trace_hash};
  std::vector<std::string>& absent = schedule.options.absent_paths;
  absent.clear();
  size_t bytes = 0;
  for (const std::string& path : replayed.outputs.created()) {
    if (path.find('\n') == path.npos && (bytes += path.size() + 1) <= trace::kMostAbsentBytes) absent.push_back(path);
  }
  schedule.critical_step = critical_step.value_or(run.steps - 1);
  schedule.window = window;
  const std::string text = trace::format_schedule(schedule);
  // Different programs, and different findings, can take the same steps.
  const std::string stem = fmt::format("{}-{:08x}", name_of(run.kind), run.trace_hash >> 32);
  std::string path;
  for (int number = 1; path.empty() || (std::filesystem::exists(path) && trace::read_file(path) != text); ++number) {
    finding.schedule = number == 1 ? stem + ".schedule" : fmt::format("{}-{}.schedule", stem, number);
    path = std::filesystem::path(out) / finding.schedule;
  }
  trace::write_file(path, text);
  finding.replay_command = "rankle replay " + quoted_for_shell(path.starts_with('-') ? "./" + path : path);
}

std::string reason_for(const Replayed& replayed) {
  // A stream's own stack has no place, but the call that queued its work does.
  std::string place;
  for (const trace::Evidence& evidence : replayed.finding.evidence) {
    if (std::string later = place_of(replayed.finding, evidence.stack); !later.empty()) place = std::move(later);
  }
  return replayed.run.summary + (place.empty() ? "" : fmt::format(" ({})", place.substr(1)));
}

trace::Result replay(const trace::Schedule& schedule, const ReplayOptions& options, const std::string& out) {
  const Session session(schedule.command, schedule.options, options.environment);
  const world::Mode mode = options.as_guide ? world::Mode::kGuide : world::Mode::kReplay;
  const std::string recording =
      options.debugger == Debugger::kRr ? record_with_rr(session, schedule, options, out) : "";
  Replayed replayed =
      options.debugger == Debugger::kGdb
          ? replay_in_gdb(session, mode, schedule, options)
          : replay_in_detail(session, {.kernel_threads = options.kernel_threads}, mode, schedule.choices);
  const Run& run = replayed.run;
  const bool tries_window = options.as_guide && options.debugger == Debugger::kNone && run.ending == Ending::kPass;
  const std::string trial =
      tries_window ? try_old_window(session, {.kernel_threads = options.kernel_threads}, schedule, replayed) : "";
  trace::Result result{.command = schedule.command.argv,
                       .verdict = trace::Verdict::kInconclusive,
                       .interrupted = interrupted(),
                       .schedules = 1,
                       .steps = run.steps,
                       .seconds = session.seconds(),
                       .notes = replayed.finding.notes,
                       .unsearched = replayed.unsearched};
  if (run.ending == Ending::kRunning) {
    result.reason = "interrupted";
  } else if (run.ending == Ending::kLostControl) {
    result.reason = reason_for(replayed);
  } else if (run.ending == Ending::kLeftSchedule ||
             (!options.as_guide && replayed.hash_after_script != schedule.trace_hash)) {
    result.reason = fmt::format(
        "the replay left its schedule: {}. The program or its input has changed; search again with `rankle run`",
        run.ending == Ending::kLeftSchedule ? run.summary : "it took other steps than the recorded ones");
    if (options.looks_further && options.debugger == Debugger::kNone) {
      if (const std::string sentence = outlook(schedule, options, out); !sentence.empty())
        result.notes.insert(result.notes.begin(), sentence);
    }
  } else if (run.ending == Ending::kFinding) {
    result.verdict = trace::Verdict::kFail;
    result.notes.clear();
    save_schedule(session, run, run.trace_hash == schedule.trace_hash ? schedule.critical_step : std::nullopt,
                  schedule.window, out, replayed);
    result.findings.push_back(std::move(replayed.finding));
  } else {
    result.verdict = trace::Verdict::kPass;
    result.behind_fault = run.ending == Ending::kBehindFault ? 1 : 0;
  }
  if (tries_window) result.notes.insert(result.notes.begin(), trial);
  for (std::string& sentence : replayed.outputs.deliver()) result.notes.push_back(std::move(sentence));
  if (!recording.empty()) result.notes.push_back(recording);
  return result;
}

}  // namespace rankle::explorer
