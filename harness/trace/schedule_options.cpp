// The small languages of the options: durations and faults.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "trace/schedule.h"

namespace rankle::trace {
namespace {

struct Unit {
  std::string_view name;
  Nanos size;
};
constexpr Unit kUnits[] = {{"d", 86400 * kSecond},
                           {"h", 3600 * kSecond},
                           {"m", 60 * kSecond},
                           {"s", kSecond},
                           {"ms", kMillisecond},
                           {"us", kMicrosecond},
                           {"ns", 1}};

struct FaultSyntax {
  std::string_view name;
  FaultKind kind;
  std::string_view keys;
};
constexpr FaultSyntax kFaults[] = {
    {"kill", FaultKind::kKill, "rank in nth kind"},
    {"stuck-collective", FaultKind::kStuckCollective, "nth kind rank"},
    {"slow-rank", FaultKind::kSlowRank, "rank delay nth kind"},
    {"nccl-error", FaultKind::kNcclError, "rank nth kind"},
    {"failed-allocation", FaultKind::kFailedAllocation, "rank nth"},
};
constexpr std::string_view kCollectives =
    "allreduce broadcast reduce allgather reducescatter alltoall gather scatter send recv";

// Removes and returns the text up to `separator`.
std::string_view take(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + 1));
  return head;
}

bool is_one_of(std::string_view word, std::string_view words) {
  while (!words.empty()) {
    if (take(words, ' ') == word) return true;
  }
  return false;
}

int32_t parse_count(std::string_view key, std::string_view text, int32_t least) {
  int32_t number = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), number);
  if (parsed.ec != std::errc() || parsed.ptr != text.end() || number < least) {
    throw UsageError(fmt::format("{} must be a whole number from {}, not '{}'", key, least, text));
  }
  return number;
}

void set_field(Fault& fault, std::string_view key, std::string_view value) {
  if (key == "rank") {
    fault.rank = parse_count(key, value, 0);
  } else if (key == "nth") {
    fault.nth = parse_count(key, value, 1);
  } else if (key == "delay") {
    fault.delay = parse_duration(value);
  } else if (key == "in") {
    if (value != "collective") throw UsageError("the only place is in=collective");
    fault.in_collective = true;
  } else {
    std::string name;  // "all-to-all", "all_to_all" and "ncclAllToAll" are one name.
    for (const unsigned char c : value.substr(value.starts_with("nccl") ? 4 : 0)) {
      if (c != '-' && c != '_') name += static_cast<char>(std::tolower(c));
    }
    if (!is_one_of(name, kCollectives)) throw UsageError(fmt::format("kind must be one of: {}", kCollectives));
    name.copy(fault.collective, sizeof fault.collective - 1);
  }
}

Fault parse_fault_fields(std::string_view spec) {
  const std::string_view name = take(spec, ':');
  const auto* syntax = std::find_if(std::begin(kFaults), std::end(kFaults), [&](auto& f) { return f.name == name; });
  if (syntax == std::end(kFaults)) {
    throw UsageError("the faults are kill, stuck-collective, slow-rank, nccl-error and failed-allocation");
  }
  Fault fault{.kind = syntax->kind};
  if (fault.kind == FaultKind::kSlowRank) fault.delay = 10 * kSecond;
  while (!spec.empty()) {
    std::string_view value = take(spec, spec.find(':') < spec.find(',') ? ':' : ',');
    const std::string_view key = take(value, '=');
    if (!is_one_of(key, syntax->keys)) throw UsageError(fmt::format("{} takes: {}", name, syntax->keys));
    set_field(fault, key, value);
  }
  if (fault.kind == FaultKind::kKill && (fault.nth != 0 || fault.collective[0] != '\0')) fault.in_collective = true;
  return fault;
}

void require_range(const char* option, uint64_t value, uint64_t least, uint64_t most) {
  if (value < least || value > most) throw UsageError(fmt::format("{} must be from {} to {}", option, least, most));
}

void require_names(const char* option, const std::vector<std::string>& names) {
  size_t size = 0;
  for (const std::string& name : names) size += name.size() + 1;
  if (size > 2000) throw UsageError(fmt::format("the names given to {} exceed 2,000 characters", option));
}

void require_paths(const char* option, const std::vector<std::string>& paths, size_t most_bytes) {
  size_t size = 0;
  for (const std::string& path : paths) {
    if (path.empty() || path.find('\n') != path.npos)
      throw UsageError(fmt::format("{} needs a path of one line", option));
    size += path.size() + 1;
  }
  if (size > most_bytes)
    throw UsageError(fmt::format("the paths given to {} exceed {} characters", option, most_bytes));
}

}  // namespace

Nanos parse_duration(std::string_view text) {
  double number = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  const std::string_view suffix(parsed.ptr, text.end());
  for (const Unit& unit : kUnits) {
    const double nanos = number * static_cast<double>(unit.size);
    const bool fits = suffix == unit.name || (suffix.empty() && unit.size == kSecond);
    if (parsed.ec == std::errc() && fits && nanos >= 0 && nanos < 1e18) return std::llround(nanos);
  }
  throw UsageError(fmt::format("'{}' is not a time; write it like 250ms, 90s, 5m or 1h", text));
}

std::string format_duration(Nanos duration) {
  for (const Unit& unit : kUnits) {
    if (duration < unit.size) continue;
    return fmt::format("{:.4g}{}", static_cast<double>(duration) / static_cast<double>(unit.size), unit.name);
  }
  return "0s";
}

Fault parse_fault(std::string_view spec) {
  try {
    return parse_fault_fields(spec);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("--fault {}: {}", spec, error.what()));
  }
}

FindingKind parse_finding_kind(std::string_view name) {
  const auto* found = std::find(std::begin(kFindingNames), std::end(kFindingNames), name);
  if (found == std::end(kFindingNames)) throw UsageError(fmt::format("'{}' is not a kind of finding", name));
  return static_cast<FindingKind>(found - std::begin(kFindingNames));
}

void validate(const RunOptions& options) {
  if (options.edition < kFirstEdition || options.edition > kCurrentEdition) {
    throw UsageError(fmt::format("it follows edition {} of the rules, and this rankle knows {} to {}", options.edition,
                                 kFirstEdition, kCurrentEdition));
  }
  require_range("--ranks", options.ranks, 1, 1024);
  require_range("--gpus", options.gpus, 0, 4096);
  require_range("--cpus", options.cpus, 1, 1024);
  require_range("--kernel-jitter", options.kernel_jitter, 0, 1000);
  require_range("--max-steps", options.max_steps, 1, 4'000'000'000);
  require_range("--stall-limit, in nanoseconds,", options.stall_limit, 0, 1'000'000'000 * kSecond);
  require_range("--max-delay, in nanoseconds,", options.max_delay, 0, 1'000'000 * kSecond);
  require_range("the number of passed races", options.passed_races.size(), 0, kMostPassedRaces);
  require_range("the number of faults", options.faults.size(), 0, 16);
  require_range("the number of racy sites", options.racy_sites.size(), 0, 4096);
  require_names("--python-package", options.python_packages);
  require_names("--tool", options.tools);
  require_paths("--real-path", options.real_paths, 8000);
  require_paths("--empty-folder", options.empty_folders, 8000);
  require_paths("absent_paths", options.absent_paths, kMostAbsentBytes);
  for (const std::string& spec : options.faults) {
    const Fault fault = parse_fault(spec);
    const bool of_process = fault.kind == FaultKind::kKill && !fault.in_collective;
    if (!of_process && options.gpus == 0) throw UsageError(fmt::format("--fault {} needs --gpus", spec));
    const uint32_t ranks = of_process ? options.ranks : std::max(options.ranks, options.gpus);
    if (fault.rank >= static_cast<int32_t>(ranks)) {
      throw UsageError(fmt::format("--fault {}: the ranks are 0 to {}", spec, ranks - 1));
    }
  }
}

}  // namespace rankle::trace
