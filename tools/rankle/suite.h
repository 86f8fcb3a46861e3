// The gate's suite file. docs/ci.md describes the format.
#pragma once

#include <map>

#include "explorer/explorer.h"

namespace rankle::tools {

struct Check {
  std::string name;  // Also the name of its folder of results.
  trace::Command command;
  trace::RunOptions run;
  explorer::SearchOptions search;

  std::optional<trace::FindingKind> expected_finding;  // Nothing: a pass is expected.
  bool needs_proof = false;                            // Only a finished exhaustive search is a pass.
  std::vector<std::string> names;                      // Text that the expected finding's report must hold.
  std::vector<std::string> kept;                       // Paths of schedules from earlier bugs.
};

using Variables = std::map<std::string, std::string>;

// `overrides` replace values of the suite's [variables]. Throws trace::UsageError, which names the file and line.
std::vector<Check> load_suite(const std::string& path, const Variables& overrides);

}  // namespace rankle::tools
