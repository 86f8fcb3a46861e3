#include "gpu/ptx/footprint.h"

#include <bit>

namespace rankle::ptx {

std::vector<Range> Footprint::take() {
  std::vector<Range> ranges;
  for (const auto& [number, page] : pages_) {
    for (size_t index = 0; index < page.size(); ++index) {
      for (uint64_t word = page[index]; word != 0; word &= word + (word & -word)) {  // Clears the lowest run of ones.
        const int first = std::countr_zero(word);
        const uint64_t begin = number * kPageBytes + index * 64 + first;
        if (ranges.empty() || ranges.back().end != begin) ranges.push_back({begin, begin});
        ranges.back().end += std::countr_one(word >> first);
      }
    }
  }
  pages_.clear();
  recent_.fill({});
  return ranges;
}

}  // namespace rankle::ptx
