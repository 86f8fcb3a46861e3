// The ring of this process, and what each of its threads keeps.
//
// The watcher lives in a running job. It takes no lock, makes no CUDA call, and uses tables of fixed size: what does
// not fit goes unrecorded. Threads that race on one stream or communicator may lose an update, never more.
#pragma once

#include <atomic>

#include "watch/ring.h"

namespace rankle::watch {

// Null if this process is not watched. The first call creates the ring.
Ring* the_ring();
Time now();
// Some calls of this process do not pass through the watcher.
void note_unseen_calls();

template <class T>
T load(T& value) {
  return std::atomic_ref(value).load(std::memory_order_acquire);
}

template <class T>
void store(T& target, std::type_identity_t<T> value) {
  std::atomic_ref(target).store(value, std::memory_order_release);
}

template <class T>
void raise_to(T& target, T value) {
  if (load(target) < value) store(target, value);
}

template <class T>
bool replace(T& target, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return std::atomic_ref(target).compare_exchange_strong(expected, value);
}

// Takes `count` of the `capacity` places that `used` counts, and returns the first; or `capacity` if they do not fit.
template <class T>
T reserve(T& used, std::type_identity_t<T> count, std::type_identity_t<T> capacity) {
  for (T first = load(used); first + count <= capacity; first = load(used)) {
    if (replace(used, first, first + count)) return first;
  }
  return capacity;
}

// The program's side of a call into the watcher.
struct Caller {
  uint64_t address;
  uint64_t frame;
};

}  // namespace rankle::watch
