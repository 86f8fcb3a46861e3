#include "gpu/virtual_memory.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "gpu/access.h"
#include "gpu/faults.h"
#include "gpu/wait.h"

namespace rankle::gpu {
namespace {

Topic mappings_topic() { return subtopic(process().topic, "mappings"); }

AllocationPtr reservation_of(Range range) {
  const AllocationPtr found = memory().find_live(range.begin);
  const bool holds = found != nullptr && found->reserved && range.begin < range.end && range.end <= found->range.end;
  return holds ? found : nullptr;
}

// The mappings that make up exactly this range, or none.
std::vector<Mapping*> whole_mappings(Range range) {
  const AllocationPtr reservation = reservation_of(range);
  if (reservation == nullptr) return {};
  std::vector<Mapping*> found;
  for (uint64_t next = range.begin; next != range.end; next = found.back()->range.end) {
    const auto entry = reservation->mappings.find(next);
    if (entry == reservation->mappings.end() || entry->second.range.end > range.end) return {};
    found.push_back(&entry->second);
  }
  return found;
}

// Pages of zeroes are left out, so that they still cost nothing.
void move_pages(uint64_t to, uint64_t from, uint64_t bytes) {
  static constexpr std::byte kZeroes[kPageBytes] = {};
  for (uint64_t offset = 0; offset < bytes; offset += kPageBytes) {
    const std::byte* page = bytes_at(from + offset);
    if (std::memcmp(page, kZeroes, kPageBytes) != 0) std::memcpy(bytes_at(to + offset), page, kPageBytes);
  }
  platform::discard(from, bytes);
}

}  // namespace

cudaError_t reserve_addresses(uint64_t bytes, uint64_t alignment, uint64_t& address) {
  if (bytes == 0 || bytes % kPageBytes != 0 || std::popcount(alignment) > 1) return cudaErrorInvalidValue;
  constexpr uint64_t kLargest = uint64_t{1} << 42;
  if (bytes > kLargest || alignment > kLargest) return cudaErrorMemoryAllocation;
  alignment = std::max(alignment, kMappingGranularity);
  host_step(mappings_topic(), Access::kWrite);
  address = (memory().take_addresses(bytes + alignment) + alignment - 1) / alignment * alignment;
  memory().insert(std::make_shared<Allocation>(Allocation{
      .range = {address, address + bytes}, .context = process().primaries[0], .reserved = true, .made = here()}));
  return cudaSuccess;
}

cudaError_t free_addresses(Range range) {
  host_step(mappings_topic(), Access::kWrite);
  const AllocationPtr reservation = reservation_of(range);
  if (reservation == nullptr || reservation->range != range || !reservation->mappings.empty()) {
    return cudaErrorInvalidValue;
  }
  memory().erase(*reservation);
  return cudaSuccess;
}

cudaError_t create_block(Context& context, uint64_t bytes, std::shared_ptr<Block>& block) {
  if (bytes == 0 || bytes % kMappingGranularity != 0) return cudaErrorInvalidValue;
  host_step(context.topic, Access::kRead);
  if (allocation_fails(context) || bytes > kDeviceBytes - context.bytes_used) return cudaErrorMemoryAllocation;
  block = std::make_shared<Block>(context, bytes);
  return cudaSuccess;
}

cudaError_t map_block(Range range, const std::shared_ptr<Block>& block) {
  host_step(mappings_topic(), Access::kWrite);
  const AllocationPtr reservation = reservation_of(range);
  if (reservation == nullptr || (range.begin | range.end) % kMappingGranularity != 0) return cudaErrorInvalidValue;
  const auto next = reservation->mappings.lower_bound(range.begin);
  const bool is_taken = find_mapping(*reservation, range.begin) != nullptr ||
                        (next != reservation->mappings.end() && next->first < range.end);
  if (is_taken || range.end - range.begin > block->bytes) return cudaErrorInvalidValue;
  if (std::exchange(block->mapped, true)) {
    platform::lose_control("cuMemMap of one block at two addresses is not modelled by the virtual GPUs");
  }
  if (block->parked_at != 0) move_pages(range.begin, block->parked_at, range.end - range.begin);
  reservation->context = &block->context;
  reservation->mappings[range.begin] = {range, block};
  return cudaSuccess;
}

// cuda.h calls it synchronous only "for most use cases".
cudaError_t unmap_blocks(Range range) {
  host_step(mappings_topic(), Access::kWrite);
  if (const AllocationPtr reservation = reservation_of(range)) {
    may_drain(*reservation->context, "unmap the memory once the collective has finished");
  }
  const std::vector<Mapping*> mappings = whole_mappings(range);
  if (mappings.empty()) return cudaErrorInvalidValue;
  Allocation& reservation = *reservation_of(range);
  platform::touch(reservation.context->topic, Access::kWrite);
  reservation.freed = here();
  check_free_is_last(reservation, range, process().clock, kNone);
  for (const Mapping* mapping : mappings) {
    const auto [begin, end] = mapping->range;
    Block& block = *mapping->block;
    block.mapped = false;
    if (block.released) {
      platform::discard(begin, end - begin);
    } else {
      if (block.parked_at == 0) block.parked_at = memory().take_addresses(block.bytes);
      move_pages(block.parked_at, begin, end - begin);
    }
    reservation.mappings.erase(begin);
  }
  return cudaSuccess;
}

cudaError_t set_access(Range range, const Context& context, bool allowed) {
  host_step(mappings_topic(), Access::kWrite);
  const std::vector<Mapping*> mappings = whole_mappings(range);
  for (Mapping* mapping : mappings) {
    std::erase(mapping->devices, context.device);
    if (allowed) mapping->devices.push_back(context.device);
  }
  return mappings.empty() ? cudaErrorInvalidValue : cudaSuccess;
}

const Mapping* find_mapping(const Allocation& reservation, uint64_t address) {
  auto entry = reservation.mappings.upper_bound(address);
  if (entry == reservation.mappings.begin()) return nullptr;
  return address < (--entry)->second.range.end ? &entry->second : nullptr;
}

Range usable_from(const Allocation& reservation, uint64_t address, uint64_t limit, const Context* context) {
  Range usable{address, address};
  while (const Mapping* mapping = usable.end < limit ? find_mapping(reservation, usable.end) : nullptr) {
    const std::vector<int>& devices = mapping->devices;
    if (context != nullptr ? std::count(devices.begin(), devices.end(), context->device) == 0 : devices.empty()) break;
    usable = {std::min(usable.begin, mapping->range.begin), mapping->range.end};
  }
  return usable;
}

}  // namespace rankle::gpu
