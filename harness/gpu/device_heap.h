// The memory that kernels get from malloc and new.
#pragma once

#include "gpu/memory.h"

namespace rankle::gpu {

// One for each context. Its addresses are used again only when all have been used, so that a use of freed memory shows.
class DeviceHeap {
 public:
  explicit DeviceHeap(Context& context);

  // 0 if the live blocks would exceed cudaLimitMallocHeapSize.
  uint64_t allocate(uint64_t bytes);
  // False if no live block starts there.
  bool release(uint64_t address);
  std::optional<Range> find_block(uint64_t address) const;
  const Allocation& area() const { return *area_; }

 private:
  std::optional<uint64_t> find_room(uint64_t span) const;

  uint64_t limit_;
  AllocationPtr area_;
  std::map<uint64_t, Range> blocks_;
  uint64_t live_bytes_ = 0;
  uint64_t next_ = 0;
};

// Of the work's context. It is made at first use.
DeviceHeap& device_heap(const Work& work);
// Null for any other allocation.
const DeviceHeap* heap_in(const Allocation& allocation);

}  // namespace rankle::gpu
