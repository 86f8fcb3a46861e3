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

  // A kernel mostly walks through a few arrays, so the range is likely to lengthen one of the last few.
  void add_range(Range range) {
    for (Range& run : runs_) {
      if (range.begin < run.begin || range.begin > run.end) continue;
      run.end = std::max(run.end, range.end);
      return;
    }
    start_run(range);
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

  void start_run(Range range);

  std::array<Range, 4> runs_{};
  uint32_t runs_started_ = 0;
  std::map<uint64_t, uint64_t> long_runs_;  // Their ends, by their beginnings.
  std::map<uint64_t, Page> pages_;
  std::array<Recent, 127> recent_;
};

}  // namespace rankle::ptx
