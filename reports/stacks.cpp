#include "reports/stacks.h"

#include <fmt/core.h>

#include <algorithm>

#include "reports/words.h"

namespace rankle::reports {
namespace {

constexpr size_t kLongName = 60;
constexpr size_t kLongSource = 160;
constexpr size_t kMostFrames = 24;
constexpr size_t kFramesWithSource = 3;
constexpr size_t kLibraryFrames = 6;  // Shown when a stack has nothing else.

StackLine summary_of(trace::Stack::const_iterator first, trace::Stack::const_iterator end) {
  std::vector<std::string> homes;
  for (auto frame = first; frame != end; ++frame) {
    const std::string home(base_name(frame->file.empty() ? frame->module : frame->file));
    if (!home.empty() && std::find(homes.begin(), homes.end(), home) == homes.end()) homes.push_back(home);
  }
  if (homes.size() > kLibraryFrames) homes.resize(kLibraryFrames);
  return {"... " + count_of(end - first, "frame") + (homes.empty() ? "" : " in " + join(homes, ", ")), "", true};
}

bool is_own(const trace::Frame& frame) { return !frame.library; }

}  // namespace

std::string short_function(const std::string& name) {
  if (name.size() <= kLongName) return name;
  std::string brief;
  int depth = 0;
  for (const char c : name) {
    const bool in_operator = depth == 0 && (brief.ends_with("operator") || brief.ends_with("operator<"));
    if ((c == '>' || c == ')') && depth > 0) --depth;
    if (depth == 0) brief += c;
    if (c == '(' || (c == '<' && !in_operator)) ++depth;
  }
  return depth == 0 ? brief : name;
}

bool is_users(const trace::Frame& frame) {
  return is_own(frame) && frame.line > 0 && frame.file.find("-packages/") == std::string::npos;
}

const trace::Frame* user_frame(const trace::Stack& stack) {
  const auto found = std::find_if(stack.begin(), stack.end(), is_users);
  return found == stack.end() ? nullptr : &*found;
}

std::string frame_text(const trace::Frame& frame) {
  const std::string function = frame.function.empty() ? "?" : short_function(frame.function);
  if (!frame.file.empty()) return fmt::format("{} at {}:{}", function, frame.file, frame.line);
  return frame.module.empty() ? function : fmt::format("{} in {}", function, base_name(frame.module));
}

bool same_places(const trace::Stack& a, const trace::Stack& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const trace::Frame& x, const trace::Frame& y) {
    return x.line == y.line && x.file == y.file && x.function == y.function;
  });
}

std::string short_place(const trace::Frame& frame) {
  return frame.file.empty() ? frame_text(frame) : fmt::format("{}:{}", base_name(frame.file), frame.line);
}

std::string source_of(const trace::Frame& frame) {
  const size_t first = frame.source.find_first_not_of(" \t");
  const size_t last = frame.source.find_last_not_of(" \t\r\n");
  if (last == std::string::npos) return "";
  const std::string line = frame.source.substr(first, last + 1 - first);
  return line.size() > kLongSource ? line.substr(0, kLongSource) + "..." : line;
}

const trace::Frame* main_frame(const trace::Stack& stack) {
  auto found = std::find_if(stack.begin(), stack.end(), [](auto& frame) { return is_own(frame) && frame.line > 0; });
  if (found == stack.end()) found = std::find_if(stack.begin(), stack.end(), is_own);
  if (found == stack.end())
    found = std::find_if(stack.begin(), stack.end(), [](auto& frame) { return frame.line > 0; });
  return found == stack.end() ? nullptr : &*found;
}

std::vector<StackLine> fold(const trace::Stack& stack) {
  const bool any_own = std::any_of(stack.begin(), stack.end(), is_own);
  const bool any_line = std::any_of(stack.begin(), stack.end(), [](auto& frame) { return frame.line > 0; });
  if (!stack.empty() && !any_own && !any_line) return {summary_of(stack.begin(), stack.end())};
  std::vector<StackLine> lines;
  size_t shown = 0;
  for (auto frame = stack.begin(); frame != stack.end();) {
    const bool room = shown < (any_own ? kMostFrames : kLibraryFrames);
    if (room && (!any_own || is_own(*frame))) {
      lines.push_back({frame_text(*frame), shown++ < kFramesWithSource ? source_of(*frame) : ""});
      ++frame;
      continue;
    }
    const auto next = room ? std::find_if(frame, stack.end(), is_own) : stack.end();
    // The libraries' outermost frames only start the thread.
    if (next != stack.end() || !room) lines.push_back(summary_of(frame, next));
    frame = next;
  }
  return lines;
}

}  // namespace rankle::reports
