// A set of bytes that is quick to add to in any order.
#pragma once

#include <array>
#include <map>

#include "gpu/ptx/ptx.h"

namespace rankle::ptx {

class Footprint {
 public:
  // The access is aligned to its size, a power of two below 64, so its bits lie in one word.
  void add(uint64_t address, uint32_t size) {
    const uint64_t number = address / kPageBytes;
    Recent& recent = recent_[number % recent_.size()];
    if (recent.number != number) recent = {number, &pages_[number]};
    (*recent.page)[address % kPageBytes / 64] |= ((uint64_t{1} << size) - 1) << (address % 64);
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
