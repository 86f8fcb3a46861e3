// Which stores an atomic load may read, by C++20's [intro.races], [atomics.order] and [atomics.fences].
//
// The stores to one object are ordered as they ran, and so are all seq_cst operations. A load reads no store that has
// yet to run. Every result is one that the standard allows; those that need load buffering, or a store that takes
// effect before an earlier one to its object, are left out.
#pragma once

#include <span>

#include "trace/op.h"

namespace rankle::world {

// As the compilers number them.
enum class MemoryOrder : uint8_t { kRelaxed, kConsume, kAcquire, kRelease, kAcquireRelease, kSequential };

constexpr bool acquires(MemoryOrder order) { return order != MemoryOrder::kRelaxed && order != MemoryOrder::kRelease; }
constexpr bool releases(MemoryOrder order) { return order >= MemoryOrder::kRelease; }

// Zeroed memory is an empty one. Threads are known by their lanes, and two that share a lane are ordered.
class AtomicHistory {
 public:
  __extension__ using Value = unsigned __int128;
  using Lane = uint32_t;
  static constexpr Lane kLanes = 15;

  // For each lane, and for the order of seq_cst operations, the time of the last event that happens before.
  struct Clock {
    void join(const Clock& other);
    uint32_t at[kLanes + 1];
  };

  struct Store {
    Value value;
    Clock seen;      // When each lane first read or wrote it, or 0.
    Clock released;  // What a load of it acquires.
    uint32_t time;
    uint32_t leaves_buffer;  // The earliest time at which x86-64 could have shown it to others.
    uint32_t tag;            // The caller's.
    uint8_t lane;
    uint8_t stale_reads[kLanes];
  };

  struct Access {
    Lane lane;
    uintptr_t address;
    uint8_t size;
    MemoryOrder order;
    Value in_memory;
  };

  // What the access may read, oldest first. The last is what memory holds.
  std::span<const Store> readable(const Access& access);

  // Why a load could pass over a store.
  struct Staleness {
    bool on_x86;
    bool saw_later_store;  // Of the same thread.
  };
  // `age` counts back from the newest store.
  Staleness load(const Access& access, uint32_t age);
  void store(const Access& access, Value value, uint32_t tag);
  void update(const Access& access, Value value, uint32_t tag);
  void fence(Lane lane, MemoryOrder order);

  // Order from anything but atomics goes through a clock of the caller's.
  void release_to(Lane lane, Clock& clock) const { clock.join(threads_[lane].known); }
  void acquire_from(Lane lane, const Clock& clock) { threads_[lane].known.join(clock); }
  // All that has been released through calls. An object's first value may have been written under those.
  Clock& by_calls() { return by_calls_; }

 private:
  static constexpr Lane kSequentialLane = kLanes;
  static constexpr uint32_t kStoresKept = 6;
  static constexpr uint8_t kMostStaleReads = 2;  // Of one store by one thread, so that a loop sees the new one.

  struct Object {
    uintptr_t address;
    uint8_t size;
    uint32_t count;
    Store stores[kStoresKept];
  };

  struct Thread {
    Clock known;
    Clock at_release_fence;
    Clock for_acquire_fence;
    Clock heard;  // By writer, the time of the latest store that it has read.
    // On x86-64 its loads come after the first of these times, and its stores up to the second have left its buffer.
    uint32_t loads_after;
    uint32_t drained;
  };

  Object& find(const Access& access);
  void see(const Access& access, Store& store);
  void read(const Access& access, Store& store);
  Store& write(const Access& access, Value value, uint32_t tag);
  void drain(Lane lane) { threads_[lane].loads_after = threads_[lane].drained = now_; }

  uint32_t now_;
  Clock by_calls_;
  Clock by_sequential_fences_;
  Thread threads_[kLanes];
  Object objects_[2048];
};

}  // namespace rankle::world
