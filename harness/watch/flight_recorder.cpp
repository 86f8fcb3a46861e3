// Reads one rank's dump of PyTorch's Flight Recorder (torch/csrc/distributed/c10d/FlightRecorder.hpp).
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <span>
#include <utility>

#include "reports/words.h"
#include "trace/schedule.h"
#include "watch/document.h"
#include "watch/job.h"

namespace rankle::watch {
namespace {

constexpr size_t kLongestText = 500;
constexpr size_t kMostFrames = 48;
constexpr size_t kMostTensors = 8;
constexpr size_t kMostCompared = 1024;
constexpr size_t kMostDimensions = 16;
constexpr size_t kMostGroups = 4096;
constexpr size_t kLongestRankList = 1 << 20;

std::string_view text_of(const Value& value) { return std::string_view(value.text).substr(0, kLongestText); }

std::span<const Value* const> first_of(const Value& list, size_t most) {
  return std::span(list.items).first(std::min(most, list.items.size()));
}

uint64_t elements_in(const Value& shape) {
  uint64_t count = 1;
  for (const Value* size : first_of(shape, kMostDimensions)) count *= static_cast<uint64_t>(size->number);
  return count;
}

// "nccl:send 0->1" or "nccl:recv 1<-0". The numbers are ranks within the group.
struct Transfer {
  explicit Transfer(std::string_view name) {
    name.remove_prefix(name.find(':') + 1);
    role = name.starts_with("send") ? Role::kSend : name.starts_with("recv") ? Role::kReceive : Role::kCollective;
    const size_t last = name.find_last_of(">-");
    if (last != name.npos) std::from_chars(name.begin() + last + 1, name.end(), peer);
  }
  explicit operator bool() const { return role != Role::kCollective; }

  Role role;
  int32_t peer = -1;
};

const Form& form_of(const Value& entry, Job& job) {
  const std::string call(text_of(entry["profiling_name"]));
  const std::string_view name = std::string_view(call).substr(call.find(':') + 1);
  const bool is_all_to_all = name.starts_with("all_to_all") || name.starts_with("alltoall");
  // A receive may have no inputs. An all-gather into a list may take a different size from each rank.
  const bool by_outputs =
      entry["input_sizes"].items.empty() || (name == "all_gather" && entry["output_sizes"].items.size() > 1);
  const std::string side = by_outputs ? "output" : "input";
  std::vector<std::string> tensors;
  uint64_t sizes = 0;
  uint64_t surplus = 0;
  const auto shapes = first_of(entry[side + "_sizes"], kMostCompared);
  for (size_t index = 0; index < shapes.size(); ++index) {
    const uint64_t count = elements_in(*shapes[index]);
    const std::string_view type = text_of(entry[side + "_dtypes"].at(index));
    sizes = trace::mix(trace::mix(sizes, count), trace::hash_text(type));
    surplus += count;
    if (index < kMostTensors)
      tensors.push_back(fmt::format(fmt::runtime(type.empty() ? "{}" : "{} x {}"), count, type));
  }
  if (shapes.size() > kMostTensors) tensors.push_back(fmt::format("{} more", shapes.size() - kMostTensors));
  for (const Value* shape : first_of(entry["output_sizes"], kMostCompared)) surplus -= elements_in(*shape);
  // Versions disagree on which tensors they record for the root of a scatter or gather.
  const bool may_differ =
      is_all_to_all || name.starts_with("sparse") || name == "barrier" || name == "scatter" || name == "gather";
  const Form form{call, fmt::format("{}({})", call, reports::join(tensors, ", ")),
                  trace::mix(Transfer(call) ? 0 : trace::hash_text(call), may_differ ? 0 : sizes),
                  is_all_to_all ? static_cast<int64_t>(surplus) : 0};
  return job.forms.try_emplace(trace::mix(trace::mix(trace::hash_text(form.text), sizes), surplus), form).first->second;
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

// "[0, 2, 4]", or before PyTorch 2.4 a list.
std::vector<int32_t> ranks_in(const Value& config) {
  std::vector<int32_t> ranks;
  for (const Value* rank : first_of(config.kind == Value::Kind::kList ? config : config["ranks"], kLongestRankList))
    ranks.push_back(std::clamp<int64_t>(rank->number, 0, kLongestRankList));
  bool in_number = false;
  for (const char c : std::string_view(config["ranks"].text).substr(0, kLongestRankList)) {
    const bool digit = c >= '0' && c <= '9';
    if (digit && !in_number) ranks.push_back(0);
    if (digit && ranks.back() < static_cast<int32_t>(kLongestRankList)) ranks.back() = ranks.back() * 10 + (c - '0');
    in_number = digit;
  }
  return ranks;
}

class Reader {
 public:
  Reader(const Value& configs, int32_t rank, Job& job)
      : job_(job), process_{.rank = rank, .world_size = rank + 1, .threads = {{0, "main"}}} {
    add_group("0", "default_pg", {});  // Every rank is in it, even one that has not used it.
    for (size_t i = 0; i < std::min(configs.items.size(), 2 * kMostGroups); i += 2) {
      std::vector<int32_t> ranks = ranks_in(configs.at(i + 1));
      for (const int32_t other : ranks) process_.world_size = std::max(process_.world_size, other + 1);
      // Gloo lists its newest group under no name, which says nothing about who is in which.
      if (!configs.at(i).text.empty() && std::ranges::count(ranks, rank) > 0)
        add_group(text_of(configs.at(i)), text_of(configs.at(i + 1)["desc"]), std::move(ranks));
    }
  }

  void read(const Value& entry) {
    if (entry["record_id"].number != entries_++) process_.whole = false;
    const uint64_t group = group_of(entry);
    const std::string_view name = text_of(entry["profiling_name"]);
    // Gloo has no events: it retires what has ended.
    const bool finished = entry["state"].text == "completed" || (name.starts_with("gloo") && entry["retired"].number);
    // Before PyTorch 2.4 the field is seq_id.
    const auto id = static_cast<uint64_t>(std::max({entry["collective_seq_id"].number, entry["seq_id"].number, 0L}));
    const bool is_new = id > std::exchange(last_ids_[group], id);
    const Transfer transfer(name);
    if (transfer || (name.ends_with(":coalesced") && !batch_.empty())) {
      member(group).counts_transfers |= is_new && entries_ > 1;
      return transfer ? add_transfer(entry, group, transfer, finished) : end_batch(finished);
    }
    batch_.clear();
    std::vector<Operation>& operations = member(group).operations;
    if (id == 0 || entry["is_p2p"].number != 0) return;
    // The members of a coalesced call share a number, and only the entry that closes it has a state.
    if (operations.empty() || operations.back().sequence < id) operations.push_back(operation(entry, id));
    operations.back().finished = finished;
  }

  Process finish() {
    process_.stack_at = [stacks = std::move(stacks_)](Place place, const Resolver& /*resolve*/) {
      const auto found = stacks.find(place.stack);
      return found == stacks.end() ? trace::Stack() : found->second;
    };
    return std::move(process_);
  }

 private:
  // Groups that were split from one parent in one call have the same name.
  uint64_t add_group(std::string_view name, std::string_view purpose, std::vector<int32_t> ranks) {
    const auto [known, added] = groups_.try_emplace(std::string(name), trace::hash_text(name) | 1);
    if (!added) return known->second;
    for (const int32_t rank : ranks) known->second = trace::mix(known->second, rank) | 1;
    const bool says_more = !purpose.empty() && purpose != "undefined";
    job_.groups.try_emplace(
        known->second, Group{fmt::format("process group {}{}", name, says_more ? fmt::format(" ({})", purpose) : ""),
                             std::move(ranks)});
    member(known->second);
    return known->second;
  }

  // Without a name there is only a count of the groups that this rank has joined.
  uint64_t group_of(const Value& entry) {
    const Value& group = entry["process_group"];
    if (!group.items.empty()) return add_group(text_of(group.at(0)), text_of(group.at(1)), {});
    if (!group.text.empty()) return add_group(text_of(group), "", {});
    if (joined_.empty()) {
      for (const auto& [name, id] : groups_) joined_.emplace_back(std::pair(name.size(), name), id);
      std::ranges::sort(joined_);
    }
    const auto number = static_cast<uint64_t>(entry["pg_id"].number);
    return number < joined_.size() ? joined_[number].second : add_group(std::to_string(number), "", {});
  }

  Member& member(uint64_t communicator) {
    const auto [index, added] = members_.try_emplace(communicator, process_.members.size());
    if (added) process_.members.push_back({communicator});
    return process_.members[index->second];
  }

  Operation operation(const Value& entry, uint64_t id) {
    const Time time = std::clamp<Time>(entry["time_created_ns"].number, 0, trace::kForever / 2);
    process_.last_seen = std::max(process_.last_seen, time);
    return {&form_of(entry, job_), ++ticket_, 0, time, id, id, Place{0, add_stack(entry["frames"], stacks_)}};
  }

  // As in PyTorch, two ranks' transfers have a communicator of their own, so they wait for no others.
  void add_transfer(const Value& entry, uint64_t group, Transfer transfer, bool finished) {
    const Group& parent = job_.groups[group];
    const auto most = static_cast<int32_t>(parent.ranks.empty() ? kLongestRankList : parent.ranks.size());
    if (transfer.peer < 0 || transfer.peer >= most) {
      process_.overflowed |= !finished;
      return;
    }
    const int32_t peer = parent.ranks.empty() ? transfer.peer : parent.ranks[transfer.peer];
    if (peer == process_.rank) return;
    const auto [low, high] = std::minmax(peer, process_.rank);
    const uint64_t pair = trace::mix(trace::mix(group, low), high) | 1;
    job_.groups.try_emplace(pair,
                            Group{fmt::format("ranks {} and {} in {}", low, high, parent.name), {low, high}, true});
    const std::pair id(group, std::max(entry["p2p_seq_id"].number, entry["seq_id"].number));
    // From PyTorch 2.16 on, a batch's members have numbers of their own, and only the stack shows that they are one.
    const auto is_batching = [](const Value* frame) { return (*frame)["name"].text == "batch_isend_irecv"; };
    const bool continues = !finished && !batch_.empty() &&
                           !member(batch_[0].first).operations[batch_[0].second].finished &&
                           std::ranges::any_of(first_of(entry["frames"], kMostFrames), is_batching);
    if (std::exchange(batch_id_, id) != id && !continues) batch_.clear();
    std::vector<Operation>& operations = member(pair).operations;
    batch_.emplace_back(pair, operations.size());
    Operation& added = operations.emplace_back(operation(entry, 0));
    // Until the dumps are aligned, these two hold the first ticket of its batch.
    added.number = added.after = batch_ticket_ = batch_.size() == 1 ? added.ticket : batch_ticket_;
    added.peer = peer == high;
    added.role = transfer.role;
    added.finished = finished;
  }

  void end_batch(bool finished) {
    for (const auto& [pair, index] : batch_) member(pair).operations[index].finished = finished;
    batch_.clear();
  }

  Job& job_;
  Process process_;
  std::map<std::string, uint64_t> groups_;
  std::vector<std::pair<std::pair<size_t, std::string>, uint64_t>> joined_;
  std::map<uint64_t, size_t> members_;
  std::map<uint64_t, uint64_t> last_ids_;
  std::map<uint64_t, trace::Stack> stacks_;
  std::vector<std::pair<uint64_t, size_t>> batch_;  // The transfers of one batch_isend_irecv.
  std::pair<uint64_t, int64_t> batch_id_;
  Ticket batch_ticket_ = 0;
  Ticket ticket_ = 0;
  int64_t entries_ = 0;
};

}  // namespace

void read_flight_record(std::string_view content, int32_t rank, Job& job) {
  const Document document(content);
  const Value& dump = document.root();
  if (dump["version"].kind != Value::Kind::kText && dump["entries"].kind != Value::Kind::kList) {
    throw trace::UsageError("is not a Flight Recorder dump");
  }
  Reader reader(dump["pg_config"], rank, job);
  for (const Value* entry : dump["entries"].items) reader.read(*entry);
  job.processes.push_back(reader.finish());
}

}  // namespace rankle::watch
