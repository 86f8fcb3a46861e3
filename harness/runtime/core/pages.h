// Putting a forked process's memory back as it was at the fork.
//
// A page that the process has written is the only kind that it maps alone, and /proc/self/pagemap shows those. Their
// first contents are fetched from the frozen parent, once. The first write to any page is a page fault, so the map is
// read again only when the count of faults has moved.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/base/range.h"
#include "trace/fixed_vector.h"

namespace rankle::runtime {

// Lives in memory that is not itself put back. False from any call means that restoring is not possible.
class DirtyPages {
 public:
  bool start(long parent);
  // The range was mapped after the fork, and starts as zeros.
  bool add_fresh_range(uintptr_t begin, uintptr_t end);
  bool find_new();
  void restore() const;
  // Gives back the written pages of fresh ranges, so that those which later schedules leave alone cost nothing.
  void drop_fresh();
  // What the range holds now is what it is restored to.
  void keep(const void* begin, size_t size);

 private:
  static constexpr uint32_t kMostPages = 1 << 14;

  struct Range {
    uintptr_t begin;
    uintptr_t end;
    bool fresh;
  };
  struct Page {
    uintptr_t address;
    std::byte* original;  // Null in a fresh range.
  };

  bool read_mappings();
  bool add_range(const Range& range);
  bool scan(const Range& range, bool at_start);
  bool add_page(uintptr_t address, const Range& range, bool at_start);

  uint32_t originals_used_;
  long parent_;
  long faults_;
  long pagemap_;
  uintptr_t mapped_bytes_;
  trace::FixedVector<Range, 4096> ranges_;
  trace::FixedVector<Page, kMostPages> pages_;  // By address.
  uint64_t buffer_[1 << 15];
  alignas(kPageSize) std::byte originals_[kMostPages][kPageSize];
};

}  // namespace rankle::runtime
