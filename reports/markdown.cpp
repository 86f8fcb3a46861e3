// A report for a pull request, in GitHub's Markdown: the cause in view, and the rest folded away.
#include <fmt/core.h>

#include "reports/escape.h"
#include "reports/formats.h"
#include "reports/text.h"

namespace rankle::reports {
namespace {

// GitHub refuses a comment of more than 65,536 characters.
constexpr size_t kLongestReport = 60'000;

std::string table_markdown(const Table& table) {
  std::string text;
  for (const auto& row : table) {
    for (const Cell& cell : row) text += fmt::format("| {0}{1}{0} ", cell.marked ? "**" : "", markdown_line(cell.text));
    text += "|\n";
    if (&row != &table.front()) continue;
    for (size_t i = 0; i < row.size(); ++i) text += "|---";
    text += "|\n";
  }
  return text;
}

std::string section_markdown(const Chapter& chapter, Section section) {
  const std::string table = table_markdown(section.table);
  section.table.clear();
  const std::string rest = section_body(chapter, section, false);
  const std::string body =
      table + (table.empty() || rest.empty() ? "" : "\n") + (rest.empty() ? "" : markdown_block(rest));
  if (section.topic == Topic::kSteps || section.topic == Topic::kBackground) {
    return fmt::format("<details><summary>{}</summary>\n\n{}\n</details>\n\n", markup_line(section.heading), body);
  }
  return fmt::format("**{}**\n\n{}\n", markdown_line(section.heading), body);
}

}  // namespace

std::string render_markdown(const Results& results) {
  std::string text;
  bool cut = false;
  const auto add = [&](const std::string& part) {
    const bool fits = text.size() + part.size() <= kLongestReport;
    if (fits) text += part;
    cut |= !fits;
  };
  const bool overview = needs_overview(results);
  if (overview)
    text = fmt::format("## rankle: {}\n\n{}\n", overview_line(results), table_markdown(overview_of(results)));
  for (const trace::Result& result : results) {
    if (overview && trace::succeeded(result)) continue;
    if (overview) add(fmt::format("## {}\n\n", markdown_line(title_of(result))));
    for (const Chapter& chapter : story_of(result)) {
      add(fmt::format("### {}: {}\n\n{}\n\n", chapter.label, markdown_line(chapter.headline),
                      markdown_line(chapter.byline)));
      for (const Section& section : chapter.sections) add(section_markdown(chapter, section));
    }
  }
  return cut ? text + "Parts are left out so that this fits a comment. report.txt has them.\n" : text;
}

}  // namespace rankle::reports
