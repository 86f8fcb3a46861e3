#include "reports/words.h"

#include <fmt/core.h>

#include <algorithm>

namespace rankle::reports {
namespace {

struct Character {
  char32_t code = 0;
  size_t size = 0;  // 0: the first byte starts no valid sequence (RFC 3629).
};

Character decode(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const size_t size = lead >= 0xf8 ? 0 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 0;
  if (size == 0 || size > text.size()) return {};
  char32_t code = lead & (0x7f >> size);
  for (size_t i = 1; i < size; ++i) {
    if ((text[i] & 0xc0) != 0x80) return {};
    code = code << 6 | (text[i] & 0x3f);
  }
  constexpr char32_t kSmallest[] = {0, 0, 0x80, 0x800, 0x10000};
  if (code < kSmallest[size] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) return {};
  return {code, size};
}

// C1 controls, line separators, bidirectional overrides, and the two characters that XML 1.0 forbids besides.
bool misleads(char32_t code) {
  return (code >= 0x80 && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) ||
         code == 0xfffe || code == 0xffff;
}

// The length of the colour sequence (ECMA-48 SGR) that `text` starts with, or 0.
size_t color_size(std::string_view text) {
  if (!text.starts_with("\x1b[")) return 0;
  const size_t end = text.find_first_not_of("0123456789;", 2);
  return end != std::string_view::npos && (text[end] == 'm' || text[end] == 'K') ? end + 1 : 0;
}

std::string clean(std::string_view text, bool output) {
  std::string cleaned;
  cleaned.reserve(text.size());
  while (!text.empty()) {
    if (const size_t skipped = !output ? 0 : text.starts_with("\r\n") ? 1 : color_size(text)) {
      text.remove_prefix(skipped);
      continue;
    }
    const auto [code, size] = decode(text);
    const bool layout = output && (code == '\n' || code == '\t');
    if (!layout && (code < 0x20 || code == 0x7f)) {
      cleaned += code == '\t' ? " " : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    } else if (misleads(code)) {
      cleaned += fmt::format("\\u{:04x}", static_cast<uint32_t>(code));
    } else {
      cleaned += text.substr(0, size);
    }
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  return cleaned;
}

std::string_view unnamed_call(trace::OpKind kind) {
  switch (kind) {
    case trace::OpKind::kStart:
      return "starts";
    case trace::OpKind::kResume:
      return "wakes";
    case trace::OpKind::kExit:
      return "ends";
    default:
      return "goes on";
  }
}

}  // namespace

std::string clean_line(std::string_view text) { return clean(text, false); }

std::string clean_output(std::string_view text) { return clean(text, true); }

size_t width_of(std::string_view utf8) {
  return std::count_if(utf8.begin(), utf8.end(), [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(lines.back().size() + 1, text.size()));
  }
  return lines;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (const std::string& part : parts) {
    if (&part != parts.data()) joined += separator;
    joined += part;
  }
  return joined;
}

std::string count_of(uint64_t count, std::string_view noun) {
  std::string digits = std::to_string(count);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return fmt::format("{} {}{}", digits, noun, count == 1 ? "" : "s");
}

std::string rank_list(std::vector<int32_t> ranks) {
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] - 1 == ranks[last]) ++last;
    runs.push_back(first == last ? std::to_string(ranks[first]) : fmt::format("{}-{}", ranks[first], ranks[last]));
  }
  return (ranks.size() == 1 ? "rank " : "ranks ") + join(runs, ", ");
}

std::string shell_words(const std::vector<std::string>& words) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./@%";
  std::vector<std::string> quoted;
  for (const std::string& word : words) {
    if (!word.empty() && word.find_first_not_of(kPlain) == std::string::npos) {
      quoted.push_back(word);
      continue;
    }
    std::string inside;
    for (const char c : word) inside += c == '\'' ? std::string("'\\''") : std::string(1, c);
    quoted.push_back("'" + inside + "'");
  }
  return join(quoted, " ");
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string actor_name(const trace::Finding& finding, trace::ActorId actor) {
  if (actor >= finding.actors.size())
    return actor == trace::kNone ? "an unknown actor" : fmt::format("actor {}", actor);
  const trace::ActorInfo& info = finding.actors[actor];
  // Ranks are numbered from 0 and have an actor each, so one look at the ends usually settles this.
  const auto other_rank = [&](const trace::ActorInfo& other) { return other.rank != info.rank; };
  const bool ranked =
      other_rank(finding.actors.back()) || std::any_of(finding.actors.begin(), finding.actors.end(), other_rank);
  if (!ranked || info.name.find("rank ") != std::string::npos) return info.name;
  return fmt::format("{} of rank {}", info.name, info.rank);
}

const trace::Stack& stack_of(const trace::Finding& finding, trace::StackId stack) {
  static const trace::Stack kUnknown;
  return stack < finding.stacks.size() ? finding.stacks[stack] : kUnknown;
}

std::string step_text(const trace::Step& step) {
  std::string text = step.call.empty() ? std::string(unnamed_call(step.kind)) : step.call;
  if (!step.object.empty()) text += " " + step.object;
  if (!step.detail.empty()) text += ": " + step.detail;
  return text;
}

}  // namespace rankle::reports
