#pragma once

#include <cstdint>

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

 private:
  uint64_t state_ = 0;
};

}  // namespace rankle::search
