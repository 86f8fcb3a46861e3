// SARIF 2.1.0, for code scanning. Section numbers are those of the OASIS standard.
#include <fmt/core.h>
#include <unistd.h>

#include <climits>
#include <nlohmann/json.hpp>

#include "reports/cause.h"
#include "reports/formats.h"
#include "reports/stacks.h"
#include "reports/story.h"
#include "reports/words.h"

namespace rankle::reports {
namespace {

using Json = nlohmann::json;

// By FindingKind.
constexpr std::string_view kRuleTexts[] = {
    "The program fails under some schedule.",
    "Nothing can run, and no timer is pending.",
    "Every actor only polls, and nothing that it polls can change.",
    "Two threads access the same memory, one writes, and nothing orders them.",
    "Two stream operations touch the same bytes, one writes, and nothing orders them.",
    "Ranks disagree about a collective.",
    "A thread waits for a collective that it did not ask for.",
};
static_assert(std::size(kRuleTexts) == std::size(trace::kFindingNames));

// Braces are doubled (3.11.5), and nothing may look like an embedded link (3.11.6).
Json message(std::string_view raw) {
  std::string text;
  for (const char c : clean_line(raw)) {
    if (c == '(' && text.ends_with(']')) text += ' ';
    text.append(c == '{' || c == '}' ? 2 : 1, c);
  }
  return {{"text", text}};
}

// Relative to the current folder where possible: that is how a code host finds the file in its repository.
std::string uri_of(std::string_view path) {
  char folder[PATH_MAX];
  const std::string prefix = getcwd(folder, sizeof folder) ? std::string(folder) + "/" : "";
  if (path.starts_with(prefix)) path.remove_prefix(prefix.size());
  std::string uri = path.starts_with('/') ? "file://" : "";
  for (const unsigned char c : path) {
    const bool plain = std::isalnum(c) || std::string_view("/-._~").find(c) != std::string_view::npos;
    uri += plain ? std::string(1, c) : fmt::format("%{:02X}", c);
  }
  return uri;
}

// Without a physical location if the stack has no line.
Json location(const trace::Stack& stack, std::string_view text) {
  Json place;
  place["message"] = message(text);
  if (const trace::Frame* frame = main_frame(stack); frame && !frame->file.empty() && frame->line > 0) {
    place["physicalLocation"]["artifactLocation"]["uri"] = uri_of(frame->file);
    place["physicalLocation"]["region"]["startLine"] = frame->line;
  }
  return place;
}

Json place_of_program(const trace::Result& result) {
  const std::string program = result.command.empty() ? "result.json" : result.command.front();
  return location({{.file = program, .line = 1}}, "No line of source is known; build with -g.");
}

Json code_flow(const trace::Finding& finding, const Excerpt& excerpt) {
  Json threads = Json::array();
  std::vector<Json> steps(excerpt.columns.size());
  for (const Excerpt::Row& row : excerpt.rows) {
    Json step;
    step["location"] = location(stack_of(finding, row.step->stack), step_text(*row.step));
    step["executionOrder"] = row.step->index;
    step["importance"] = row.remark.empty() ? "important" : "essential";
    steps[row.column].push_back(std::move(step));
  }
  for (size_t column = 0; column < steps.size(); ++column) {
    if (steps[column].empty()) continue;
    threads.push_back({{"id", std::to_string(excerpt.columns[column])},
                       {"message", message(actor_name(finding, excerpt.columns[column]))},
                       {"locations", std::move(steps[column])}});
  }
  return {{"threadFlows", std::move(threads)}};
}

Json sarif_result(const trace::Result& result, const Chapter& chapter) {
  const trace::Finding& finding = *chapter.finding;
  Json entry;
  entry["ruleId"] = chapter.label;
  entry["ruleIndex"] = static_cast<int>(finding.kind);
  entry["level"] = "error";
  entry["message"] = message(finding.summary);
  entry["properties"]["check"] = clean_line(title_of(result));
  entry["properties"]["replay"] = clean_line(finding.replay_command);
  Json places = Json::array();
  const auto add_place = [&](const trace::Stack& stack, std::string_view text) {
    Json place = location(stack, text);
    place["id"] = places.size();
    if (place.contains("physicalLocation")) places.push_back(std::move(place));
  };
  for (const Section& section : chapter.sections) {
    for (const Item& item : section.items) {
      if (item.stack) add_place(*item.stack, item.text);
    }
    const auto& rows = section.excerpt.rows;
    if (!rows.empty()) entry["codeFlows"].push_back(code_flow(finding, section.excerpt));
    for (auto row = rows.rbegin(); row != rows.rend() && places.empty(); ++row) {
      add_place(stack_of(finding, row->step->stack), step_text(*row->step));
    }
  }
  // A code host shows the result at its first location, and GitHub refuses one that has none.
  Json first = places.empty() ? place_of_program(result) : places.front();
  for (const Item& cause : causes_of(finding)) {
    const trace::Frame* frame = cause.stack ? user_frame(*cause.stack) : nullptr;
    if (!frame) continue;
    first = location({*frame}, cause.text);
    break;
  }
  entry["locations"].push_back(std::move(first));
  entry["relatedLocations"] = std::move(places);
  return entry;
}

}  // namespace

std::string render_sarif(const Results& results) {
  Json run;
  Json& driver = run["tool"]["driver"];
  driver["name"] = "rankle";
  for (size_t kind = 0; kind < std::size(kRuleTexts); ++kind) {
    driver["rules"].push_back({{"id", trace::kFindingNames[kind]}, {"shortDescription", message(kRuleTexts[kind])}});
  }
  run["results"] = Json::array();
  Json problems = Json::array();
  for (const trace::Result& result : results) {
    if (trace::succeeded(result)) continue;
    if (result.findings.empty()) {
      problems.push_back({{"level", "error"}, {"message", message(title_of(result) + ": " + outcome_of(result))}});
    }
    for (const Chapter& chapter : story_of(result)) {
      if (chapter.finding) run["results"].push_back(sarif_result(result, chapter));
    }
  }
  run["invocations"].push_back({{"executionSuccessful", problems.empty()}, {"toolExecutionNotifications", problems}});
  Json log;
  log["$schema"] = "https://json.schemastore.org/sarif-2.1.0.json";
  log["version"] = "2.1.0";
  log["runs"].push_back(std::move(run));
  return log.dump(1) + "\n";
}

}  // namespace rankle::reports
