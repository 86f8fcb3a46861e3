// Parts of the text report that other formats quote.
#pragma once

#include <string>

#include "reports/story.h"

namespace rankle::reports {

std::string chapter_text(const Chapter& chapter, bool color);
std::string excerpt_text(const trace::Finding& finding, const Excerpt& excerpt, bool color);
std::string stack_text(const trace::Stack& stack, size_t indent, bool color);

}  // namespace rankle::reports
