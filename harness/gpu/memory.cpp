#include "gpu/memory.h"

#include <algorithm>
#include <cstring>

#include "gpu/access.h"
#include "gpu/capture.h"
#include "gpu/faults.h"
#include "gpu/host_access.h"
#include "gpu/sharing.h"
#include "gpu/wait.h"

namespace rankle::gpu {
namespace {

constexpr uint64_t kArenaBytes = uint64_t{4} << 30;
constexpr size_t kMostBuried = 4096;

uint64_t size_of(const Allocation& allocation) { return allocation.range.end - allocation.range.begin; }

// `clock` is what the free is ordered after, apart from the earlier work of the stream in `slot`.
void end_life(Allocation& allocation, const Origin& origin, const Clock& clock, uint32_t slot = kNone) {
  allocation.freed = origin;
  check_free_is_last(allocation, allocation.range, clock, slot);
  allocation.live = false;
  allocation.shadow = {};
  end_guarding(allocation);
  if (allocation.shared != nullptr) stop_sharing(allocation);
  if (allocation.kind == MemoryKind::kRegistered) return memory().erase(allocation);
  platform::discard(allocation.range.begin, whole_pages(size_of(allocation)));
  if (!allocation.in_graph) memory().bury(allocation);
}

// The memory counts as free from the call on, as it does for a pool that reuses it in stream order.
void release(Allocation& allocation) {
  allocation.released = true;
  if (!allocation.on_host() && !is_import(allocation)) allocation.context->bytes_used -= size_of(allocation);
}

AllocationPtr find_to_free(uint64_t address) {
  const AllocationPtr allocation = memory().near(address);
  const bool fits =
      allocation != nullptr && allocation->range.begin == address && !allocation->of_module && !allocation->reserved;
  return fits && !is_import(*allocation) && (!allocation->released || allocation->in_graph) ? allocation : nullptr;
}

void set_outstanding(Allocation& allocation, bool outstanding) {
  if (std::exchange(allocation.outstanding, outstanding) == outstanding || !allocation.in_graph) return;
  GraphMemory& counts = allocation.context->graph_memory;
  counts.used = outstanding ? counts.used + size_of(allocation) : counts.used - size_of(allocation);
  counts.reserved = std::max(counts.reserved, counts.used);
  counts.most_used = std::max(counts.most_used, counts.used);
  counts.most_reserved = std::max(counts.most_reserved, counts.reserved);
}

// A graph's allocation can be freed once after each launch.
bool awaits_launch(const Allocation& allocation) {
  return allocation.in_graph && !allocation.outstanding && !first_edition();
}

}  // namespace

AllocationPtr Memory::near(uint64_t address) const {
  auto entry = allocations_.upper_bound(address);
  if (entry == allocations_.begin()) return nullptr;
  const AllocationPtr& allocation = (--entry)->second;
  const bool has_margin = allocation->kind != MemoryKind::kRegistered;
  const uint64_t end = has_margin ? whole_pages(allocation->range.end) + kPageBytes : allocation->range.end;
  return address < end ? allocation : nullptr;
}

AllocationPtr Memory::find_live(uint64_t address) const {
  const AllocationPtr allocation = near(address);
  return allocation != nullptr && allocation->live && address < allocation->range.end ? allocation : nullptr;
}

bool Memory::owns(uint64_t address) const {
  return std::any_of(arenas_.begin(), arenas_.end(), [&](Range r) { return r.begin <= address && address < r.end; });
}

bool Memory::overlaps(Range range) const {
  const auto next = allocations_.lower_bound(range.begin);
  return near(range.begin) != nullptr || (next != allocations_.end() && next->first < range.end);
}

uint64_t Memory::take_addresses(uint64_t bytes) {
  const uint64_t span = whole_pages(bytes) + kPageBytes;  // With a margin that belongs to nobody.
  if (arenas_.empty() || arenas_.back().end - next_ < span) {
    const uint64_t size = std::max(kArenaBytes, span);
    const uint64_t begin = platform::reserve(size);
    if (begin == 0) platform::lose_control("the virtual GPUs ran out of address space; raise `ulimit -v` if it is set");
    arenas_.push_back({next_ = begin, begin + size});
  }
  return std::exchange(next_, next_ + span);
}

void Memory::bury(const Allocation& allocation) {
  buried_.push_back(allocation.range.begin);
  if (buried_.size() <= kMostBuried) return;
  allocations_.erase(buried_.front());
  buried_.pop_front();
}

std::vector<AllocationPtr> Memory::all_of(const Context& context) const {
  std::vector<AllocationPtr> found;
  for (const auto& entry : allocations_) {
    if (entry.second->context == &context) found.push_back(entry.second);
  }
  return found;
}

AllocationPtr make_allocation(Context& context, MemoryKind kind, uint64_t bytes) {
  const uint64_t used = kind == MemoryKind::kPinned ? 0 : context.bytes_used;
  if (bytes > kDeviceBytes - used) return nullptr;
  if (kind != MemoryKind::kPinned) context.bytes_used += bytes;
  const uint64_t begin = memory().take_addresses(bytes);
  auto allocation = std::make_shared<Allocation>(
      Allocation{.range = {begin, begin + bytes}, .kind = kind, .context = &context, .made = here()});
  memory().insert(allocation);
  begin_guarding(allocation);
  return allocation;
}

cudaError_t allocate(MemoryKind kind, uint64_t bytes, unsigned flags, uint64_t& address) {
  Context& context = current_context();
  address = 0;
  host_step(context.topic, Access::kRead);
  RANKLE_TRY(check_unsafe_call());
  if (bytes == 0) return cudaSuccess;
  may_drain(context, "allocate before the collective is queued, or use cudaMallocAsync");
  const AllocationPtr allocation = allocation_fails(context) ? nullptr : make_allocation(context, kind, bytes);
  if (allocation == nullptr) return cudaErrorMemoryAllocation;
  allocation->flags = flags;
  address = allocation->range.begin;
  return cudaSuccess;
}

cudaError_t make_allocation_task(Context& context, uint64_t bytes, Task& task) {
  const AllocationPtr allocation =
      allocation_fails(context) ? nullptr : make_allocation(context, MemoryKind::kDevice, bytes);
  if (allocation == nullptr) return cudaErrorMemoryAllocation;
  allocation->stream_ordered = allocation->in_graph = true;
  allocation->live = false;
  task = {.origin = allocation->made,
          .type = cudaGraphNodeTypeMemAlloc,
          .run =
              [](Work& work) {
                work.task.allocation->live = true;
                work.task.allocation->born = work.epoch;
              },
          .on_queue = [](Work& work) { set_outstanding(*work.task.allocation, true); },
          .allocation = allocation};
  return cudaSuccess;
}

Task free_task(const AllocationPtr& allocation) {
  if (!allocation->released) release(*allocation);
  return {.origin = here(),
          .type = cudaGraphNodeTypeMemFree,
          .run =
              [](Work& work) {
                check_is_alive(*work.task.allocation, work);
                end_life(*work.task.allocation, work.task.origin, work.clock, work.epoch.slot);
              },
          .on_queue = [](Work& work) { set_outstanding(*work.task.allocation, false); },
          .allocation = allocation};
}

cudaError_t allocate_async(Stream& stream, Context& context, uint64_t bytes, uint64_t& address) {
  address = 0;
  RANKLE_TRY(approach(stream));
  if (bytes == 0) return cudaSuccess;
  Task task;
  RANKLE_TRY(make_allocation_task(context, bytes, task));
  task.allocation->in_graph = stream.capture != nullptr;
  address = task.allocation->range.begin;
  place(stream, std::move(task));
  return cudaSuccess;
}

cudaError_t free_device(uint64_t address) {
  Context& context = current_context();
  if (address == 0) return cudaSuccess;
  host_step(context.topic, Access::kWrite);
  RANKLE_TRY(check_unsafe_call());
  const AllocationPtr allocation = find_to_free(address);
  if (allocation == nullptr || allocation->on_host() || awaits_launch(*allocation)) return cudaErrorInvalidValue;
  if (!allocation->released) release(*allocation);
  set_outstanding(*allocation, false);
  if (!allocation->stream_ordered) {
    std::vector<Context*> contexts{allocation->context};
    for (const auto& other : process().contexts) {
      const bool is_peer = std::count(other->peers.begin(), other->peers.end(), allocation->context) > 0;
      const bool is_user = std::count(allocation->users.begin(), allocation->users.end(), other.get()) > 0;
      if (is_user || (strict() && is_peer)) contexts.push_back(other.get());
    }
    drain(contexts, "use cudaMallocAsync and cudaFreeAsync, or free the memory once the collective has finished");
  }
  exchange_clocks(Access::kRead);
  end_life(*allocation, here(), process().clock);
  return cudaSuccess;
}

// PyTorch closes a handle before it synchronises, so the call must wait as cudaFree does.
cudaError_t close_import(uint64_t address) {
  host_step(current_context().topic, Access::kWrite);
  const AllocationPtr allocation = memory().find_live(address);
  if (allocation == nullptr || allocation->range.begin != address || allocation->times_opened == 0) {
    return cudaErrorInvalidValue;
  }
  if (--allocation->times_opened > 0) return cudaSuccess;
  release(*allocation);
  drain(allocation->users, "close the handle once the collective has finished");
  end_life(*allocation, here(), process().clock);
  return cudaSuccess;
}

cudaError_t free_async(Stream& stream, uint64_t address) {
  RANKLE_TRY(approach(stream));
  if (address == 0) return cudaSuccess;
  const AllocationPtr allocation = find_to_free(address);
  if (allocation == nullptr || allocation->kind != MemoryKind::kDevice) return cudaErrorInvalidValue;
  if (stream.capture != nullptr ? !allocation->in_graph : awaits_launch(*allocation)) return cudaErrorInvalidValue;
  place(stream, free_task(allocation));
  return cudaSuccess;
}

cudaError_t register_host(Range range, unsigned flags) {
  Context& context = current_context();
  if (range.begin == 0 || range.end <= range.begin) return cudaErrorInvalidValue;
  host_step(context.topic, Access::kWrite);
  if (memory().overlaps(range)) return cudaErrorHostMemoryAlreadyRegistered;
  const auto allocation = std::make_shared<Allocation>(
      Allocation{.range = range, .kind = MemoryKind::kRegistered, .context = &context, .flags = flags, .made = here()});
  memory().insert(allocation);
  begin_guarding(allocation);
  return cudaSuccess;
}

cudaError_t free_host(uint64_t address, MemoryKind kind) {
  Context& context = current_context();
  if (address == 0) return kind == MemoryKind::kPinned ? cudaSuccess : cudaErrorInvalidValue;
  host_step(context.topic, Access::kWrite);
  RANKLE_TRY(check_unsafe_call());
  const AllocationPtr allocation = find_to_free(address);
  if (allocation == nullptr || allocation->kind != kind) {
    return kind == MemoryKind::kPinned ? cudaErrorInvalidValue : cudaErrorHostMemoryNotRegistered;
  }
  release(*allocation);
  std::vector<Context*> contexts = allocation->users;
  contexts.push_back(&context);
  drain(contexts, "keep pinned memory for reuse, or free it once the collective has finished");
  end_life(*allocation, here(), process().clock);
  return cudaSuccess;
}

void move_pages(uint64_t to, uint64_t from, uint64_t bytes) {
  static constexpr std::byte kZeroes[kPageBytes] = {};
  for (uint64_t offset = 0; offset < bytes; offset += kPageBytes) {
    const std::byte* page = bytes_at(from + offset);
    if (std::memcmp(page, kZeroes, kPageBytes) != 0) std::memcpy(bytes_at(to + offset), page, kPageBytes);
  }
  platform::discard(from, bytes);
}

void free_everything(Context& context) {
  host_step(context.topic, Access::kWrite);
  drain(context, "finish or abort the collective first");
  exchange_clocks(Access::kRead);
  for (const AllocationPtr& allocation : memory().all_of(context)) {
    if (allocation->released || allocation->of_module || allocation->reserved) continue;
    release(*allocation);
    end_life(*allocation, here(), process().clock);
  }
}

}  // namespace rankle::gpu
