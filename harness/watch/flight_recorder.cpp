// Reads one rank's dump of PyTorch's Flight Recorder (torch/csrc/distributed/c10d/FlightRecorder.hpp).
#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "reports/words.h"
#include "trace/schedule.h"
#include "watch/document.h"
#include "watch/job.h"

namespace rankle::watch {
namespace {

constexpr size_t kLongestText = 500;
constexpr size_t kMostFrames = 48;
constexpr size_t kMostTensors = 8;
constexpr size_t kMostDimensions = 16;
constexpr size_t kMostGroups = 4096;
constexpr size_t kLongestRankList = 1 << 20;

std::string_view text_of(const Value& value) { return std::string_view(value.text).substr(0, kLongestText); }

std::span<const Value* const> first_of(const Value& list, size_t most) {
  return std::span(list.items).first(std::min(most, list.items.size()));
}

// For the others, sizes may differ between ranks, or only the root has the tensors.
bool sizes_must_agree(std::string_view call) {
  return call.ends_with(":all_reduce") || call.ends_with(":broadcast") || call.ends_with(":reduce") ||
         call.ends_with(":_all_gather_base") || call.ends_with(":_reduce_scatter_base");
}

const Form& form_of(const Value& entry, Job& job) {
  const std::string call(text_of(entry["profiling_name"]));
  std::vector<std::string> tensors;
  for (const Value* shape : first_of(entry["input_sizes"], kMostTensors)) {
    uint64_t count = 1;
    for (const Value* size : first_of(*shape, kMostDimensions)) count *= static_cast<uint64_t>(size->number);
    const std::string_view type = text_of(entry["input_dtypes"].at(tensors.size()));
    tensors.push_back(type.empty() ? std::to_string(count) : fmt::format("{} x {}", count, type));
  }
  const std::string text = fmt::format("{}({})", call, reports::join(tensors, ", "));
  const Form form{call, text, trace::hash_text(sizes_must_agree(call) ? text : call)};
  return job.forms.try_emplace(trace::hash_text(text), form).first->second;
}

// Returns the stack's key in `stacks`.
uint64_t add_stack(const Value& frames, std::map<uint64_t, trace::Stack>& stacks) {
  uint64_t key = 0;
  for (const Value* frame : first_of(frames, kMostFrames)) {
    key = trace::mix(trace::mix(key, trace::hash_text(text_of((*frame)["filename"]))), (*frame)["line"].number);
  }
  const auto [stack, added] = stacks.try_emplace(key);
  for (const Value* frame : first_of(frames, added ? kMostFrames : 0)) {
    stack->second.push_back(
        python_frame(text_of((*frame)["name"]), text_of((*frame)["filename"]), (*frame)["line"].number));
  }
  return key;
}

// "[0, 2, 4]"
std::vector<int32_t> parse_ranks(std::string_view list) {
  std::vector<int32_t> ranks;
  bool in_number = false;
  for (const char c : list.substr(0, kLongestRankList)) {
    const bool digit = c >= '0' && c <= '9';
    if (digit && !in_number) ranks.push_back(0);
    if (digit && ranks.back() < static_cast<int32_t>(kLongestRankList)) ranks.back() = ranks.back() * 10 + (c - '0');
    in_number = digit;
  }
  return ranks;
}

class Groups {
 public:
  Groups(const Value& configs, Process& process) : process_(process) {
    for (size_t i = 0; i < std::min(configs.items.size(), 2 * kMostGroups); i += 2) {
      const std::vector<int32_t> ranks = parse_ranks(configs.at(i + 1)["ranks"].text);
      for (const int32_t rank : ranks) process.world_size = std::max(process.world_size, rank + 1);
      // Gloo lists its newest group under no name, which says nothing about who is in which.
      const bool named = !configs.at(i).text.empty();
      if (named && std::find(ranks.begin(), ranks.end(), process.rank) != ranks.end()) {
        member(text_of(configs.at(i)), text_of(configs.at(i + 1)["desc"]));
      }
    }
    // Every rank is in the default group, even one that has not used it.
    member("0", "default_pg");
  }

  // Ranks are those of the whole job, and the size is left open: the dumps that name a group are its members.
  Member& member(std::string_view name, std::string_view purpose) {
    const auto [index, added] = indices_.try_emplace(std::string(name), process_.members.size());
    if (added) {
      const bool says_more = !purpose.empty() && purpose != "undefined";
      const std::string title = fmt::format("process group {}{}", name, says_more ? fmt::format(" ({})", purpose) : "");
      process_.members.push_back({trace::hash_text(name) | 1, title, process_.rank});
    }
    return process_.members[index->second];
  }

 private:
  Process& process_;
  std::map<std::string, size_t> indices_;
};

// A dump does not say who waits. An operation that has not completed is what a rank would wait for.
void infer_waits(Process& process) {
  for (const Member& member : process.members) {
    if (member.operations.empty() || member.operations.back().ticket <= member.done) continue;
    const Operation& last = member.operations.back();
    const uint64_t index = &member - process.members.data();
    process.waits.push_back({.since = last.time,
                             .until = last.time,
                             .inferred = true,
                             .behind = {{index, member.done, last.ticket, last.ticket}}});
  }
}

}  // namespace

void read_flight_record(std::string_view content, int32_t rank, Job& job) {
  const Document document(content);
  const Value& dump = document.root();
  if (dump["version"].kind != Value::Kind::kText && dump["entries"].kind != Value::Kind::kList) {
    throw trace::UsageError("is not a Flight Recorder dump");
  }
  Process process{.rank = rank, .world_size = rank + 1, .threads = {{0, "main"}}};
  Groups groups(dump["pg_config"], process);
  std::map<uint64_t, trace::Stack> stacks;
  Ticket ticket = 0;
  for (const Value* item : dump["entries"].items) {
    const Value& entry = *item;
    const Value& group = entry["process_group"];
    // Before PyTorch 2.4 the field is seq_id, and a group may have only a number.
    const int64_t sequence = std::max(entry["collective_seq_id"].number, entry["seq_id"].number);
    if (entry["is_p2p"].number != 0 || sequence <= 0) continue;
    Member& member =
        groups.member(group.items.empty() ? std::to_string(entry["pg_id"].number) : std::string(text_of(group.at(0))),
                      text_of(group.at(1)));
    // The members of a coalesced call share a number.
    if (static_cast<uint64_t>(sequence) > member.collectives) {
      member.collectives = sequence;
      const Time time = std::clamp<Time>(entry["time_created_ns"].number, 0, trace::kForever / 2);
      member.operations.push_back({&form_of(entry, job), ++ticket, 0, time, member.collectives, member.collectives,
                                   Place{0, add_stack(entry["frames"], stacks)}});
      process.last_seen = std::max(process.last_seen, time);
    }
    if (entry["state"].text == "completed") member.done = member.operations.back().ticket;
  }
  infer_waits(process);
  process.stack_at = [stacks = std::move(stacks)](Place place, const Resolver& /*resolve*/) {
    const auto found = stacks.find(place.stack);
    return found == stacks.end() ? trace::Stack() : found->second;
  };
  job.processes.push_back(std::move(process));
}

}  // namespace rankle::watch
