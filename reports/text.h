// The part of the text report that other formats quote.
#pragma once

#include <string>

#include "reports/story.h"

namespace rankle::reports {

std::string section_body(const Chapter& chapter, const Section& section, bool color);

// ECMA-48 graphic renditions.
constexpr std::string_view kPlain = "";
constexpr std::string_view kBold = "1";
constexpr std::string_view kFaint = "2";
constexpr std::string_view kRed = "1;31";
constexpr std::string_view kGreen = "1;32";
constexpr std::string_view kYellow = "1;33";
constexpr std::string_view kCyan = "36";

// All text from the story passes through here, and is cleaned.
std::string paint(std::string_view text, std::string_view style, bool color);
std::string heading_text(const Chapter& chapter, bool color);
std::string table_text(const Table& table, bool color);

std::string brief_text(const trace::Result& result, bool color);

}  // namespace rankle::reports
