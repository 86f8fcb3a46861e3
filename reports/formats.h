// The formats of `rankle report`. Each takes one result or several, such as the checks of a gate.
#pragma once

#include <string>
#include <vector>

#include "trace/finding.h"

namespace rankle::reports {

using Results = std::vector<trace::Result>;

std::string render_html(const Results& results);
std::string render_markdown(const Results& results);
std::string render_json(const Results& results);
std::string render_junit(const Results& results);
std::string render_sarif(const Results& results);
std::string render_perfetto(const Results& results);

}  // namespace rankle::reports
