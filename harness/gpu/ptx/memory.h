// Checks each access of a kernel and finds its bytes.
#pragma once

#include <cstring>

#include "gpu/ptx/declaration.h"
#include "gpu/ptx/step.h"

namespace rankle::ptx {

inline void count_global_access(Step& step, Access access, uint64_t sectors) {
  step.machine.work.sectors += sectors;
  if (access == Access::kWrite) return;  // Nothing waits for a store.
  ++step.machine.global_reads;
  step.clock.cycles += kGlobalAccessCycles;
}

// The accesses of one instruction, lane by lane. It adds their cost when it is destroyed.
class Accessor {
 public:
  // `size` is a power of two up to 32.
  Accessor(Step& step, Space space, Access access, uint32_t size)
      : step_(step), space_(space), access_(access), size_(size) {}
  Accessor(const Accessor&) = delete;
  Accessor& operator=(const Accessor&) = delete;
  ~Accessor();

  // Throws Stop if the access is a fault.
  [[gnu::always_inline]] std::byte* locate(uint32_t lane, uint64_t address) {
    last_space_ = space_;
    if (space_ == Space::kGeneric) last_space_ = space_of(address);
    if (address & (size_ - 1)) fail(lane, address, "is misaligned");
    const uint64_t offset = static_cast<uint32_t>(address);
    switch (last_space_) {
      case Space::kGlobal:
        return global(lane, address);
      case Space::kShared:
        return within(lane, offset, step_.block.shared.data(), step_.block.shared.size());
      case Space::kLocal:
        return within(lane, offset, step_.warp.stack(lane), step_.frame.local_end);
      default:
        return read_only(lane, offset);
    }
  }

  // Calls visit(lane, bytes) for each active lane's address. It is as locate() for each, and quicker.
  template <class Visit>
  [[gnu::always_inline]] void for_each_place(const Lanes& bases, uint64_t offset, Visit visit) {
    if (const std::optional<std::byte*> first = locate_together(bases, offset)) {
      const uint64_t first_base = bases[0], width = last_space_ == Space::kGlobal ? UINT64_MAX : UINT32_MAX;
      const uint64_t origin = reinterpret_cast<uint64_t>(*first) - ((first_base + offset) & width);
      for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
        visit(lane, reinterpret_cast<std::byte*>(origin + ((bases[lane] + offset) & width)));
      }
    } else {
      for_each_lane(step_.mask, [&](uint32_t lane) { visit(lane, locate(lane, bases[lane] + offset)); });
    }
  }

  // Stores into the bytes that locate() last gave. Returns whether that changed what other threads can see.
  template <class T>
  bool replace(std::byte* place, T value) const {
    const bool differs = std::memcmp(place, &value, sizeof value) != 0;
    std::memcpy(place, &value, sizeof value);
    return differs && last_space_ != Space::kLocal;
  }
  template <class T>
  void store(std::byte* place, T value) {
    step_.machine.changes += replace(place, value);
  }

  // The atomic update that locate() last served also reads, as one that takes a lock does.
  void acquire() {
    if (last_space_ != Space::kGlobal || !step_.machine.launch.pauses_after) return;
    step_.machine.footprints[static_cast<size_t>(Access::kAtomicRead)].add(last_address_, size_);
  }

  static Space space_of(uint64_t generic_address) {
    const uint64_t window = generic_address - generic_address % kWindowBytes;
    if (window == kSharedWindow) return Space::kShared;
    if (window == kLocalWindow) return Space::kLocal;
    return window == kParameterWindow ? Space::kParameter : Space::kGlobal;
  }

 private:
  bool holds(const Range& range, uint64_t address) const {
    return address >= range.begin && address < range.end && range.end - address >= size_;
  }
  std::byte* global(uint32_t lane, uint64_t address) {
    if (!holds(step_.machine.allocations[0], address)) find_allocation(lane, address);
    step_.machine.footprints[static_cast<size_t>(access_)].add(address, size_);
    sectors_ += (address ^ last_address_) >= kSectorBytes;
    last_address_ = address;
    return reinterpret_cast<std::byte*>(address);
  }
  std::byte* within(uint32_t lane, uint64_t offset, std::byte* area, uint64_t size) const {
    if (offset + size_ > size) fail_beyond(lane, offset, size);
    return area + offset;
  }
  std::optional<std::byte*> locate_together(const Lanes& bases, uint64_t offset);
  std::byte* read_only(uint32_t lane, uint64_t offset);
  void find_allocation(uint32_t lane, uint64_t address);
  [[noreturn]] void fail(uint32_t lane, uint64_t address, std::string_view problem) const;
  [[noreturn]] void fail_beyond(uint32_t lane, uint64_t offset, uint64_t size) const;

  Step& step_;
  const Space space_;
  const Access access_;
  const uint32_t size_;
  Space last_space_ = Space::kGeneric;
  uint64_t last_address_ = UINT64_MAX;
  uint64_t sectors_ = 0;
};

template <class T>
T load(const std::byte* place) {
  T value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

// How an instruction that accesses memory keeps its options in Instruction::variant.
struct MemoryOptions {
  Space space;
  Access access;
  uint8_t elements;
  uint8_t operation;  // For atomics.
};

}  // namespace rankle::ptx
