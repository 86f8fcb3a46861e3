#include "world/atomic_history.h"

#include <algorithm>

namespace rankle::world {

void AtomicHistory::Clock::join(const Clock& other) {
  for (Lane lane = 0; lane <= kLanes; ++lane) at[lane] = std::max(at[lane], other.at[lane]);
}

AtomicHistory::Object& AtomicHistory::find(const Access& access) {
  Object& object = objects_[trace::mix(1, access.address) % std::size(objects_)];
  if (object.address == access.address && object.size == access.size &&
      object.stores[object.count - 1].value == access.in_memory)
    return object;
  Store& first = object.stores[0] = {.value = access.in_memory};
  if (object.address != 0) {
    // It has been forgotten, or written by code that rankle does not see. That write may have released anything.
    std::ranges::fill(first.released.at, now_);
  } else if (access.in_memory != 0) {
    first.released = by_calls_;
  }
  object.address = access.address;
  object.size = access.size;
  object.count = 1;
  return object;
}

std::span<const AtomicHistory::Store> AtomicHistory::readable(const Access& access) {
  const Object& object = find(access);
  Clock known = threads_[access.lane].known;
  if (access.order == MemoryOrder::kSequential) {
    known.join(by_sequential_fences_);
    known.at[kSequentialLane] = now_;
  }
  const auto hides_older_ones = [&](const Store& store) {
    for (Lane lane = 0; lane <= kLanes; ++lane) {
      if (store.seen.at[lane] != 0 && store.seen.at[lane] <= known.at[lane]) return true;
    }
    return false;
  };
  uint32_t oldest = object.count - 1;
  while (oldest > 0 && !hides_older_ones(object.stores[oldest]) &&
         object.stores[oldest - 1].stale_reads[access.lane] < kMostStaleReads)
    --oldest;
  return {object.stores + oldest, object.stores + object.count};
}

void AtomicHistory::see(const Access& access, Store& store) {
  threads_[access.lane].known.at[access.lane] = ++now_;
  if (store.seen.at[access.lane] == 0) store.seen.at[access.lane] = now_;
  if (access.order == MemoryOrder::kSequential && store.seen.at[kSequentialLane] == 0)
    store.seen.at[kSequentialLane] = now_;
}

void AtomicHistory::read(const Access& access, Store& store) {
  Thread& thread = threads_[access.lane];
  see(access, store);
  (acquires(access.order) ? thread.known : thread.for_acquire_fence).join(store.released);
  if (store.lane == access.lane) return;
  thread.heard.at[store.lane] = std::max(thread.heard.at[store.lane], store.time);
  thread.loads_after = std::max(thread.loads_after, store.leaves_buffer);
  threads_[store.lane].drained = std::max(threads_[store.lane].drained, store.time);
}

AtomicHistory::Staleness AtomicHistory::load(const Access& access, uint32_t age) {
  Object& object = find(access);
  Store& store = object.stores[object.count - 1 - age];
  Staleness staleness{};
  if (age > 0) {
    Store& missed = object.stores[object.count - age];
    const Thread& thread = threads_[access.lane];
    // x86-64 can do the load early, or keep the store in its writer's buffer.
    if (thread.loads_after >= missed.leaves_buffer && missed.time > threads_[missed.lane].drained)
      missed.leaves_buffer = ++now_;
    staleness = {thread.loads_after<missed.leaves_buffer, thread.heard.at[missed.lane]> missed.time};
    ++store.stale_reads[access.lane];
  }
  read(access, store);
  return staleness;
}

AtomicHistory::Store& AtomicHistory::write(const Access& access, Value value, uint32_t tag) {
  Object& object = find(access);
  if (object.count == kStoresKept) std::copy(object.stores + 1, object.stores + object.count--, object.stores);
  Store& store = object.stores[object.count++] = {.value = value, .tag = tag};
  see(access, store);
  store.lane = access.lane;
  store.time = store.leaves_buffer = now_;
  const Thread& thread = threads_[access.lane];
  store.released = releases(access.order) ? thread.known : thread.at_release_fence;
  return store;
}

void AtomicHistory::store(const Access& access, Value value, uint32_t tag) {
  write(access, value, tag);
  if (access.order == MemoryOrder::kSequential) drain(access.lane);
}

void AtomicHistory::update(const Access& access, Value value, uint32_t tag) {
  Object& object = find(access);
  read(access, object.stores[object.count - 1]);
  const Clock release_sequence = object.stores[object.count - 1].released;
  write(access, value, tag).released.join(release_sequence);
  drain(access.lane);
}

void AtomicHistory::fence(Lane lane, MemoryOrder order) {
  Thread& thread = threads_[lane];
  thread.known.at[lane] = ++now_;
  if (acquires(order)) thread.known.join(thread.for_acquire_fence);
  if (order == MemoryOrder::kSequential) {
    thread.known.at[kSequentialLane] = now_;
    thread.known.join(by_sequential_fences_);
    by_sequential_fences_ = thread.known;
    drain(lane);
  }
  if (releases(order)) thread.at_release_fence = thread.known;
}

}  // namespace rankle::world
