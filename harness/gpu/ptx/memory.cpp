#include "gpu/ptx/memory.h"

#include <algorithm>
#include <charconv>
#include <utility>

namespace rankle::ptx {
namespace {

bool writes(Access access) { return access == Access::kWrite || access == Access::kAtomicWrite; }

std::string hexadecimal(uint64_t value) {
  char digits[16];
  return std::string("0x").append(digits, std::to_chars(digits, std::end(digits), value, 16).ptr);
}

std::string_view name_of(Space space) {
  switch (space) {
    case Space::kShared:
      return "shared";
    case Space::kLocal:
      return "local";
    case Space::kConstant:
      return "constant";
    case Space::kParameter:
      return "parameter";
    default:
      return "global";
  }
}

}  // namespace

Accessor::~Accessor() {
  Machine& machine = step_.machine;
  const bool is_atomic = access_ == Access::kAtomicRead || access_ == Access::kAtomicWrite;
  machine.polls += is_atomic;
  if (sectors_ == 0) return;
  if (is_atomic && machine.launch.pauses_after) {
    ++machine.global_polls;
    machine.pausing |= machine.launch.pauses_after(last_address_, writes(access_));
  }
  count_global_access(step_, access_, sectors_);
}

// The first lane's bytes, if a whole warp's accesses are all valid and follow from the first. That is so if they are
// all in shared memory, all the same, or one after another in global memory.
std::optional<std::byte*> Accessor::locate_together(const Lanes& bases, uint64_t offset) {
  if (step_.mask != ~Mask{0}) return std::nullopt;
  const uint64_t first = bases[0] + offset;
  const Space space = space_ == Space::kGeneric ? space_of(first) : space_;
  if (space == Space::kLocal) return std::nullopt;
  uint64_t differences = 0, out_of_line = 0, next = bases[0];
  for (const uint64_t base : bases) {
    differences |= base ^ bases[0];
    out_of_line |= base ^ std::exchange(next, next + size_);
  }
  if (differences == 0) return locate(0, first);
  if (space == Space::kShared) {
    // No offset or limit has more than 32 bits, so the difference is negative just where an access is out of bounds.
    uint64_t room = 0, bits = 0;
    const uint64_t limit = step_.block.shared.size() - size_;
    for (const uint64_t base : bases) {
      room |= limit - ((base + offset) & UINT32_MAX);
      bits |= (base + offset) ^ first;
    }
    const bool in_one_space = space_ == Space::kShared || bits < kWindowBytes;
    if (room >> 63 == 0 && (bits & (size_ - 1)) == 0 && in_one_space) return locate(0, first);
  } else if (space == Space::kGlobal && out_of_line == 0) {
    std::byte* const place = locate(0, first);
    const uint64_t last = bases.back() + offset;
    if (last < first || !holds(step_.machine.allocations[0], last)) return std::nullopt;
    step_.machine.footprints[static_cast<size_t>(access_)].add_range({first, last + size_});
    sectors_ += last / kSectorBytes - first / kSectorBytes;
    last_address_ = last;
    return place;
  }
  return std::nullopt;
}

std::byte* Accessor::read_only(uint32_t lane, uint64_t offset) {
  Machine& machine = step_.machine;
  if (writes(access_)) fail(lane, offset, "is in read-only memory");
  if (last_space_ == Space::kParameter)
    return within(lane, offset, machine.parameters.data(), machine.parameters.size());
  const Range& globals = machine.globals;
  std::byte* place = within(lane, offset, reinterpret_cast<std::byte*>(globals.begin), globals.end - globals.begin);
  machine.footprints[static_cast<size_t>(access_)].add(globals.begin + offset, size_);
  return place;
}

void Accessor::find_allocation(uint32_t lane, uint64_t address) {
  Machine& machine = step_.machine;
  auto& recent = machine.allocations;
  auto* found = std::find_if(recent.begin(), recent.end(), [&](const Range& range) { return holds(range, address); });
  if (found == recent.end()) {
    std::optional<Range> allocation;
    if (holds(machine.globals, address)) {
      allocation = machine.globals;
    } else if (holds(machine.workspace_range(), address)) {
      allocation = machine.workspace_range();
    } else if (machine.launch.find_allocation) {
      allocation = machine.launch.find_allocation(address);
    }
    if (!allocation) fail(lane, address, "is outside every live allocation");
    if (!holds(*allocation, address)) {
      fail(lane, address,
           "runs past the end of an allocation of " + std::to_string(allocation->end - allocation->begin) + " bytes");
    }
    *--found = *allocation;
  }
  std::rotate(recent.begin(), found, found + 1);
}

void Accessor::fail(uint32_t lane, uint64_t address, std::string_view problem) const {
  const bool is_global = last_space_ == Space::kGlobal;
  std::string what = writes(access_) ? "a write of " : "a read of ";
  what.append(std::to_string(size_)).append(size_ == 1 ? " byte at " : " bytes at ").append(name_of(last_space_));
  what.append(" address ")
      .append(hexadecimal(is_global ? address : address % kWindowBytes))
      .append(" ")
      .append(problem);
  throw Stop{Status::kFault, what, lane, is_global ? address : 0};
}

void Accessor::fail_beyond(uint32_t lane, uint64_t offset, uint64_t size) const {
  fail(lane, offset, "is out of bounds: there are " + std::to_string(size) + " bytes");
}

}  // namespace rankle::ptx
