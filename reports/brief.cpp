// The text report as it is first shown: the cause on one screen, and little else.
#include <fmt/core.h>

#include <algorithm>

#include "reports/cause.h"
#include "reports/stacks.h"
#include "reports/text.h"
#include "reports/words.h"
#include "trace/schedule.h"

namespace rankle::reports {
namespace {

constexpr size_t kFirstScreen = 25;
constexpr size_t kLinesOfFindings = 52;
constexpr size_t kLinesOfPass = 10;
constexpr size_t kLinesBesideFindings = 5;
constexpr size_t kMostCallers = 3;
constexpr size_t kMostOutputLines = 12;
constexpr size_t kMostNoteLines = 4;
constexpr trace::Nanos kShortestStall = trace::kMillisecond;

using Lines = std::vector<std::string>;

std::string place_and_function(const trace::Frame& frame) {
  const bool is_named = !frame.file.empty() && !frame.function.empty() && frame.function[0] != '<' &&
                        !frame.function.starts_with("operator()");
  return (is_named ? short_function(frame.function) + " at " : "") + short_place(frame);
}

// The user's own line, who called it, and the line of a package in which it then stands.
std::string place_line(const trace::Stack& stack, bool color) {
  const trace::Frame* inner = main_frame(stack);
  const trace::Frame* own = user_frame(stack) ? user_frame(stack) : inner;
  if (!own) return "";
  std::vector<std::string> others;
  if (inner != own) others.push_back("inside " + place_and_function(*inner));
  std::string last = short_place(*own);
  for (const trace::Frame* frame = own + 1; frame != stack.data() + stack.size(); ++frame) {
    if (!is_users(*frame) || others.size() >= kMostCallers || short_place(*frame) == last) continue;
    last = short_place(*frame);
    others.push_back("from " + place_and_function(*frame));
  }
  const std::string source = source_of(*own);
  return "      " + paint(place_and_function(*own), kPlain, color) +
         (source.empty() ? "" : "  " + paint(source, kCyan, color)) +
         (others.empty() ? "" : "  " + paint("(" + join(others, ", ") + ")", kFaint, color));
}

Lines lines_of(const Item& item, bool color) {
  Lines lines{(item.nested ? "    " : "  ") + clean_line(item.text)};
  if (std::string place = item.stack ? place_line(*item.stack, color) : ""; !place.empty())
    lines.push_back(std::move(place));
  return lines;
}

bool append(Lines& lines, const Lines& more, size_t most) {
  if (lines.size() + more.size() > most) return false;
  lines.insert(lines.end(), more.begin(), more.end());
  return true;
}

Lines split(const std::string& text) {
  const auto parts = split_lines(text);
  return {parts.begin(), parts.end()};
}

// None is dropped: those that get no line of their own share the last.
Lines sentences_in(const std::vector<std::string>& sentences, size_t room) {
  Lines lines;
  for (const std::string& sentence : sentences) {
    if (lines.size() < std::max<size_t>(room, 1)) lines.emplace_back(" ");
    lines.back() += " " + clean_line(sentence);
  }
  return lines;
}

Lines output_lines(const trace::Finding& finding, size_t room, bool color) {
  Lines all = split(clean_output(finding.output));
  // A C++ backtrace, as PyTorch prints with each error, would leave no room for the error.
  std::erase_if(all, [](const std::string& line) { return line.empty() || line.starts_with("frame #"); });
  if (all.empty() || room < 3) return {};
  Lines lines{"", paint("The end of the program's output", kBold, color)};
  for (size_t i = all.size() - std::min({all.size(), room - 2, kMostOutputLines}); i < all.size(); ++i)
    lines.push_back("  " + all[i]);
  return lines;
}

Lines finding_lines(const Chapter& chapter, size_t room, bool color) {
  const trace::Finding& finding = *chapter.finding;
  Lines lines = split(heading_text(chapter, color));
  Lines fix;
  for (const std::string& advice : advice_for(finding))
    fix.push_back(paint("The usual fix:", kBold, color) + " " + clean_line(advice));
  Lines end = sentences_in(finding.notes, kMostNoteLines);
  if (!end.empty()) end.insert(end.begin(), {"", paint("Notes", kBold, color)});
  if (!finding.replay_command.empty())
    end.insert(end.end(), {"", paint(finding.schedule.empty() ? "On virtual GPUs:" : "Replay:", kBold, color) + " " +
                                   clean_line(finding.replay_command)});
  room -= std::min(room, end.size());

  const std::vector<Item> causes = causes_of(finding);
  auto cause = causes.begin();
  if (!causes.empty()) lines.emplace_back();
  const size_t screen = std::min(kFirstScreen, room);
  while (cause != causes.end() && append(lines, lines_of(*cause, color), screen - std::min(screen, fix.size())))
    ++cause;
  append(lines, fix, SIZE_MAX);

  for (const Section& section : chapter.sections) {
    if (section.table.empty() || finding.kind == trace::FindingKind::kSyncStall || finding.rank_operations.empty() ||
        !section.heading.starts_with("The ranks"))
      continue;
    append(lines, split("\n" + paint(section.heading, kBold, color) + "\n" + table_text(section.table, color)), room);
  }
  const Lines output = output_lines(finding, room - std::min(room, lines.size()), color);
  room -= output.size();
  if (cause != causes.end() && lines.size() + 4 <= room) append(lines, {"", paint("Also", kBold, color)}, room);
  while (cause != causes.end() && lines.size() + 2 <= room) append(lines, lines_of(*cause++, color), room);
  append(lines, output, SIZE_MAX);
  append(lines, end, SIZE_MAX);
  return lines;
}

Lines search_lines(const trace::Result& result, const Chapter& chapter, bool color) {
  Lines lines = split(heading_text(chapter, color));
  std::vector<std::string> sentences;
  for (const Section& section : chapter.sections) {
    for (const Item& item : section.items) {
      if (section.topic == Topic::kBackground) sentences.push_back(item.text);
    }
  }
  if (result.short_stalls && !result.short_stalls->stalls.empty()) {
    const trace::Stall& worst = *std::ranges::max_element(result.short_stalls->stalls, {}, &trace::Stall::waited);
    const trace::Frame* frame = main_frame(stack_of(*result.short_stalls, worst.stack));
    if (worst.waited >= kShortestStall) {
      sentences.insert(sentences.begin(), fmt::format("The longest needless wait was {} in {}{}, behind {}.",
                                                      trace::format_duration(worst.waited), worst.call,
                                                      frame ? " at " + short_place(*frame) : "", worst.collective));
    }
  }
  const size_t room = result.findings.empty() ? kLinesOfPass : kLinesBesideFindings;
  append(lines, sentences_in(sentences, room - std::min(room, lines.size())), SIZE_MAX);
  return lines;
}

}  // namespace

std::string brief_text(const trace::Result& result, bool color) {
  std::string text;
  for (const Chapter& chapter : story_of(result)) {
    const size_t share = kLinesOfFindings / std::max<size_t>(result.findings.size(), 1);
    const Lines lines = chapter.finding ? finding_lines(chapter, std::max<size_t>(share, 12) - 1, color)
                                        : search_lines(result, chapter, color);
    text += join(lines, "\n") + (chapter.finding ? "\n\n" : "\n");
  }
  if (!result.findings.empty())
    text += paint("`rankle report DIR --full` adds whole stacks and the steps; `-o report.html`, a timeline.", kFaint,
                  color) +
            "\n";
  if (!result.output.empty())
    text += "\n" + paint("The first schedule's output", kBold, color) + "\n" + clean_output(result.output);
  return text;
}

}  // namespace rankle::reports
