// Putting a forked process's memory back as it was at the fork.
//
// A page that the process has written is the only kind that it maps alone, and /proc/self/pagemap shows those. Their
// first contents are fetched from the frozen parent, once. The first write to any page is a page fault, so the map is
// read again only when the count of faults has moved.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/base/page_map.h"
#include "trace/fixed_vector.h"

namespace rankle::runtime {

// Lives in memory that is not itself put back. False from any call means that restoring is not possible.
class DirtyPages {
 public:
  // The descriptors are open on the page maps of this process and of its parent.
  void start(long parent, long own_map, long parents_map);
  // The range was there at the fork. This is called before the program goes on.
  bool add_old_range(AddressRange range);
  // The range was mapped after the fork, and starts as zeros.
  bool add_fresh_range(AddressRange range);
  // A fresh range is about to be unmapped, or closed.
  void remove_fresh_range(AddressRange range);
  // Part of an old range is about to lose its pages, written or not.
  bool add_parents_pages(AddressRange range);
  bool parent_has_no_pages(AddressRange range);

  // If not, a large range is costly to watch.
  bool skips_holes() const { return skips_holes_; }
  bool find_new();
  void restore();
  // Gives back the written pages of fresh ranges, so that those which later schedules leave alone cost nothing.
  void drop_fresh();
  // What the word holds now is what it is restored to.
  void keep(const uintptr_t& word);

 private:
  static constexpr uint32_t kMostPages = 1 << 14;

  struct Range : AddressRange {
    bool fresh;
  };
  struct Page {
    uintptr_t address;
    std::byte* original;  // Null in a fresh range.
  };
  enum class Source : uint8_t { kZeros, kSelf, kParent };

  bool add_range(const Range& range);
  bool scan(AddressRange range, Source source);
  bool add_page(uintptr_t address, Source source);
  Page* first_from(uintptr_t address);

  uint32_t originals_used_;
  long parent_;
  long faults_;
  long own_map_;
  long parents_map_;
  bool skips_holes_;
  int64_t bytes_to_scan_;  // What may still be spent where the kernel does not skip holes.
  trace::FixedVector<Range, 8192> ranges_;
  trace::FixedVector<Page, kMostPages> pages_;  // By address.
  uint64_t buffer_[1 << 15];
  alignas(kPageSize) std::byte originals_[kMostPages][kPageSize];
};

}  // namespace rankle::runtime
