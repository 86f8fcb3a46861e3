// Which NCCL operations each stream and event comes after. docs/gpu.md has the rules.
#pragma once

#include "trace/op.h"
#include "watch/recorder/recorder.h"

namespace rankle::watch {

constexpr int kMaxDevices = 64;

// By communicator, the last operation that some work comes after.
struct Clock {
  struct Entry {
    Ticket named;  // Through stream order and events.
    Ticket any;    // Through the legacy stream's barrier too.
  };
  Entry entries[kMaxCommunicators];

  void follow(Clock& other, bool by_name, uint32_t communicators) {
    for (uint32_t i = 0; i < communicators; ++i) {
      if (by_name) raise_to(entries[i].named, load(other.entries[i].named));
      raise_to(entries[i].any, load(other.entries[i].any));
    }
  }

  void clear(uint32_t communicators) {
    for (uint32_t i = 0; i < communicators; ++i) entries[i] = {};
  }
};

struct Stream {
  uint32_t number;
  int32_t device;
  bool blocking;  // It and the legacy stream wait for each other.
  Clock clock;
};

// What the watcher knows about the library's handles. When a set is full, one of its handles is forgotten.
template <class Value, uint32_t kSize>
class HandleTable {
 public:
  Value* find(const void* handle) {
    const uint32_t first = set_of(handle);
    for (uint32_t i = first; handle && i < first + kWays; ++i) {
      if (load(handles_[i]) == handle) return &values_[i];
    }
    return nullptr;
  }

  // A new value holds what the last owner of its place left.
  Value& find_or_add(const void* handle) {
    if (Value* value = find(handle)) return *value;
    const uint32_t first = set_of(handle);
    for (uint32_t i = first; i < first + kWays; ++i) {
      if (!load(handles_[i]) && replace(handles_[i], nullptr, handle)) return values_[i];
    }
    const uint32_t victim = first + std::atomic_ref(evictions_).fetch_add(1) % kWays;
    store(handles_[victim], handle);
    return values_[victim];
  }

  void erase(const void* handle) {
    if (const Value* value = find(handle)) store(handles_[value - values_], nullptr);
  }

 private:
  static constexpr uint32_t kWays = 16;

  static uint32_t set_of(const void* handle) {
    return trace::mix(0, reinterpret_cast<uint64_t>(handle)) % (kSize / kWays) * kWays;
  }

  const void* handles_[kSize];
  Value values_[kSize];
  uint32_t evictions_;
};

}  // namespace rankle::watch
