// The curve of a finding's odds along its schedule.
#pragma once

#include "reports/story.h"

namespace rankle::reports {

Section certainty_section(const trace::Finding& finding);
std::string certainty_svg(const trace::Finding& finding);

}  // namespace rankle::reports
