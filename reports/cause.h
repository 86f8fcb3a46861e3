// The few places in the program that explain a finding, and the usual fix for its shape.
#pragma once

#include "reports/story.h"

namespace rankle::reports {

// The most telling first. No place of an actor comes twice.
std::vector<Item> causes_of(const trace::Finding& finding);

// May be empty.
std::vector<std::string> advice_for(const trace::Finding& finding);

}  // namespace rankle::reports
