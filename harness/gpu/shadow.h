// Who last touched the bytes of one allocation, for finding accesses that nothing orders.
#pragma once

#include <map>
#include <optional>

#include "gpu/shared.h"
#include "gpu/work.h"

namespace rankle::gpu {

enum class Use : uint8_t { kRead, kWrite, kAtomic };

// It keeps each stream's last access of each kind to each byte. That loses nothing: whatever is ordered after a
// stream's operation is ordered after its earlier ones too.
class Shadow {
 public:
  struct Visit {
    Range range;
    Use use;
    Epoch epoch;
    const Stream* stream;  // Null if `origin` says all: for the host, and in shared memory.
    Origin origin;
  };

  Shadow() = default;
  // One that is itself in the memory that processes share keeps its records there.
  explicit Shadow(bool is_shared) : tracks_(Allocator<Track>(is_shared)) {}

  // An access that conflicts with `use` of `range`, and that is neither in `clock` nor on the stream in `slot`. Its
  // range is the overlap.
  std::optional<Visit> find_conflict(Range range, Use use, const Clock& clock, uint32_t slot) const;
  void record(const Visit& visit);
  // The visits' ranges are cut to `range`.
  void for_each(Range range, const std::function<void(const Visit&)>& take) const;

 private:
  template <class T>
  struct Allocator {
    using value_type = T;
    explicit Allocator(bool shared = false) : is_shared(shared) {}
    template <class Other>
    Allocator(const Allocator<Other>& other) : is_shared(other.is_shared) {}  // NOLINT(google-explicit-constructor)
    T* allocate(size_t count) {
      return is_shared ? SharedAllocator<T>().allocate(count) : std::allocator<T>().allocate(count);
    }
    void deallocate(T* items, size_t count) {
      is_shared ? SharedAllocator<T>().deallocate(items, count) : std::allocator<T>().deallocate(items, count);
    }
    bool operator==(const Allocator&) const = default;

    bool is_shared;
  };
  using Visits = std::map<uint64_t, Visit, std::less<>, Allocator<std::pair<const uint64_t, Visit>>>;

  struct Track {
    Use use;
    Epoch latest;
    Visits visits;  // By their ends. They do not overlap.
  };
  std::vector<Track, Allocator<Track>> tracks_;
};

}  // namespace rankle::gpu
