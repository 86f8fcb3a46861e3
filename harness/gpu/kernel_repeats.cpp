#include "gpu/kernel_repeats.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "gpu/lasting.h"

namespace rankle::gpu {
namespace {

constexpr uint64_t kFewestInstructions = 1'000'000;  // A few milliseconds.
constexpr uint64_t kMostKeptBytes = uint64_t{512} << 20;

struct KeptLaunch {
  uint64_t bytes() const {
    return (result.reads.size() + result.writes.size()) * sizeof(Range) + inputs.size() + outputs.size();
  }

  ptx::Result result;
  bool has_bytes = false;
  std::string inputs, outputs;
};

struct KeptLaunches {
  std::unordered_map<std::string, KeptLaunch> by_key;
  uint64_t bytes = 0;
};

template <class T>
void append_bytes(std::string& to, const T& value) {
  to.append(reinterpret_cast<const char*>(&value), sizeof value);
}

uint64_t total_bytes(std::span<const Range> ranges) {
  uint64_t bytes = 0;
  for (const Range& range : ranges) bytes += range.end - range.begin;
  return bytes;
}

std::string gather(std::span<const Range> ranges) {
  std::string bytes;
  bytes.reserve(total_bytes(ranges));
  for (const Range& range : ranges) bytes.append(reinterpret_cast<const char*>(range.begin), range.end - range.begin);
  return bytes;
}

bool holds_bytes(std::span<const Range> ranges, const char* bytes) {
  return std::ranges::all_of(ranges, [&](const Range& range) {
    const uint64_t size = range.end - range.begin;
    return std::memcmp(bytes_at(range.begin), std::exchange(bytes, bytes + size), size) == 0;
  });
}

void scatter(std::span<const Range> ranges, const char* bytes) {
  for (const Range& range : ranges) {
    const uint64_t size = range.end - range.begin;
    std::memcpy(bytes_at(range.begin), std::exchange(bytes, bytes + size), size);
  }
}

// At an atomic access a kernel may have to pause, and the rest depend on more than memory.
bool is_worth_keeping(const ptx::Result& result) {
  return result.status == ptx::Status::kOk && result.thread_instructions >= kFewestInstructions &&
         result.atomics.empty() && result.atomic_reads.empty() && result.children.empty() && !result.read_clock &&
         !result.used_heap && result.output.empty() &&
         total_bytes(result.reads) + total_bytes(result.writes) <= kMostKeptBytes / 2;
}

}  // namespace

RepeatedLaunch::RepeatedLaunch(const ptx::Kernel& kernel, const ptx::Launch& launch) : launch_(launch) {
  append_bytes(key_, reinterpret_cast<uintptr_t>(&kernel));
  append_bytes(key_, launch.grid);
  append_bytes(key_, launch.block);
  append_bytes(key_, launch.dynamic_shared_bytes);
  append_bytes(key_, launch.globals);
  key_.append(reinterpret_cast<const char*>(launch.parameters.data()), launch.parameters.size());
}

bool RepeatedLaunch::is_usable(std::span<const Range> ranges) const {
  Range usable;
  return std::ranges::all_of(ranges, [&](const Range& range) {
    if (range.begin >= usable.end) usable = launch_.find_allocation(range.begin).value_or(Range{});
    return range.end <= usable.end;
  });
}

std::optional<ptx::Result> RepeatedLaunch::replay() {
  const auto& launches = lasting<KeptLaunches>().by_key;
  const auto entry = launches.find(key_);
  if (entry == launches.end()) return std::nullopt;
  const KeptLaunch& kept = entry->second;
  if (!is_usable(kept.result.reads) || !is_usable(kept.result.writes)) return std::nullopt;
  if (!kept.has_bytes || !holds_bytes(kept.result.reads, kept.inputs.data())) {
    inputs_ = gather(kept.result.reads);
    return std::nullopt;
  }
  scatter(kept.result.writes, kept.outputs.data());
  return kept.result;
}

void RepeatedLaunch::learn(const ptx::Result& result) {
  if (!std::exchange(is_first_run_, false) || !is_worth_keeping(result)) return;
  KeptLaunches& launches = lasting<KeptLaunches>();
  KeptLaunch kept{result};
  if (const auto last = launches.by_key.extract(key_); !last.empty()) {
    launches.bytes -= last.mapped().bytes();
    if (inputs_ && last.mapped().result.reads == result.reads)
      kept = {result, true, std::move(*inputs_), gather(result.writes)};
  }
  if (launches.bytes + kept.bytes() > kMostKeptBytes) launches = {};
  launches.bytes += kept.bytes();
  launches.by_key[key_] = std::move(kept);
}

}  // namespace rankle::gpu
