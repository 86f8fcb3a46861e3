#include "reports/escape.h"

#include <fmt/core.h>

#include <algorithm>

#include "reports/words.h"

namespace rankle::reports {
namespace {

template <class Escape>
std::string replace_each(std::string_view text, std::string_view special, Escape escape) {
  std::string escaped;
  escaped.reserve(text.size());
  for (const char c : text) {
    if (special.find(c) == std::string_view::npos) {
      escaped += c;
    } else {
      escaped += escape(c);
    }
  }
  return escaped;
}

std::string markup(std::string_view cleaned) {
  return replace_each(cleaned, "<>&\"'", [](char c) { return fmt::format("&#{};", static_cast<int>(c)); });
}

}  // namespace

std::string markup_line(std::string_view text) { return markup(clean_line(text)); }

std::string markup_block(std::string_view text) { return markup(clean_output(text)); }

std::string json_string(std::string_view text) {
  const auto escape = [](char c) { return fmt::format("\\u{:04x}", static_cast<int>(c)); };
  return '"' + replace_each(clean_line(text), "\"\\<", escape) + '"';
}

std::string markdown_line(std::string_view text) {
  // CommonMark lets a backslash escape any punctuation. GitHub finds mentions, issue numbers and bare links after
  // that, so those are broken by a zero-width space.
  const auto escape = [](char c) { return fmt::format("\\{}{}", c, c == '@' || c == '#' ? "&#8203;" : ""); };
  std::string escaped = replace_each(clean_line(text), "\\`*_[]<>&|~$!#@", escape);
  for (const std::string_view link : {"://", "www."}) {
    for (size_t at = 0; (at = escaped.find(link, at)) != std::string::npos;) escaped.insert(++at, "&#8203;");
  }
  return escaped;
}

std::string markdown_block(std::string_view text) {
  const std::string cleaned = clean_output(text);
  size_t longest = 2;
  size_t run = 0;
  for (const char c : cleaned) longest = std::max(longest, run = c == '`' ? run + 1 : 0);
  return fmt::format("{0}text\n{1}{2}{0}\n", std::string(longest + 1, '`'), cleaned,
                     cleaned.ends_with('\n') ? "" : "\n");
}

}  // namespace rankle::reports
