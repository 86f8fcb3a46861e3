// A finding in one line.
#include <fmt/format.h>
#include <sys/wait.h>

#include <cstring>
#include <regex>

#include "explorer/explain.h"

namespace rankle::explorer {
namespace {

using trace::Finding;
using trace::FindingKind;
using trace::Wait;

constexpr size_t kLongestQuote = 300;
constexpr size_t kWaitsNamed = 3;

// Python's message may have many lines. Its first is the first below the last traceback that is not indented.
std::string_view python_error(std::string_view output) {
  const size_t traceback = output.rfind("Traceback (most recent call last):\n");
  if (traceback == output.npos) return {};
  // PyTorch puts the rank before each line.
  const size_t line = output.rfind('\n', traceback) + 1;
  size_t begin = output.find('\n', traceback) + 1;
  const size_t margin = output.substr(begin).starts_with(output.substr(line, traceback - line)) ? traceback - line : 0;
  while (begin + margin < output.size()) {
    const size_t end = std::min(output.find('\n', begin), output.size());
    if (end > begin + margin && output[begin + margin] != ' ') return output.substr(begin, end - begin);
    begin = end + 1;
  }
  return {};
}

// The line of the output that most likely says what went wrong.
std::string telling_line(std::string_view output) {
  std::vector<std::string_view> lines;
  while (!output.empty()) {
    const std::string_view line = output.substr(0, output.find('\n'));
    output.remove_prefix(std::min(line.size() + 1, output.size()));
    const size_t start = line.find_first_not_of(" \t\r");
    if (start != std::string_view::npos) lines.push_back(line.substr(start, kLongestQuote));
  }
  // GoogleTest and the sanitizers go on printing after the line that matters.
  for (size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].ends_with(": Failure") && i + 1 < lines.size()) return fmt::format("{}: {}", lines[i], lines[i + 1]);
    if (lines[i].starts_with("SUMMARY: ")) return std::string(lines[i].substr(9));
  }
  // PyTorch follows an error with its C++ backtrace.
  std::erase_if(lines, [](std::string_view line) {
    return line.find("frame #") != line.npos || line.find("Exception raised from") != line.npos;
  });
  return lines.empty() ? "" : std::string(lines.back());
}

std::string summarize_failure(const Finding& finding, const world::World& world) {
  const trace::ProcessId failed = world.state().failed_process;
  if (failed == trace::kNone) return "the program failed";
  const int status = world.processes()[failed].status;
  std::string text = world.settings().ranks > 1 ? fmt::format("rank {}", failed) : "the program";
  std::string_view output = finding.output;
  const uint64_t by_others = world.journal().mark().output - world.processes()[failed].output_end;
  if (world.settings().ranks > 1) output.remove_suffix(std::min<uint64_t>(by_others, output.size()));
  const std::string_view raised = status == W_EXITCODE(1, 0) ? python_error(output) : "";
  const std::string line = raised.empty() ? telling_line(output) : std::string(raised.substr(0, kLongestQuote));
  if (const size_t at = line.find("Watchdog caught collective operation timeout"); at != line.npos)
    return fmt::format("{} hung in a collective until PyTorch's watchdog aborted it: {}", text, line.substr(at));
  if (WIFEXITED(status)) {
    text += fmt::format(" exited with status {}", WEXITSTATUS(status));
  } else {
    const char* name = sigabbrev_np(WTERMSIG(status));
    text += name != nullptr ? fmt::format(" died of SIG{}", name) : fmt::format(" died of signal {}", WTERMSIG(status));
    if (!finding.evidence.empty()) text += place_of(finding, finding.evidence.back().stack);
  }
  return line.empty() ? text : fmt::format("{}: {}", text, line);
}

std::string describe(const Finding& finding, const Wait& wait) {
  std::string text =
      fmt::format("{} {} in {}", finding.actors[wait.actor].name, wait.polling ? "polls" : "waits", wait.call);
  if (!wait.object.empty()) text += " for " + wait.object;
  return text + place_of(finding, wait.stack);
}

std::string summarize_hang(const Finding& finding) {
  // A library's background threads come last.
  const auto select = [&](auto test) {
    std::vector<std::string> parts;
    for (const bool has_place : {true, false}) {
      for (const Wait& wait : finding.waits) {
        if (test(wait) && place_of(finding, wait.stack).empty() != has_place) parts.push_back(describe(finding, wait));
      }
    }
    return parts;
  };
  const char* lead = "a cycle of waits";
  std::vector<std::string> parts = select([](const Wait& wait) { return wait.in_cycle; });
  if (parts.empty() && finding.kind == FindingKind::kLivelock) {
    lead = "nothing can end the polling";
    parts = select([](const Wait& wait) { return wait.polling; });
  }
  if (parts.empty()) {
    lead = "nothing can run";
    parts = select([](const Wait& wait) { return wait.blockers.empty() && wait.object != "GIL"; });
  }
  if (parts.empty()) parts = select([](const Wait&) { return true; });
  if (parts.size() > kWaitsNamed) {
    parts[kWaitsNamed] = fmt::format("and {} more", parts.size() - kWaitsNamed);
    parts.resize(kWaitsNamed + 1);
  }
  return fmt::format("{}: {}", lead, fmt::join(parts, "; "));
}

}  // namespace

bool says_no_test_ran(std::string_view output) {
  // GoogleTest, unittest, CTest, Catch2, doctest and pytest.
  static const std::regex sign(
      R"(\[=+\] (\x1b\[m)?0 tests from 0 test|^Ran 0 tests in |^No tests were found!!!|^No tests ran$|)"
      R"(^\[doctest\] test cases: +0 \||^=* ?(no tests ran|\d+ deselected)(, \d+ warnings?)? in [\d.]+s)");
  while (!output.empty()) {
    const std::string_view line = output.substr(0, output.find('\n'));
    output.remove_prefix(std::min(line.size() + 1, output.size()));
    const bool may_say_so =
        line.size() < kLongestQuote && (line.find("test") != line.npos || line.find("deselected") != line.npos);
    if (may_say_so && std::regex_search(line.begin(), line.end(), sign)) return true;
  }
  return false;
}

std::string place_of(const Finding& finding, trace::StackId stack) {
  if (stack == trace::kNone) return "";
  for (const trace::Frame& frame : finding.stacks[stack]) {
    if (frame.library || frame.file.empty()) continue;
    return fmt::format(" at {}:{}", frame.file.substr(frame.file.rfind('/') + 1), frame.line);
  }
  return "";
}

std::string summarize(const Finding& finding, const world::World& world, const std::string& given) {
  if (!given.empty()) return given;
  if (finding.kind == FindingKind::kFailure) return summarize_failure(finding, world);
  for (const trace::Stall& stall : finding.stalls) {
    if (finding.kind != FindingKind::kSyncStall || stall.ended) continue;
    return fmt::format("{} waits for ever in {}{}, behind a collective that it did not ask for: {}",
                       finding.actors[stall.actor].name, stall.call, place_of(finding, stall.stack), stall.collective);
  }
  return summarize_hang(finding);
}

}  // namespace rankle::explorer
