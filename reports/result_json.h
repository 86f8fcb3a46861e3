// result.json, to and from text. docs/reports.md describes the format.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "trace/finding.h"

namespace rankle::reports {

// Stores a long trace in a file of its own, and returns the file's name. Without one, traces stay in the result.
using StoreTrace = std::function<std::string(const std::string& content)>;
using LoadTrace = std::function<std::string(const std::string& name)>;

std::string format_result(const trace::Result& result, const StoreTrace& store = {});

// The contract's fields for several results taken together, and a list of them under "checks".
std::string format_summary(const std::vector<trace::Result>& results);

struct ParsedResult {
  trace::Result result;
  std::optional<std::vector<std::string>> checks;  // The names in a summary.
};

// Throws trace::UsageError.
ParsedResult parse_result(std::string_view text, const LoadTrace& load);

}  // namespace rankle::reports
