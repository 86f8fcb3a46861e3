// One file that works offline. The story is plain HTML; the scripts in page/ add the timeline and the graph.
#include <fmt/core.h>

#include "page_assets.h"
#include "reports/certainty.h"
#include "reports/escape.h"
#include "reports/formats.h"
#include "reports/page_data.h"
#include "reports/reports.h"
#include "reports/stacks.h"
#include "reports/story.h"
#include "reports/words.h"

namespace rankle::reports {
namespace {

constexpr std::string_view kToneClasses[] = {"good", "bad", "unsure"};

std::string frames_html(const std::vector<StackLine>& lines, size_t first, size_t end) {
  std::string html;
  for (size_t i = first; i < end; ++i) {
    const std::string_view text = lines[i].text;
    const size_t place = lines[i].folded ? 0 : std::min(text.find(" at "), text.size());
    html += fmt::format(R"(<div class="{}"><b>{}</b><span>{}</span>)", lines[i].folded ? "folded" : "frame",
                        markup_line(text.substr(0, place)), markup_line(text.substr(place)));
    if (!lines[i].source.empty()) html += "<code>" + markup_line(lines[i].source) + "</code>";
    html += "</div>";
  }
  return html;
}

// The innermost frame of the program's own is in view, and a click opens the rest.
std::string brief_stack_html(const trace::Stack& stack) {
  const std::vector<StackLine> lines = fold(stack);
  if (lines.empty()) return "";
  const size_t own = lines.size() > 1 && lines.front().folded ? 1 : 0;
  const std::string first = frames_html(lines, own, own + 1);
  if (own + 1 == lines.size()) return R"(<div class="stack">)" + first + "</div>";
  return fmt::format(R"(<div class="stack">{}<details><summary>callers</summary>{}</details></div>)", first,
                     frames_html(lines, own + 1, lines.size()));
}

// With `linked`, the second cell of row N leads to result N.
std::string table_html(const Table& table, bool linked) {
  if (table.empty()) return "";
  std::string html = R"(<div class="wide"><table>)";
  for (size_t row = 0; row < table.size(); ++row) {
    html += "<tr>";
    for (const Cell& cell : table[row]) {
      std::string text = markup_line(cell.text);
      if (linked && row > 0 && &cell == &table[row][1]) text = fmt::format(R"(<a href="#result-{}">{}</a>)", row, text);
      html += fmt::format("<{0}{1}>{2}</{0}>", row == 0 ? "th" : "td", cell.marked ? R"( class="marked")" : "", text);
    }
    html += "</tr>";
  }
  return html + "</table></div>";
}

std::string figure_html(std::string_view kind, std::string_view data) {
  return fmt::format(R"(<div class="{}"><script type="application/json">{}</script></div>)", kind, data);
}

std::string section_html(const Chapter& chapter, const Section& section, PageStacks& stacks) {
  const bool steps = section.topic == Topic::kSteps;
  std::string html = fmt::format("<section><h3>{}</h3>", steps ? "Timeline" : markup_line(section.heading));
  if (steps)
    return html + figure_html("timeline", timeline_data(*chapter.finding, section.excerpt, stacks)) + "</section>\n";
  if (section.topic == Topic::kOdds) html += certainty_svg(*chapter.finding);
  html += table_html(section.table, false);
  for (const Item& item : section.items) {
    html += fmt::format(R"(<div class="item{}"><p>{}</p>{}</div>)", item.nested ? " nested" : "",
                        markup_line(item.text), item.stack ? brief_stack_html(*item.stack) : "");
  }
  if (!section.verbatim.empty()) html += R"(<pre tabindex="0">)" + markup_block(section.verbatim) + "</pre>";
  return html + "</section>\n";
}

std::string chapter_html(const Chapter& chapter) {
  std::string html =
      fmt::format(R"(<article class="{}"><header><span class="label">{}</span><h2>{}</h2><p>{}</p></header>)",
                  kToneClasses[static_cast<int>(chapter.tone)], chapter.label, markup_line(chapter.headline),
                  markup_line(chapter.byline));
  PageStacks stacks(chapter.finding);
  const std::string graph = chapter.finding ? graph_data(*chapter.finding, stacks) : "";
  const auto add_topic = [&](Topic topic) {
    for (const Section& section : chapter.sections) {
      if (section.topic == topic) html += section_html(chapter, section, stacks);
    }
  };
  add_topic(Topic::kCause);
  if (!graph.empty()) html += "<section><h3>The wait-for graph</h3>" + figure_html("graph", graph) + "</section>\n";
  for (const Topic topic : {Topic::kSteps, Topic::kOdds, Topic::kWaits, Topic::kBackground, Topic::kReplay})
    add_topic(topic);
  for (const trace::StackId stack : stacks.ids()) {
    const std::vector<StackLine> lines = fold(stack_of(*chapter.finding, stack));
    if (lines.empty()) continue;
    html += fmt::format(R"(<template data-stack="{}">{}</template>)", stack, frames_html(lines, 0, lines.size()));
  }
  return html + "</article>\n";
}

}  // namespace

std::string render_html(const Results& results) {
  const bool overview = needs_overview(results);
  std::string body;
  if (overview) {
    body = fmt::format(R"(<article class="{}"><header><h2>{}</h2></header><section>{}</section></article>)",
                       kToneClasses[static_cast<int>(overall_verdict(results))], overview_line(results),
                       table_html(overview_of(results), true));
  }
  for (const trace::Result& result : results) {
    if (overview) {
      body += fmt::format(R"(<h2 class="check" id="result-{}">{}</h2>)", &result - results.data() + 1,
                          markup_line(title_of(result)));
    }
    for (const Chapter& chapter : story_of(result)) body += chapter_html(chapter);
  }
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>rankle: {0}</title>
<style>
{1}</style>
<nav><h1>rankle</h1><span>{0}</span><button id="theme" type="button">Light / dark</button></nav>
<main>
{2}</main>
<script>
{3}</script>
</html>
)",
                     markup_line(overview ? overview_line(results) : title_of(results.front())), kPageStyle, body,
                     kPageScript);
}

}  // namespace rankle::reports
