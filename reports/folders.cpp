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

}  // namespace

void write_results(const trace::Result& result, const std::string& folder) {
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
