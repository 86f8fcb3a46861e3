// The JSON from which the HTML report's scripts draw. Each adds the stacks that it refers to to `stacks`.
#pragma once

#include <set>
#include <string>

#include "reports/excerpt.h"

namespace rankle::reports {

std::string timeline_data(const trace::Finding& finding, const Excerpt& excerpt, std::set<trace::StackId>& stacks);

// Empty if nobody waits for anybody.
std::string graph_data(const trace::Finding& finding, std::set<trace::StackId>& stacks);

}  // namespace rankle::reports
