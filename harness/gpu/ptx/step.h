// The state of a running launch, as the handler of an instruction sees it.
#pragma once

#include <bit>

#include "gpu/ptx/cost.h"
#include "gpu/ptx/executable.h"
#include "gpu/ptx/footprint.h"
#include "gpu/ptx/ptx.h"
#include "gpu/ptx/vectors.h"

namespace rankle::ptx {

inline constexpr uint32_t kLargestStack = 512 * 1024;  // Local memory per thread, on every device since 2.0.

inline uint32_t first_lane(Mask mask) { return std::countr_zero(mask); }

template <class Visit>
void for_each_lane(Mask mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(first_lane(mask));
}

// Thrown to end the launch. The warp adds where it happened.
struct Stop {
  Status status;
  std::string what;
  uint32_t lane = 0;
  uint64_t address = 0;
};

enum class Access : uint8_t { kRead, kWrite, kAtomicRead, kAtomicWrite };

// One call of a function by some lanes of a warp.
struct Frame {
  std::shared_ptr<const Frame> caller;
  const Function* function = nullptr;
  uint32_t call_pc = 0;
  uint32_t depth = 0;
  uint32_t first_row = 0;
  uint32_t local_begin = 0, local_end = 0;
};

// What all blocks share.
struct Machine {
  const Executable& code;
  Launch launch;
  std::vector<std::byte> parameters;
  Range globals;
  alignas(8) std::array<std::byte, 8> workspace;  // The barrier of a cooperative launch.
  std::array<Range, 8> allocations;               // Those used last, the latest first.
  std::array<Footprint, 4> footprints;            // By Access.
  std::string output;
  Work work;
  uint64_t warp_instructions = 0, thread_instructions = 0;
  // These tell a loop that waits from one that works.
  uint64_t changes = 0;  // Stores that changed global or shared memory.
  uint64_t global_reads = 0;
  uint64_t polls = 0;  // Atomic and volatile accesses, and sleeps.
  uint64_t global_polls = 0;
  uint64_t clock_reads = 0;
  bool clock_stands = false;  // To find out whether a loop changes anything but its readings of the clock.
  bool pausing = false;
  bool used_heap = false;
  std::map<uint64_t, Child> described;  // Launches from the device, by the buffer in which they await their arguments.
  std::vector<Child> children;
  Frame kernel_frame;
  LanesWhere lanes_where = choose_lanes_where();

  Range workspace_range() const {
    const auto begin = reinterpret_cast<uint64_t>(workspace.data());
    return {begin, begin + workspace.size()};
  }
};

// What the warps of a block share.
struct BlockMemory {
  Dim3 index;
  uint64_t number = 0;
  std::vector<std::byte> shared;
};

// Each lane has its own column of the rows and its own stack, so lanes in different functions do not collide.
struct WarpMemory {
  std::vector<Lanes> registers;
  std::vector<std::byte> stacks;
  uint32_t stack_bytes = 0;

  std::byte* stack(uint32_t lane) { return stacks.data() + size_t{lane} * stack_bytes; }
};

struct WarpClock {
  uint64_t cycles = 0;
  // A loop that does nothing but read the clock is sped up.
  uint64_t last_read = 0, spin_start = 0;
};

// What the lanes offer each other in a shuffle, vote or reduction.
struct Exchange {
  Lanes values;
  Mask present;
};

struct Step {
  Machine& machine;
  BlockMemory& block;
  WarpMemory& warp;
  WarpClock& clock;
  const Frame& frame;
  uint32_t first_thread;  // In the block.
  Mask mask;
  std::array<Lanes*, 2> tables;  // The frame's registers, and the constants.
  const Exchange* exchange = nullptr;

  const Lanes& in(Row row) const { return tables[row / kConstantRow][row % kConstantRow]; }
  Lanes& out(Row row) const { return tables[0][row]; }
};

inline Dim3 unflatten(uint64_t number, Dim3 shape) {
  return {static_cast<uint32_t>(number % shape.x), static_cast<uint32_t>(number / shape.x % shape.y),
          static_cast<uint32_t>(number / shape.x / shape.y)};
}

}  // namespace rankle::ptx
