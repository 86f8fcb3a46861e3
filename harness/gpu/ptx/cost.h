// The model that turns the work of a launch into its duration. A cycle is a nanosecond.
#pragma once

#include <cstdint>

namespace rankle::ptx {

inline constexpr uint8_t kSlowIssueCycles = 8;  // Division, square roots and transcendental functions.
inline constexpr uint64_t kCyclesPerIssue = 4;  // How long a warp waits for its own previous instruction.
inline constexpr uint64_t kGlobalAccessCycles = 100;
inline constexpr uint64_t kSectorBytes = 32;

struct Work {
  uint64_t blocks = 0;
  uint64_t block_cycles = 0;  // The sum, over blocks, of the time each would take alone.
  uint64_t longest_block_cycles = 0;
  uint64_t issue_cycles = 0;
  uint64_t sectors = 0;  // Of global memory. The lanes of a warp that use neighbouring addresses share one.
};

uint64_t duration_ns(const Work& work, uint32_t blocks_per_multiprocessor);

}  // namespace rankle::ptx
