// Reads a ring file. It may be damaged or half written, so every index and time in it is checked.
#include "watch/ring_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <memory>

#include "reports/words.h"
#include "trace/schedule.h"

namespace rankle::watch {
namespace {

constexpr int32_t kMostRanks = 1 << 20;
constexpr Time kPollingEnded = 3 * trace::kSecond;

// By ncclDataType_t and ncclRedOp_t.
constexpr std::string_view kTypes[] = {"int8",    "uint8",   "int32",   "uint32",   "int64",      "uint64",
                                       "float16", "float32", "float64", "bfloat16", "float8e4m3", "float8e5m2"};
constexpr std::string_view kReductions[] = {"sum", "prod", "max", "min", "avg"};

// Differences of these cannot overflow.
Time checked(Time time) { return std::clamp<Time>(time, 0, trace::kForever / 2); }

template <size_t kSize>
std::string text_in(const char (&bytes)[kSize]) {
  return {bytes, strnlen(bytes, kSize)};
}

const Form& form_of(const OperationRecord& record, Job& job) {
  const bool transfer = is_transfer(record.call);
  const uint64_t data = trace::mix(trace::mix(record.type, 1), record.count);
  const auto hash = [&](CallId call) {
    return trace::mix(trace::mix(trace::mix(data, call), record.reduction), static_cast<uint32_t>(record.peer));
  };
  Form& form = job.forms[hash(record.call)];
  if (!form.text.empty()) return form;
  form.call = call_name(record.call);
  // ncclBcast is ncclBroadcast with one buffer.
  form.signature = transfer ? data : hash(record.call == call_id("ncclBcast") ? call_id("ncclBroadcast") : record.call);
  form.text =
      fmt::format("{}({} x {}", form.call, record.count, record.type < std::size(kTypes) ? kTypes[record.type] : "?");
  if (record.reduction != kNoReduction) {
    form.text +=
        fmt::format(", {}", record.reduction < std::size(kReductions) ? kReductions[record.reduction] : "custom");
  }
  if (record.peer >= 0) form.text += fmt::format(", {} {}", transfer ? "peer" : "root", record.peer);
  form.text = is_init(record.call) ? form.call + "()" : form.text + ")";
  return form;
}

Role role_of(CallId call) {
  if (is_transfer(call)) return call == call_id("ncclSend") ? Role::kSend : Role::kReceive;
  return is_init(call) ? Role::kInit : Role::kCollective;
}

void read_members(const Ring& ring, Process& process, Job& job) {
  for (uint32_t i = 0; i < std::min(ring.header.communicators, kMaxCommunicators); ++i) {
    const CommunicatorRecord& record = ring.communicators[i];
    Member& member = process.members.emplace_back();
    if (record.size < 0 || record.size > kMostRanks || record.rank >= record.size) continue;
    member = {record.id, "", record.rank, record.size, record.device, record.thread, record.done, record.collectives};
    if (record.counters == 0 || uint64_t{record.counters} - 1 + 2 * record.size > std::size(ring.counters)) continue;
    const uint32_t* counters = ring.counters + record.counters - 1;
    member.sends.assign(counters, counters + record.size);
    member.receives.assign(counters + record.size, counters + 2 * record.size);
  }
  ring.operations.for_each([&](Ticket ticket, const OperationRecord& record) {
    if (record.communicator >= process.members.size() || ticket < ring.communicators[record.communicator].first) return;
    process.members[record.communicator].operations.push_back(
        {&form_of(record, job), ticket, record.after, checked(record.time), record.sequence, record.number,
         record.place, record.thread, record.peer, record.stream, role_of(record.call)});
  });
}

Wait wait_of(const WaitRecord& record) {
  return {.thread = record.thread,
          .call = std::string(call_name(record.call)),
          .since = checked(record.since),
          .until = std::max(checked(record.since), checked(record.until)),
          .polling = record.polling != 0,
          .place = record.place};
}

void add_wait(Wait wait, const WaitRecord& record, Process& process) {
  for (uint32_t i = 0; i < std::min<uint32_t>(record.behind_count, kMaxBehind); ++i) {
    if (record.behind[i].communicator < process.members.size()) wait.behind.push_back(record.behind[i]);
  }
  process.waits.push_back(std::move(wait));
}

// Lines such as `  File "train.py", line 7 in step`, the innermost first.
trace::Stack parse_python_stack(std::string_view text) {
  constexpr std::string_view kStart = "  File \"";
  constexpr std::string_view kMiddle = "\", line ";
  trace::Stack stack;
  for (const std::string_view line : reports::split_lines(text.substr(0, text.rfind('\n')))) {
    const size_t middle = line.rfind(kMiddle);
    const size_t name = line.find(" in ", middle);
    if (!line.starts_with(kStart) || name == std::string_view::npos || middle < kStart.size()) continue;
    uint32_t number = 0;
    std::from_chars(line.data() + middle + kMiddle.size(), line.data() + line.size(), number);
    stack.push_back(python_frame(line.substr(name + 4), line.substr(kStart.size(), middle - kStart.size()), number));
  }
  return stack;
}

void read_threads(const Ring& ring, Process& process) {
  for (const ThreadRecord& record : ring.threads) {
    if (record.id == 0) continue;
    const std::string name = record.id == process.pid ? "main" : fmt::format("thread {}", record.id);
    Thread thread{record.id, name, record.ended != 0, record.last};
    thread.last.time = checked(thread.last.time);
    if (record.python_calls == record.calls) thread.python = parse_python_stack(text_in(record.python));
    process.threads.push_back(std::move(thread));
    if (auto wait = current_wait(record, process.last_seen)) add_wait(std::move(*wait), record.wait, process);
  }
  ring.needless_waits.for_each([&](uint64_t /*number*/, const WaitRecord& record) {
    Wait wait = wait_of(record);
    wait.ended = true;
    add_wait(std::move(wait), record, process);
  });
  ring.calls.for_each([&](uint64_t /*number*/, CallRecord record) {
    record.time = checked(record.time);
    process.calls.push_back(record);
  });
}

// Addresses get names only when a report needs them.
class NativeStacks {
 public:
  explicit NativeStacks(const Ring& ring)
      : modules_(ring.modules, ring.modules + std::min(ring.header.modules, kMaxModules)),
        paths_(ring.paths, std::min<size_t>(ring.header.path_bytes, sizeof ring.paths)) {
    ring.stacks.for_each([&](uint64_t number, const StackRecord& record) { stacks_[number] = record; });
  }

  trace::Stack operator()(Place place, const Resolver& resolve) const {
    const auto found = stacks_.find(place.stack);
    const bool whole = found != stacks_.end() && found->second.addresses[0] != 0;
    trace::Stack stack;
    for (const uint64_t address : (whole ? found->second : StackRecord{{place.address}}).addresses) {
      if (address == 0) break;
      const auto module = std::find_if(modules_.rbegin(), modules_.rend(),
                                       [&](auto& other) { return address >= other.start && address < other.end; });
      if (module == modules_.rend() || module->path >= paths_.size()) continue;
      // A return address may belong to the next line; the byte before it is in the call.
      const char* path = paths_.c_str() + module->path;
      for (trace::Frame& frame : resolve(path, address - 1 - module->bias)) {
        frame.library |= belongs_to_python(path);
        stack.push_back(std::move(frame));
      }
    }
    return stack;
  }

 private:
  std::vector<ModuleRecord> modules_;
  std::string paths_;
  std::map<uint64_t, StackRecord> stacks_;
};

}  // namespace

std::optional<Wait> current_wait(const ThreadRecord& thread, Time last_seen) {
  if (thread.id == 0 || thread.wait.call == 0) return std::nullopt;
  Wait wait = wait_of(thread.wait);
  if (wait.polling && checked(last_seen) - wait.until > kPollingEnded) return std::nullopt;
  if (!wait.polling) wait.until = std::max(wait.since, checked(last_seen));
  return wait;
}

void read_ring(std::string_view content, Job& job) {
  RingHeader header{};
  content.copy(reinterpret_cast<char*>(&header), sizeof header);
  if (content.size() >= sizeof header.magic && header.magic != kRingMagic)
    throw trace::UsageError("is not a ring file");
  if (content.size() < sizeof header) throw trace::UsageError("is cut off");
  if (header.size != sizeof(Ring)) throw trace::UsageError("is from another version of rankle");
  if (content.size() < sizeof(Ring)) {
    throw trace::UsageError(header.rank < 0 ? "is cut off" : fmt::format("(rank {}) is cut off", header.rank));
  }
  const auto ring = std::make_unique_for_overwrite<Ring>();
  std::memcpy(ring.get(), content.data(), sizeof(Ring));

  Process process{.host = text_in(header.host),
                  .pid = header.pid,
                  .rank = header.rank < kMostRanks ? header.rank : -1,
                  .world_size = std::clamp(header.world_size, 0, kMostRanks),
                  .session = checked(header.session),
                  .last_seen = checked(header.heartbeat),
                  .stall_limit = header.stall_limit,
                  .exited = header.exited != 0,
                  .overflowed = header.overflowed != 0};
  read_members(*ring, process, job);
  read_threads(*ring, process);
  process.stack_at = NativeStacks(*ring);
  job.processes.push_back(std::move(process));
}

}  // namespace rankle::watch
