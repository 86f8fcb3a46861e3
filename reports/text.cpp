#include "reports/text.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "reports/reports.h"
#include "reports/stacks.h"
#include "reports/words.h"

namespace rankle::reports {
namespace {

constexpr size_t kRoomForColumns = 72;
constexpr size_t kWidestColumn = 28;

std::string padding(size_t used, size_t width) { return std::string(width - std::min(used, width), ' '); }

// A row has one step, so its text may run on over the columns to its right, and nothing needs to be cut.
class Columns {
 public:
  Columns(const trace::Finding& finding, const Excerpt& excerpt, bool color)
      : width_(std::clamp<size_t>(kRoomForColumns / excerpt.columns.size(), 3, kWidestColumn)), color_(color) {
    for (const trace::ActorId actor : excerpt.columns) names_.push_back(clean_line(actor_name(finding, actor)));
    names_fit_ = std::all_of(names_.begin(), names_.end() - 1, [&](auto& name) { return width_of(name) < width_; });
  }

  std::string line(std::string_view number, size_t column, std::string_view painted) const {
    std::string margin = fmt::format("{:>8}  ", number);
    for (size_t i = 0; i < column; ++i) margin += "|" + padding(1, width_);
    return fmt::format("{}{}\n", paint(margin, kFaint, color_), painted);
  }

  // Where the names do not fit side by side, each actor is named when it takes over.
  std::string header() const {
    std::string names;
    for (const std::string& name : names_)
      names += name + (&name == &names_.back() ? "" : padding(width_of(name), width_));
    return names_fit_ ? line("step", 0, paint(names, kBold, color_)) : "";
  }

  std::string handover(size_t column) const {
    return names_fit_ ? "" : line("", column, paint("[" + names_[column] + "]", kBold, color_));
  }

 private:
  std::vector<std::string> names_;
  size_t width_;
  bool names_fit_ = true;
  bool color_;
};

std::string stack_text(const trace::Stack& stack, size_t indent, bool color) {
  std::string text;
  for (const StackLine& line : fold(stack)) {
    text += padding(0, indent) + paint(line.text, line.folded ? kFaint : kPlain, color) + "\n";
    if (!line.source.empty()) text += padding(0, indent + 2) + paint("| " + line.source, kCyan, color) + "\n";
  }
  return text;
}

std::string excerpt_text(const trace::Finding& finding, const Excerpt& excerpt, bool color) {
  const Columns columns(finding, excerpt, color);
  std::string text = columns.header();
  size_t last_column = SIZE_MAX;
  std::string last_place;
  for (const Excerpt::Row& row : excerpt.rows) {
    if (row.column != last_column) {
      text += columns.handover(last_column = row.column);
      last_place.clear();
    }
    const std::string remark = row.remark.empty() ? "" : paint("  << " + row.remark, kYellow, color);
    text += columns.line(std::to_string(row.step->index), row.column, clean_line(step_text(*row.step)) + remark);
    const trace::Frame* frame = main_frame(stack_of(finding, row.step->stack));
    if (!frame || short_place(*frame) == last_place) continue;
    last_place = short_place(*frame);
    const std::string source = frame->source.empty() ? "" : "  " + paint(source_of(*frame), kCyan, color);
    text += columns.line("", row.column, "  " + paint(last_place, kFaint, color) + source);
  }
  return text;
}

std::string chapter_text(const Chapter& chapter, bool color) {
  std::string text = heading_text(chapter, color);
  for (const Section& section : chapter.sections) {
    text += "\n" + paint(section.heading, kBold, color) + "\n" + section_body(chapter, section, color);
  }
  return text;
}

}  // namespace

std::string paint(std::string_view text, std::string_view style, bool color) {
  return color && !style.empty() ? fmt::format("\x1b[{}m{}\x1b[0m", style, clean_line(text)) : clean_line(text);
}

std::string table_text(const Table& table, bool color) {
  if (table.empty()) return "";
  const auto shown = [](const Cell& cell) { return clean_line(cell.text) + (cell.marked ? " <<" : ""); };
  std::vector<size_t> widths(table.front().size());
  for (const auto& row : table) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(shown(row[i])));
  }
  std::string text;
  for (const auto& row : table) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = shown(row[i]);
      text += "  " + paint(cell, &row == &table.front() ? kFaint : row[i].marked ? kRed : kPlain, color);
      text += i + 1 < row.size() ? padding(width_of(cell), widths[i]) : "\n";
    }
  }
  return text;
}

std::string heading_text(const Chapter& chapter, bool color) {
  constexpr std::string_view kToneStyles[] = {kGreen, kRed, kYellow};
  const std::string text = paint(chapter.label + ":", kToneStyles[static_cast<int>(chapter.tone)], color) + " " +
                           paint(chapter.headline, kBold, color) + "\n";
  return chapter.byline.empty() ? text : text + paint(chapter.byline, kFaint, color) + "\n";
}

std::string section_body(const Chapter& chapter, const Section& section, bool color) {
  std::string text = table_text(section.table, color);
  if (!section.excerpt.rows.empty()) text += excerpt_text(*chapter.finding, section.excerpt, color);
  for (const Item& item : section.items) {
    const size_t indent = item.nested ? 4 : 2;
    text += padding(0, indent) + clean_line(item.text) + "\n";
    if (const trace::Frame* frame = item.repeated ? main_frame(*item.stack) : nullptr) {
      text += padding(0, indent + 4) + paint(short_place(*frame) + ", as above", kFaint, color) + "\n";
    } else if (item.stack) {
      text += stack_text(*item.stack, indent + 4, color);
    }
  }
  const std::string verbatim = clean_output(section.verbatim);
  for (const std::string_view line : split_lines(verbatim)) text += line.empty() ? "\n" : fmt::format("  {}\n", line);
  return text;
}

std::string render_text(const trace::Result& result, bool color, Length length) {
  if (length == Length::kBrief) return brief_text(result, color);
  std::vector<std::string> chapters;
  for (const Chapter& chapter : story_of(result)) chapters.push_back(chapter_text(chapter, color));
  return join(chapters, "\n");
}

std::string render_text(const std::vector<trace::Result>& results, bool color, Length length) {
  if (!needs_overview(results)) return render_text(results.front(), color, length);
  std::string text;
  for (const trace::Result& result : results) {
    if (trace::succeeded(result)) continue;
    text += paint("== " + title_of(result) + " ==", kBold, color) + "\n" + render_text(result, color, length) + "\n";
  }
  const bool passed = overall_verdict(results) == trace::Verdict::kPass;
  return text + table_text(overview_of(results), color) + "\n" +
         paint(overview_line(results), passed ? kGreen : kRed, color) + "\n";
}

bool wants_color(int fd) {
  const char* no_color = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return isatty(fd) == 1 && !(no_color && *no_color) && terminal && std::string_view(terminal) != "dumb";
}

}  // namespace rankle::reports
