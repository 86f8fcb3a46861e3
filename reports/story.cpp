#include "reports/story.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "reports/cause.h"
#include "reports/certainty.h"
#include "reports/reports.h"
#include "reports/stacks.h"
#include "reports/words.h"
#include "trace/schedule.h"

namespace rankle::reports {
namespace {

using trace::Finding;
using trace::Result;
using trace::Verdict;

constexpr size_t kMostWaits = 24;
constexpr size_t kMostNames = 6;
constexpr size_t kMostFiles = 10;
constexpr size_t kMostOutputLines = 200;

std::string actor_list(const Finding& finding, std::vector<trace::ActorId> actors) {
  std::sort(actors.begin(), actors.end());
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(actors.size(), kMostNames); ++i) names.push_back(actor_name(finding, actors[i]));
  if (actors.size() > kMostNames) names.push_back(count_of(actors.size() - kMostNames, "other"));
  return join(names, ", ");
}

Item step_item(const Finding& finding, std::string_view lead, const trace::Step& step) {
  return {fmt::format("{}{}: {} (step {})", lead, actor_name(finding, step.actor), step_text(step), step.index),
          &stack_of(finding, step.stack)};
}

Section critical_pair_section(const Finding& finding) {
  Section section{"The order that matters"};
  if (!finding.critical_pair) return section;
  section.items = {step_item(finding, "First, ", finding.critical_pair->first),
                   step_item(finding, "Then, ", finding.critical_pair->second),
                   {"With these two steps the other way round, the program passes."}};
  return section;
}

Section file_trouble_section(const Finding& finding) {
  Section section{"The file that the error names"};
  const FileTrouble trouble = file_trouble(finding);
  if (trouble.failed) section.items.push_back(step_item(finding, "", *trouble.failed));
  if (trouble.other) {
    section.items.push_back(
        step_item(finding, trouble.other > trouble.failed ? "Later, " : "Before that, ", *trouble.other));
  }
  return section;
}

Section evidence_section(const Finding& finding) {
  Section section{"Where"};
  // A return from main has no place, and the summary has the status.
  const bool only_exit = finding.kind == trace::FindingKind::kFailure && finding.evidence.size() == 1 &&
                         finding.evidence[0].stack != trace::kNone &&
                         !main_frame(stack_of(finding, finding.evidence[0].stack));
  if (only_exit) return section;
  for (const trace::Evidence& evidence : finding.evidence) {
    const std::string who = evidence.actor == trace::kNone ? "" : actor_name(finding, evidence.actor) + ": ";
    section.items.push_back({who + evidence.label, &stack_of(finding, evidence.stack)});
  }
  return section;
}

Section waits_section(const Finding& finding) {
  std::vector<std::pair<const trace::Wait*, std::vector<trace::ActorId>>> groups;
  size_t left_out = 0;
  const auto key = [](const trace::Wait& wait) {
    return std::tie(wait.stack, wait.call, wait.object, wait.blockers, wait.polling, wait.in_cycle);
  };
  for (const bool in_cycle : {true, false}) {
    for (const trace::Wait& wait : finding.waits) {
      if (wait.in_cycle != in_cycle) continue;
      const auto alike =
          std::find_if(groups.begin(), groups.end(), [&](auto& group) { return key(*group.first) == key(wait); });
      if (alike != groups.end()) {
        alike->second.push_back(wait.actor);
      } else if (groups.size() < kMostWaits) {
        groups.push_back({&wait, {wait.actor}});
      } else {
        ++left_out;
      }
    }
  }
  Section section{"Who waits for whom", Topic::kWaits};
  for (const auto& [wait, actors] : groups) {
    section.items.push_back({wait_text(finding, *wait, actors), &stack_of(finding, wait->stack)});
  }
  if (left_out > 0) section.items.push_back({fmt::format("result.json has {}.", count_of(left_out, "more wait"))});
  return section;
}

Section steps_section(const Finding& finding) {
  Section section{"The steps that matter", Topic::kSteps};
  section.excerpt = excerpt_of(finding);
  if (section.excerpt.actors_left_out > 0) {
    section.items.push_back({count_of(section.excerpt.actors_left_out, "more actor") + " ran: see the HTML report."});
  }
  return section;
}

Section files_section(const Finding& finding) {
  Section section{"Files that several actors used", Topic::kBackground};
  for (SharedFile& file : shared_files(finding)) {
    if (section.items.size() == kMostFiles) break;
    std::reverse(file.calls.begin(), file.calls.end());
    section.items.push_back(
        {fmt::format("{} ({} by {})", file.path, join(file.calls, ", "), actor_list(finding, file.actors))});
  }
  return section;
}

Section output_section(const Finding& finding) {
  Section section{"The program's output", Topic::kBackground};
  const auto lines = split_lines(finding.output);
  const size_t cut = lines.size() - std::min(lines.size(), kMostOutputLines);
  if (cut > 0) section.verbatim = fmt::format("[{} in result.json]\n", count_of(cut, "earlier line"));
  if (!lines.empty()) section.verbatim += finding.output.substr(lines[cut].data() - finding.output.data());
  return section;
}

Section notes_section(const std::vector<std::string>& notes) {
  Section section{"Notes", Topic::kBackground};
  for (const std::string& note : notes) section.items.push_back({note});
  return section;
}

void add_section(Chapter& chapter, Section section) {
  if (section.items.empty() && section.table.empty() && section.excerpt.rows.empty() && section.verbatim.empty())
    return;
  chapter.sections.push_back(std::move(section));
  std::vector<const trace::Stack*> seen;
  for (Section& added : chapter.sections) {
    for (Item& item : added.items) {
      if (!item.stack) continue;
      item.repeated =
          std::any_of(seen.begin(), seen.end(), [&](auto* other) { return same_places(*other, *item.stack); });
      seen.push_back(item.stack);
    }
  }
}

void add_sections(Chapter& chapter, std::vector<Section> sections) {
  for (Section& section : sections) add_section(chapter, std::move(section));
}

Chapter finding_chapter(const Result& result, const Finding& finding) {
  Chapter chapter{Tone::kBad, std::string(name_of(finding.kind)), finding.summary};
  chapter.finding = &finding;
  if (!result.watched) {
    chapter.byline =
        fmt::format("Found in schedule {}, with {}.", finding.found_at, count_of(finding.preemptions, "preemption"));
    if (finding.preemptions == 0 && finding.kind == trace::FindingKind::kFailure && !finding.critical_pair &&
        file_trouble(finding).other != nullptr)
      chapter.byline += " No thread has to be interrupted: it is enough that one waits, or that a build takes time.";
    if (finding.delay > 0) {
      chapter.byline += fmt::format(" It needs a delay of {}, as on a busy machine; see --max-delay.",
                                    trace::format_duration(finding.delay));
    }
    if (finding.occurrences > 1)
      chapter.byline += fmt::format(" Seen in {}.", count_of(finding.occurrences, "schedule"));
  }
  add_section(chapter, evidence_section(finding));
  add_section(chapter, critical_pair_section(finding));
  add_section(chapter, file_trouble_section(finding));
  const bool is_stall = finding.kind == trace::FindingKind::kSyncStall;
  if (is_stall) add_sections(chapter, stall_sections(finding));
  add_sections(chapter, rank_sections(finding));
  Section fix{"The usual fix"};
  for (std::string& advice : advice_for(finding)) fix.items.push_back({std::move(advice)});
  add_section(chapter, std::move(fix));
  add_section(chapter, certainty_section(finding));
  add_section(chapter, waits_section(finding));
  if (!is_stall) add_sections(chapter, stall_sections(finding));
  add_section(chapter, pauses_section(finding));
  add_section(chapter, steps_section(finding));
  add_section(chapter, files_section(finding));
  add_section(chapter, output_section(finding));
  add_section(chapter, notes_section(finding.notes));
  Section replay{finding.schedule.empty() ? "On virtual GPUs" : "Replay", Topic::kReplay};
  replay.verbatim = finding.replay_command;
  add_section(chapter, std::move(replay));
  return chapter;
}

Section worth_section(const Result& result) {
  Section section{"What this pass is worth", Topic::kBackground};
  const auto say = [&](std::string text) { section.items.push_back({std::move(text)}); };
  if (result.exhaustive) {
    say("The search was exhaustive: it tried every interleaving of the scheduling points, within its bounds.");
  } else if (result.distinct > 0) {
    say(fmt::format("{} ran. {}", count_of(result.distinct, "different interleaving"),
                    result.still_growing ? "New ones were still appearing, so more schedules may find more."
                                         : "The last schedules brought no new ones. That is evidence, not proof."));
  }
  if (result.behind_fault > 0) {
    say(
        fmt::format("{} ended in a wait by name for the stuck collective, as the fault asked. What comes after that "
                    "wait did not run.",
                    count_of(result.behind_fault, "schedule")));
  }
  return section;
}

Section unsearched_section(const Result& result) {
  Section section{"What was not searched", Topic::kBackground};
  for (const bool risky : {true, false}) {
    for (const trace::Gap& gap : result.unsearched) {
      if (gap.could_hide_bug == risky) section.items.push_back({(risky ? "Could hide a bug: " : "") + gap.what});
    }
  }
  return section;
}

std::string search_headline(const Result& result) {
  if (result.verdict == Verdict::kInconclusive) return result.reason;
  if (result.exhaustive && result.findings.empty())
    return fmt::format("all {} pass", count_of(result.schedules, "distinct schedule"));
  const std::string found = result.findings.empty() ? "nothing found" : count_of(result.findings.size(), "finding");
  return result.watched ? found + " in the recorded job" : found + " in " + count_of(result.schedules, "schedule");
}

Chapter search_chapter(const Result& result) {
  constexpr Tone kTones[] = {Tone::kGood, Tone::kBad, Tone::kUnsure};
  Chapter chapter{kTones[static_cast<int>(result.verdict)], std::string(name_of(result.verdict)),
                  search_headline(result)};
  if (!result.watched) {
    chapter.byline = fmt::format("{} in {:.2f}s{}. ", count_of(result.steps, "step"), result.seconds,
                                 result.interrupted ? ", then interrupted" : "");
  }
  if (!result.command.empty()) chapter.byline += "Program: " + shell_words(result.command);
  if (result.verdict == Verdict::kPass) add_sections(chapter, {worth_section(result), unsearched_section(result)});
  if (result.short_stalls) add_sections(chapter, stall_sections(*result.short_stalls));
  add_section(chapter, notes_section(result.notes));
  Section output{"The first schedule's output", Topic::kBackground};
  output.verbatim = result.output;
  add_section(chapter, std::move(output));
  return chapter;
}

}  // namespace

std::string wait_text(const Finding& finding, const trace::Wait& wait, const std::vector<trace::ActorId>& actors) {
  std::string text = actor_list(finding, actors) + (wait.polling ? " poll" : " wait") + (actors.size() == 1 ? "s" : "");
  if (!wait.call.empty()) text += " in " + wait.call;
  if (!wait.object.empty()) text += " for " + wait.object;
  const std::string blockers = actor_list(finding, wait.blockers);
  const bool said = wait.object.ends_with(blockers) || wait.object.find(blockers + ",") != std::string::npos;
  if (!said) text += ", which needs " + blockers;
  return wait.in_cycle ? text + " (in the cycle)" : text;
}

std::vector<Chapter> story_of(const Result& result) {
  std::vector<Chapter> story;
  story.reserve(result.findings.size() + 1);
  for (const Finding& finding : result.findings) story.push_back(finding_chapter(result, finding));
  story.push_back(search_chapter(result));
  return story;
}

std::string title_of(const Result& result) {
  return !result.name.empty() ? result.name : result.command.empty() ? "recorded job" : shell_words(result.command);
}

std::string outcome_of(const Result& result) {
  const auto& expectation = result.expectation;
  if (expectation && !expectation->met && !expectation->explanation.empty()) return expectation->explanation;
  if (result.findings.empty()) return fmt::format("{}: {}", name_of(result.verdict), search_headline(result));
  const Finding& finding = result.findings.front();
  return fmt::format("{}{}: {}", name_of(finding.kind), trace::succeeded(result) ? ", as expected" : "",
                     finding.summary);
}

Verdict overall_verdict(const std::vector<Result>& results) {
  Verdict verdict = Verdict::kPass;
  for (const Result& result : results) {
    if (trace::succeeded(result)) continue;
    if (result.verdict != Verdict::kInconclusive) return Verdict::kFail;
    verdict = Verdict::kInconclusive;
  }
  return verdict;
}

bool needs_overview(const std::vector<Result>& results) { return results.size() != 1 || results.front().expectation; }

Table overview_of(const std::vector<Result>& results) {
  Table table{{{"status"}, {"check"}, {"time"}, {"outcome"}}};
  for (const Result& result : results) {
    const bool good = trace::succeeded(result);
    const char* status = good ? "ok" : result.verdict == Verdict::kInconclusive ? "UNSURE" : "FAIL";
    table.push_back(
        {{status, !good}, {title_of(result)}, {fmt::format("{:.1f}s", result.seconds)}, {outcome_of(result)}});
  }
  return table;
}

std::string overview_line(const std::vector<Result>& results) {
  return fmt::format("{}: {} of {} succeeded", name_of(overall_verdict(results)),
                     std::count_if(results.begin(), results.end(), trace::succeeded),
                     count_of(results.size(), "check"));
}

}  // namespace rankle::reports
