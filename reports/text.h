// The part of the text report that other formats quote.
#pragma once

#include <string>

#include "reports/story.h"

namespace rankle::reports {

std::string section_body(const Chapter& chapter, const Section& section, bool color);

}  // namespace rankle::reports
