// A set of bytes that is quick to add to in any order.
#pragma once

#include <algorithm>
#include <array>
#include <map>

#include "gpu/ptx/ptx.h"

namespace rankle::ptx {

class Footprint {
 public:
  // The bytes do not cross a multiple of 64, so their bits lie in one word.
  void add(uint64_t address, uint32_t size) {
    const uint64_t number = address / kPageBytes;
    Recent& recent = recent_[number % recent_.size()];
    if (recent.number != number) recent = {number, &pages_[number]};
    (*recent.page)[address % kPageBytes / 64] |= UINT64_MAX >> (64 - size) << (address % 64);
  }

  void add_range(Range range) {
    for (uint64_t size = 0; range.begin < range.end; range.begin += size) {
      size = std::min(range.end - range.begin, 64 - range.begin % 64);
      add(range.begin, size);
    }
  }

  // Empties the set, and returns it sorted and merged.
  std::vector<Range> take();

 private:
  static constexpr uint64_t kPageBytes = 4096;
  using Page = std::array<uint64_t, kPageBytes / 64>;
  struct Recent {
    uint64_t number = UINT64_MAX;
    Page* page = nullptr;
  };

  std::map<uint64_t, Page> pages_;
  std::array<Recent, 127> recent_;
};

}  // namespace rankle::ptx
