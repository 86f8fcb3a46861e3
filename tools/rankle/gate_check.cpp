#include "tools/rankle/gate_check.h"

#include <fmt/core.h>

#include <cstdio>

#include "explorer/explain.h"
#include "reports/progress.h"
#include "reports/reports.h"

namespace rankle::tools {
namespace {

using trace::Result;
using trace::Verdict;

const trace::Finding* unexpected_finding(const Check& check, const Result& result) {
  for (const trace::Finding& finding : result.findings) {
    if (finding.kind != check.expected_finding) return &finding;
  }
  return nullptr;
}

// Why `result` is not what the check expects, or nothing.
std::string shortfall(const Check& check, const Result& result) {
  if (const trace::Finding* finding = unexpected_finding(check, result)) {
    return fmt::format("found a {}: {}", trace::name_of(finding->kind), finding->summary);
  }
  if (result.verdict == Verdict::kInconclusive) return result.reason.empty() ? "inconclusive" : result.reason;
  if (!check.expected_finding) return "";
  if (result.findings.empty()) {
    return fmt::format("the known {} was not found in {} schedules", trace::name_of(*check.expected_finding),
                       result.schedules);
  }
  if (explorer::says_no_test_ran(result.findings.front().output)) return "the program ran no test; check its filter";
  // The command's own words must not satisfy `names`.
  Result findings_only{.verdict = result.verdict, .findings = result.findings};
  for (trace::Finding& finding : findings_only.findings) finding.replay_command.clear();
  const std::string report = reports::render_text(findings_only, false, reports::Length::kFull);
  for (const std::string& name : check.names) {
    if (report.find(name) == std::string::npos) return fmt::format("the report does not name '{}'", name);
  }
  return "";
}

Result judge(const Check& check, Result result) {
  if (result.verdict == Verdict::kPass && (result.interrupted || (check.needs_proof && !result.exhaustive))) {
    result.verdict = Verdict::kInconclusive;
    const auto gap =
        std::find_if(result.unsearched.begin(), result.unsearched.end(), [](auto& one) { return one.could_hide_bug; });
    result.reason = result.interrupted ? "interrupted"
                    : gap != result.unsearched.end() && !result.still_growing
                        ? "this is no proof: " + gap->what
                        : "the budget ran out before the proof was complete";
  }
  const std::string_view expected = check.expected_finding ? trace::name_of(*check.expected_finding) : "pass";
  std::string explanation = shortfall(check, result);
  result.expectation = trace::Expectation{std::string(expected), explanation.empty(), std::move(explanation)};
  result.name = check.name;
  result.subfolder = check.name;
  return result;
}

// Replays on today's program. If the schedule no longer fits, it is followed where it can be, and flagged.
Result replay_kept(const Check& check, const std::string& path, const std::string& folder,
                   std::vector<std::string>& notes) {
  trace::Schedule schedule = trace::load_schedule(path);
  schedule.command = check.command;
  explorer::ReplayOptions options{
      .looks_further = false, .kernel_threads = check.search.kernel_threads, .environment = check.search.environment};
  Result result = explorer::replay(schedule, options, folder);
  const bool fits = result.verdict != Verdict::kInconclusive;
  if (!fits) {
    options.as_guide = true;
    result = explorer::replay(schedule, options, folder);
  }

  const std::string name = path.substr(path.rfind('/') + 1);
  if (!result.findings.empty()) {
    notes.push_back(fmt::format("The kept schedule {} {} a {}.", name, fits ? "gives" : "no longer fits, but leads to",
                                trace::name_of(result.findings.front().kind)));
  } else if (fits) {
    notes.push_back(fmt::format("The kept schedule {} fits and passes.", name));
  } else {
    notes.push_back(fmt::format("The kept schedule {} no longer fits. It was a guide, and is not a pass.", name));
    if (result.verdict == Verdict::kPass && result.behind_fault == 0) notes.back() += " " + result.notes.front();
  }
  if (!fits && result.verdict != Verdict::kPass) fmt::print(stderr, "{}: {}\n", check.name, notes.back());
  return result;
}

Result search(const Check& check, const std::string& folder) {
  reports::Progress progress(check.search.schedules, check.name);
  explorer::SearchOptions options = check.search;
  options.on_progress = [&](const Result& so_far) { progress.update(so_far); };
  options.on_note = [&](const std::string& sentence) { progress.note(sentence); };
  return explorer::explore(check.command, check.run, options, folder);
}

}  // namespace

Result run_check(const Check& check, const std::string& folder) {
  std::vector<std::string> notes;
  std::optional<Result> result;
  // A kept schedule can only fail a check. To succeed takes a search, also where the schedule finds the known bug.
  for (const std::string& path : check.kept) {
    Result replayed = replay_kept(check, path, folder, notes);
    if (unexpected_finding(check, replayed) == nullptr) continue;
    result = std::move(replayed);
    break;
  }
  if (!result) result = search(check, folder);
  result->notes.insert(result->notes.begin(), notes.begin(), notes.end());
  return judge(check, std::move(*result));
}

Result unfinished_check(const Check& check, const std::string& reason) {
  return judge(check, {.command = check.command.argv, .verdict = Verdict::kInconclusive, .reason = reason});
}

}  // namespace rankle::tools
