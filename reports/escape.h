// Users' text, made safe to put into each kind of document. All of these clean it first.
#pragma once

#include <string>
#include <string_view>

namespace rankle::reports {

// For HTML and XML, in content and in quoted attributes.
std::string markup_line(std::string_view text);
std::string markup_block(std::string_view text);  // Keeps line breaks.

// With its quotes. It may stand inside a <script> element.
std::string json_string(std::string_view text);

std::string markdown_line(std::string_view text);
std::string markdown_block(std::string_view text);  // A fenced code block.

}  // namespace rankle::reports
