// With hundreds of ranks, these two loops are most of the work. They have no branches, so they are vectorised.
#include "gpu/clock.h"

namespace rankle::gpu {
namespace {

[[gnu::target_clones("avx2", "default")]] void raise_all(uint32_t* __restrict mine, const uint32_t* other,
                                                         size_t size) {
  for (size_t slot = 0; slot < size; ++slot) mine[slot] = std::max(mine[slot], other[slot]);
}

[[gnu::target_clones("avx2", "default")]] bool any_ahead(const uint32_t* other, const uint32_t* mine, size_t size) {
  uint32_t ahead = 0;
  for (size_t slot = 0; slot < size; ++slot) ahead |= std::max(other[slot], mine[slot]) ^ mine[slot];
  return ahead != 0;
}

}  // namespace

void Clock::raise(uint32_t* mine, std::span<const uint32_t> other) { raise_all(mine, other.data(), other.size()); }

bool Clock::is_ahead(std::span<const uint32_t> other, std::span<const uint32_t> mine) {
  return other.size() > mine.size() || any_ahead(other.data(), mine.data(), other.size());
}

}  // namespace rankle::gpu
