#include "gpu/virtual_memory.h"

#include <algorithm>
#include <bit>

#include "gpu/access.h"
#include "gpu/faults.h"
#include "gpu/sharing.h"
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

void share(Block& block) {
  if (block.shared != nullptr) return;
  block.shared = &make_shared_memory(block.bytes, block.context.gpu);
  block.shared->on_host = block.on_host;
  if (block.parked_at != 0) move_pages(block.shared->address, block.parked_at, block.bytes);
  if (const AllocationPtr reservation = reservation_of(block.mapped_at)) {
    reservation->has_shared_pages = true;
    move_to_shared(*block.shared, block.mapped_at, reservation->shadow);
  }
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

cudaError_t create_block(Context& context, uint64_t bytes, bool on_host, std::shared_ptr<Block>& block) {
  if (bytes == 0 || bytes % kMappingGranularity != 0) return cudaErrorInvalidValue;
  host_step(context.topic, Access::kRead);
  if (allocation_fails(context) || bytes > kDeviceBytes - context.bytes_used) return cudaErrorMemoryAllocation;
  block = std::make_shared<Block>(context, bytes, on_host ? 0 : bytes);
  block->on_host = on_host;
  return cudaSuccess;
}

uint64_t export_block(Block& block) {
  platform::end_startup();  // Whatever is shared before the checkpoint is copied for each schedule.
  host_step(mappings_topic(), Access::kWrite);
  share(block);
  begin_exchanging_clocks();
  return block.shared->id;
}

cudaError_t import_block(uint64_t id, std::shared_ptr<Block>& block) {
  SharedMemory* exported = find_shared_memory(id);
  if (exported == nullptr) return cudaErrorInvalidValue;
  host_step(id, Access::kRead);
  block = std::make_shared<Block>(context_for(exported->gpu), exported->bytes, 0);
  block->on_host = exported->on_host;
  block->exportable = true;
  block->shared = exported;
  begin_exchanging_clocks();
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
  const MemoryKind kind = block->on_host ? MemoryKind::kPinned : MemoryKind::kDevice;
  if (std::exchange(reservation->kind, kind) != kind && !reservation->mappings.empty()) {
    platform::lose_control(
        "cuMemMap of host and device blocks into one reservation is not modelled by the virtual GPUs");
  }
  if (block->on_host) {
    platform::journal().note_unsearched(
        "The host's loads and stores of host memory from cuMemCreate were not checked against streams.",
        world::Risk::kCouldHideBug);
  }
  if (block->mapped_at != Range{}) share(*block);
  if (block->shared != nullptr) {
    reservation->has_shared_pages = true;
    platform::alias(range.begin, block->shared->address, range.end - range.begin);
  } else {
    if (block->parked_at != 0) move_pages(range.begin, block->parked_at, range.end - range.begin);
    block->mapped_at = range;
  }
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
    block.mapped_at = {};
    if (block.shared != nullptr) {
      platform::unalias(begin, end - begin);
    } else if (block.handles == 0) {
      platform::discard(begin, end - begin);
    } else {
      if (block.parked_at == 0) block.parked_at = memory().take_addresses(block.bytes);
      move_pages(block.parked_at, begin, end - begin);
    }
    reservation.mappings.erase(begin);
  }
  return cudaSuccess;
}

cudaError_t set_access(Range range, int location, Rights rights) {
  host_step(mappings_topic(), Access::kWrite);
  const std::vector<Mapping*> mappings = whole_mappings(range);
  for (Mapping* mapping : mappings) {
    if (location == kHostLocation && !mapping->block->on_host) return cudaErrorNotSupported;
    mapping->rights[location] = rights;
    if (rights == Rights::kNothing) mapping->rights.erase(location);
  }
  return mappings.empty() ? cudaErrorInvalidValue : cudaSuccess;
}

const Mapping* find_mapping(const Allocation& reservation, uint64_t address) {
  auto entry = reservation.mappings.upper_bound(address);
  if (entry == reservation.mappings.begin()) return nullptr;
  return address < (--entry)->second.range.end ? &entry->second : nullptr;
}

bool is_read_only(const Allocation& reservation, Range range, const Context& context) {
  while (const Mapping* mapping = range.begin < range.end ? find_mapping(reservation, range.begin) : nullptr) {
    const auto entry = mapping->rights.find(context.device);
    if (entry != mapping->rights.end() && entry->second == Rights::kRead) return true;
    range.begin = mapping->range.end;
  }
  return false;
}

Range usable_from(const Allocation& reservation, uint64_t address, uint64_t limit, const Context* context) {
  Range usable{address, address};
  while (const Mapping* mapping = usable.end < limit ? find_mapping(reservation, usable.end) : nullptr) {
    if (context != nullptr ? !mapping->rights.contains(context->device) : mapping->rights.empty()) break;
    usable = {std::min(usable.begin, mapping->range.begin), mapping->range.end};
  }
  return usable;
}

}  // namespace rankle::gpu
