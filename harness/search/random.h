#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <utility>

namespace rankle::search {

// SplitMix64 (Steele, Lea and Flood, 2014). The standard library's distributions differ between versions; this does
// not.
class Random {
 public:
  Random() = default;
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  uint32_t below(uint32_t bound) { return static_cast<uint32_t>(((next() >> 32) * bound) >> 32); }
  bool one_in(uint32_t chances) { return below(chances) == 0; }

  // Exponentially distributed, in units of 2^-32 of its median. The logarithm is a parabola, off by under 0.008.
  uint64_t exponential() {
    const uint64_t uniform = next() | 1;
    const int zeros = std::countl_zero(uniform);
    const uint64_t fraction = uniform << zeros << 1 >> 32;
    const uint64_t bend = (fraction * (kOne - fraction) >> 32) * 355 / 1024;
    return (zeros + 1) * kOne - fraction - bend;
  }

  template <class T>
  void shuffle(std::span<T> items) {
    for (auto left = static_cast<uint32_t>(items.size()); left > 1; --left)
      std::swap(items[left - 1], items[below(left)]);
  }

 private:
  static constexpr uint64_t kOne = uint64_t{1} << 32;

  uint64_t state_ = 0;
};

}  // namespace rankle::search
