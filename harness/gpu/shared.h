// State that the processes of a program share. It holds no vtables and no pointers into any one process.
#pragma once

#include <map>
#include <optional>

#include "gpu/clock.h"
#include "gpu/platform.h"

namespace rankle::gpu {

template <class T>
struct SharedAllocator {
  using value_type = T;
  SharedAllocator() = default;
  template <class Other>
  SharedAllocator(const SharedAllocator<Other>&) {}  // NOLINT(google-explicit-constructor)
  T* allocate(size_t count) { return static_cast<T*>(platform::shared_allocate(count * sizeof(T))); }
  void deallocate(T* items, size_t count) { platform::shared_release(items, count * sizeof(T)); }
  bool operator==(const SharedAllocator&) const = default;
};

template <class T>
using SharedVector = std::vector<T, SharedAllocator<T>>;
template <class T>
using SharedMap = std::map<uint64_t, T, std::less<>, SharedAllocator<std::pair<const uint64_t, T>>>;

template <class T>
T* make_in_shared_memory() {
  return new (SharedAllocator<T>().allocate(1)) T();
}

namespace nccl {
struct Clique;
}

struct SharedEvent;
struct SharedMemory;

struct Shared {
  uint32_t slots = 0;  // In vector clocks. They are the same everywhere, since order passes through other processes.
  SharedVector<ActorId> gpu_users = SharedVector<ActorId>(platform::settings().gpus, kNone);  // Who last used each.
  SharedMap<nccl::Clique*> forming;                                                           // By unique id.
  uint32_t cliques = 0;
  SharedMap<SharedMemory*> memories;  // By the numbers in their handles.
  SharedMap<SharedEvent*> events;
  SharedMap<const char*> texts;       // By their hashes.
  SharedVector<uint32_t> host_clock;  // What the hosts that share memory have waited for.
  // The search's picks, made when they first matter. -1 until then.
  int sharing = -1;
  int hosts_always_wait = -1;
  int uses_trees = -1;
  std::optional<uint32_t> jitter_pattern;
  uint32_t faults_placed = 0;  // A bit for each fault whose place the search picks.
};

inline void raise_clock(SharedVector<uint32_t>& clock, std::span<const uint32_t> known) {
  clock.resize(std::max(clock.size(), known.size()));
  Clock::raise(clock.data(), known);
}

inline Shared& shared() {
  void*& root = platform::shared_root();
  if (root == nullptr) root = make_in_shared_memory<Shared>();
  return *static_cast<Shared*>(root);
}

}  // namespace rankle::gpu
