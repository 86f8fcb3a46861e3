#include "gpu/ptx/block.h"

#include <algorithm>

namespace rankle::ptx {

Block::Block(Machine& machine, uint64_t number, SpareStorage& spare) : machine_(machine), spare_(spare) {
  const Launch& launch = machine.launch;
  const Executable& code = machine.code;
  memory_.index = unflatten(number, launch.grid);
  memory_.number = number;
  memory_.shared.resize(launch.dynamic_shared_bytes > 0 ? code.dynamic_shared_offset + launch.dynamic_shared_bytes
                                                        : code.static_shared_bytes);
  const uint32_t threads = launch.block.x * launch.block.y * launch.block.z;
  warps_.reserve(threads / kWarpSize + 1);
  for (uint32_t first = 0; first < threads; first += kWarpSize) {
    const Mask lanes = ~Mask{0} >> (kWarpSize - std::min(threads - first, kWarpSize));
    warps_.emplace_back(machine, memory_, barriers_, first / kWarpSize, lanes);
  }
}

void Block::run() {
  for (Warp& warp : warps_) {
    if (!warp.has_started()) {
      if (spare_.empty()) spare_.push_back(std::make_unique<WarpStorage>());
      warp.start(std::move(spare_.back()));
      spare_.pop_back();
    }
    if (!warp.can_run()) continue;
    warp.run();
    if (warp.live() == 0) spare_.push_back(warp.take_storage());
    for_each_lane(barriers_.in_use, [&](uint32_t index) {
      // Warps take their turns in order, so the last one is mostly missing.
      const Barrier& barrier = barriers_.each[index];
      if (barrier.expected_threads != 0 || (warps_.back().live() & ~barrier.arrived[warps_.size() - 1]) == 0)
        release_if_complete(index);
    });
    if (machine_.pausing) return;
  }
  if (!has_finished() && std::none_of(warps_.begin(), warps_.end(), [](const Warp& warp) { return warp.can_run(); })) {
    throw Stop{Status::kNeverEnds, position() + ": waits at a barrier or shuffle that other threads never reach"};
  }
}

// Barriers count whole warps, and do not wait for threads that have exited (PTX ISA, `barrier` and `exit`).
void Block::release_if_complete(uint32_t index) {
  Barrier& barrier = barriers_.each[index];
  uint32_t arrived_threads = 0;
  bool all_arrived = true;
  uint64_t latest = 0;
  for (size_t warp = 0; warp < warps_.size(); ++warp) {
    if (warps_[warp].live() & ~barrier.arrived[warp]) {
      all_arrived = false;
    } else if (barrier.arrived[warp] != 0) {
      arrived_threads += kWarpSize;
      latest = std::max(latest, warps_[warp].cycles());
    }
  }
  if (!all_arrived && (barrier.expected_threads == 0 || arrived_threads < barrier.expected_threads)) return;
  Barrier next{.expected_threads = barrier.expected_threads};
  barriers_.in_use &= ~(1U << index);
  for (size_t warp = 0; warp < warps_.size(); ++warp) {
    if (!(warps_[warp].live() & ~barrier.arrived[warp])) {
      warps_[warp].release(index, latest);
    } else if (barrier.arrived[warp] != 0) {  // A warp that has partly arrived belongs to the next round.
      next.arrived[warp] = barrier.arrived[warp];
      barriers_.in_use |= 1U << index;
    }
  }
  barrier = next;
}

const Warp* Block::first_unfinished() const {
  const auto found = std::find_if(warps_.begin(), warps_.end(), [](const Warp& warp) { return warp.live() != 0; });
  return found == warps_.end() ? nullptr : &*found;
}

uint64_t Block::cycles() const {
  uint64_t longest = 0;
  for (const Warp& warp : warps_) longest = std::max(longest, warp.cycles());
  return longest;
}

void Block::add_to(Fingerprint& fingerprint) const {
  fingerprint.add(memory_.number);
  for (const Warp& warp : warps_) warp.add_to(fingerprint);
}

}  // namespace rankle::ptx
