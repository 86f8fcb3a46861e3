// Results as files and as reports. Errors are trace::UsageErrors. Every file is written atomically.
#pragma once

#include <string>
#include <vector>

#include "trace/finding.h"

namespace rankle::reports {

// Throws if a report.txt or result.json there is not rankle's, and so must not be replaced.
void require_own_files(const std::string& folder);
// If the folder holds a pass, it becomes inconclusive. Any other result stays until there is a new one.
void withdraw_pass(const std::string& folder, const std::string& reason);

// Writes result.json, the trace files that it names, and report.txt. Deletes nothing.
void write_results(const trace::Result& result, const std::string& folder);
trace::Result load_results(const std::string& folder);

// For a gate whose checks each have a subfolder of `folder`: writes result.json and report.txt for all of them.
void write_summary(const std::vector<trace::Result>& results, const std::string& folder);
// The result in `folder`, or those of a gate's checks below it.
std::vector<trace::Result> load_all_results(const std::string& folder);

// Pass if all succeeded; else fail, unless the only trouble is an inconclusive run.
trace::Verdict overall_verdict(const std::vector<trace::Result>& results);

enum class Length : uint8_t { kBrief, kFull };

std::string render_text(const trace::Result& result, bool color, Length length = Length::kBrief);
// One line per check, then the reports of the checks that did not succeed.
std::string render_text(const std::vector<trace::Result>& results, bool color, Length length = Length::kBrief);

// Whether `fd` is a terminal that wants colour: see no-color.org.
bool wants_color(int fd);

}  // namespace rankle::reports
