#include "gpu/ptx/cost.h"

#include <algorithm>

#include "gpu/ptx/bytes.h"
#include "gpu/ptx/executable.h"
#include "gpu/ptx/ptx.h"

namespace rankle::ptx {
namespace {

constexpr uint64_t kLaunchCycles = 2000;
constexpr uint64_t kBlockStartCycles = 200;
constexpr uint64_t kIssuesPerCycle = 4;   // On one multiprocessor.
constexpr uint64_t kSectorsPerCycle = 2;  // Likewise.

}  // namespace

uint32_t resident_blocks(uint32_t threads_per_block, uint32_t shared_bytes) noexcept {
  const uint64_t threads = align_up(std::max(threads_per_block, 1U), kWarpSize);
  return std::min<uint64_t>({DeviceModel::kBlocksPerMultiprocessor, DeviceModel::kThreadsPerMultiprocessor / threads,
                             DeviceModel::kSharedBytesPerMultiprocessor / std::max(shared_bytes, 1U)});
}

// Small blocks cannot fill a multiprocessor and so hide less latency. Few large blocks leave multiprocessors idle.
uint64_t duration_ns(const Work& work, uint32_t blocks_per_multiprocessor) {
  const uint64_t busy = std::clamp<uint64_t>(work.blocks, 1, DeviceModel::kMultiprocessors);
  const uint64_t at_once = std::clamp<uint64_t>(work.blocks, 1, busy * blocks_per_multiprocessor);
  const uint64_t latency = (work.block_cycles + work.blocks * kBlockStartCycles) / at_once;
  const uint64_t throughput = (work.issue_cycles / kIssuesPerCycle + work.sectors / kSectorsPerCycle) / busy;
  return kLaunchCycles + std::max(latency, work.longest_block_cycles) + throughput;
}

}  // namespace rankle::ptx
