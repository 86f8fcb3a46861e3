// The files of a results folder.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "reports/reports.h"
#include "reports/result_json.h"
#include "reports/words.h"
#include "trace/files.h"
#include "trace/schedule.h"

namespace rankle::reports {
namespace {

std::string result_path(const std::string& folder) { return folder + "/result.json"; }

bool has_result(const std::string& folder) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(result_path(folder), ignored);
}

ParsedResult load(const std::string& folder) {
  const std::string text = trace::read_file(result_path(folder));
  try {
    return parse_result(text, [&](const std::string& name) {
      if (name != base_name(name)) throw trace::UsageError("it names a trace file outside its folder");
      return trace::read_file(folder + "/" + name);
    });
  } catch (const trace::UsageError& error) {
    throw trace::UsageError(clean_line(fmt::format("{} is damaged: {}", result_path(folder), error.what())));
  }
}

std::vector<std::string> subfolders_with_results(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (has_result(entry.path())) names.push_back(entry.path().filename());
  }
  if (error) throw trace::UsageError(fmt::format("cannot read {}: {}", folder, error.message()));
  std::sort(names.begin(), names.end());
  return names;
}

// Only the listed checks count: a subfolder may be left from an earlier run.
std::vector<trace::Result> load_checks(const std::string& folder, const std::vector<std::string>& checks) {
  std::vector<trace::Result> found;
  for (const std::string& name : subfolders_with_results(folder)) {
    found.push_back(load_results(fmt::format("{}/{}", folder, name)));
    found.back().subfolder = name;
  }
  std::vector<trace::Result> results;
  for (const std::string& check : checks) {
    const auto result = std::find_if(found.begin(), found.end(), [&](auto& other) { return other.name == check; });
    if (result == found.end()) {
      throw trace::UsageError(clean_line(fmt::format("{} lacks the folder of its check '{}'", folder, check)));
    }
    results.push_back(std::move(*result));
    found.erase(result);
  }
  return results;
}

std::string content_if_file(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) ? trace::read_file(path) : "";
}

// Even a damaged one.
bool is_result(std::string_view text) {
  return text.starts_with("{\n \"format\": ") && text.find("\n \"verdict\": ") != text.npos;
}

// Its verdict is followed by the program, or counts a gate's checks. A watched job's may have neither.
bool is_report(const std::string& text, bool beside_result) {
  return std::any_of(std::begin(trace::kVerdictNames), std::end(trace::kVerdictNames), [&](std::string_view verdict) {
    const size_t at = ("\n" + text).rfind(fmt::format("\n{}: ", verdict));
    return at != text.npos &&
           (beside_result || text.find("Program: ", at) != text.npos || text.ends_with(" succeeded\n"));
  });
}

}  // namespace

void require_own_files(const std::string& folder) {
  const std::string result = content_if_file(result_path(folder));
  const std::string report = content_if_file(folder + "/report.txt");
  const char* foreign = !result.empty() && !is_result(result)                    ? "result.json"
                        : !report.empty() && !is_report(report, !result.empty()) ? "report.txt"
                                                                                 : nullptr;
  if (foreign != nullptr) {
    throw trace::UsageError(fmt::format(
        "{}/{} is not rankle's, and would be replaced; move it, or name another folder with --out", folder, foreign));
  }
}

void withdraw_pass(const std::string& folder, const std::string& reason) {
  const std::string earlier = content_if_file(result_path(folder));
  if (!is_result(earlier) || earlier.find("\n \"verdict\": \"pass\"") == earlier.npos) return;
  const trace::Result result{.verdict = trace::Verdict::kInconclusive, .reason = reason};
  trace::write_file(result_path(folder), format_result(result));
  if (is_report(content_if_file(folder + "/report.txt"), true))
    trace::write_file(folder + "/report.txt", render_text(result, false));
}

void write_results(const trace::Result& result, const std::string& folder) {
  require_own_files(folder);
  int traces = 0;
  const std::string json = format_result(result, [&](const std::string& content) {
    std::string name = fmt::format("finding-{}.trace.json", ++traces);
    trace::write_file(folder + "/" + name, content);
    return name;
  });
  // result.json comes last, so whoever sees it finds the rest.
  trace::write_file(folder + "/report.txt", render_text(result, false));
  trace::write_file(result_path(folder), json);
}

void write_summary(const std::vector<trace::Result>& results, const std::string& folder) {
  require_own_files(folder);
  trace::write_file(folder + "/report.txt", render_text(results, false));
  trace::write_file(result_path(folder), format_summary(results));
}

trace::Result load_results(const std::string& folder) { return load(folder).result; }

std::vector<trace::Result> load_all_results(const std::string& folder) {
  std::vector<trace::Result> results;
  if (has_result(folder)) {
    ParsedResult parsed = load(folder);
    if (parsed.checks) return load_checks(folder, *parsed.checks);
    results.push_back(std::move(parsed.result));
    return results;
  }
  for (const std::string& name : subfolders_with_results(folder)) {
    for (trace::Result& result : load_all_results(fmt::format("{}/{}", folder, name))) {
      result.subfolder = result.subfolder.empty() ? name : name + "/" + result.subfolder;
      results.push_back(std::move(result));
    }
  }
  if (results.empty())
    throw trace::UsageError(fmt::format("{} has no results: give the folder named by --out", folder));
  return results;
}

}  // namespace rankle::reports
