#include "gpu/ptx/footprint.h"

#include <bit>
#include <utility>

namespace rankle::ptx {

void Footprint::start_run(Range range) {
  Range old = std::exchange(runs_[runs_started_++ % runs_.size()], range);
  if (old.end - old.begin >= kPageBytes) {
    uint64_t& end = long_runs_[old.begin];
    end = std::max(end, old.end);
    return;
  }
  for (uint64_t size = 0; old.begin < old.end; old.begin += size) {
    size = std::min(old.end - old.begin, 64 - old.begin % 64);
    add(old.begin, size);
  }
}

std::vector<Range> Footprint::take() {
  for (size_t count = 0; count < runs_.size(); ++count) start_run({});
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
  if (long_runs_.empty()) return ranges;

  for (const auto& [begin, end] : std::exchange(long_runs_, {})) ranges.push_back({begin, end});
  std::ranges::sort(ranges, {}, &Range::begin);
  std::vector<Range> merged;
  for (const Range& range : ranges) {
    if (merged.empty() || merged.back().end < range.begin) merged.push_back(range);
    merged.back().end = std::max(merged.back().end, range.end);
  }
  return merged;
}

}  // namespace rankle::ptx
