#include "explorer/suppressions.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "trace/files.h"
#include "trace/schedule.h"

namespace rankle::explorer {
namespace {

using trace::UsageError;

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r") + 1);
}

bool occurs(std::string_view pattern, std::string_view text) {
  for (;;) {
    const std::string_view part = pattern.substr(0, pattern.find('*'));
    const size_t at = text.find(part);
    if (at == text.npos || part.size() == pattern.size()) return at != text.npos;
    text.remove_prefix(at + part.size());
    pattern.remove_prefix(part.size() + 1);
  }
}

// A bystander's stack must not excuse somebody else's bug.
std::vector<trace::StackId> places_of(const trace::Finding& finding) {
  std::vector<trace::StackId> places;
  places.reserve(finding.evidence.size());
  for (const trace::Evidence& evidence : finding.evidence) places.push_back(evidence.stack);
  for (const trace::Stall& stall : finding.stalls) {
    if (finding.kind == trace::FindingKind::kSyncStall) places.push_back(stall.stack);
  }
  for (const trace::RankOperation& operation : finding.rank_operations) {
    if (operation.differs) places.push_back(operation.stack);
  }
  const bool has_cycle =
      std::any_of(finding.waits.begin(), finding.waits.end(), [](auto& wait) { return wait.in_cycle; });
  for (const trace::Wait& wait : finding.waits) {
    if (finding.kind == trace::FindingKind::kDeadlock && (wait.in_cycle || !has_cycle)) places.push_back(wait.stack);
    if (finding.kind == trace::FindingKind::kLivelock && wait.polling) places.push_back(wait.stack);
  }
  std::erase(places, trace::kNone);
  return places;
}

}  // namespace

Suppression::Suppression(std::string_view text) : text_(trimmed(text)) {
  const size_t colon = text_.find(':');
  if (colon != text_.npos) pattern_ = trimmed(std::string_view(text_).substr(colon + 1));
  if (pattern_.empty())
    throw UsageError(fmt::format("'{}' is no suppression; write KIND:PATTERN, like data-race:libfoo.so", text_));
  std::string kind(trimmed(std::string_view(text_).substr(0, colon)));
  std::transform(kind.begin(), kind.end(), kind.begin(), [](unsigned char c) { return std::tolower(c); });
  if (kind == "*") return;
  if (std::find(std::begin(trace::kFindingNames), std::end(trace::kFindingNames), kind) ==
      std::end(trace::kFindingNames)) {
    throw UsageError(
        fmt::format("cannot suppress '{}'; the kinds are *, {}", kind, fmt::join(trace::kFindingNames, ", ")));
  }
  kind_ = trace::parse_finding_kind(kind);
}

bool Suppression::matches(const trace::Finding& finding) const {
  if (kind_ && kind_ != finding.kind) return false;
  for (const trace::StackId place : places_of(finding)) {
    for (const trace::Frame& frame : finding.stacks[place]) {
      const std::string line = fmt::format("{}:{}", frame.file, frame.line);
      if (occurs(pattern_, frame.function) || occurs(pattern_, line) || occurs(pattern_, frame.module)) return true;
    }
  }
  return occurs(pattern_, finding.summary);
}

std::vector<Suppression> load_suppressions(const std::string& path) {
  std::string content = trace::read_file(path);
  if (content.starts_with("\xff\xfe") || content.starts_with("\xfe\xff"))
    throw UsageError(path + " is UTF-16; save it as UTF-8");
  if (content.starts_with("\xef\xbb\xbf")) content.erase(0, 3);
  std::vector<Suppression> suppressions;
  std::istringstream lines(content);
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    try {
      if (!trimmed(line).empty() && !trimmed(line).starts_with('#')) suppressions.emplace_back(line);
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("{}:{}: {}", path, number, error.what()));
    }
  }
  return suppressions;
}

}  // namespace rankle::explorer
