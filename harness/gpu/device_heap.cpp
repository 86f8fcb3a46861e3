#include "gpu/device_heap.h"

#include "gpu/lasting.h"

namespace rankle::gpu {
namespace {

constexpr uint64_t kBlockAlignment = 16;  // CUDA programming guide, "Heap Memory Allocation".
constexpr uint64_t kSpareAddresses = uint64_t{256} << 20;

using Heaps = std::map<const Context*, DeviceHeap>;

// With a margin, so that an overrun does not reach the next block.
uint64_t span_of(uint64_t bytes) { return (bytes + 2 * kBlockAlignment - 1) / kBlockAlignment * kBlockAlignment; }

}  // namespace

DeviceHeap::DeviceHeap(Context& context)
    : limit_(std::min<uint64_t>(context.limits[cudaLimitMallocHeapSize], kDeviceBytes)),
      area_(make_allocation(context, MemoryKind::kDevice, 2 * limit_ + kSpareAddresses)) {
  if (area_ == nullptr) platform::lose_control("the heap of the device's malloc does not fit on the virtual GPU");
  context.bytes_used -= limit_ + kSpareAddresses;
  area_->of_module = true;
  next_ = area_->range.begin;
}

std::optional<uint64_t> DeviceHeap::find_room(uint64_t span) const {
  uint64_t begin = next_;
  for (auto block = blocks_.lower_bound(begin); block != blocks_.end() && block->first - begin < span; ++block) {
    begin = block->first + span_of(block->second.end - block->first);
  }
  return area_->range.end - begin >= span ? std::optional(begin) : std::nullopt;
}

uint64_t DeviceHeap::allocate(uint64_t bytes) {
  if (bytes > limit_ - live_bytes_) return 0;
  std::optional<uint64_t> begin = find_room(span_of(bytes));
  if (!begin) {
    next_ = area_->range.begin;
    area_->shadow = {};  // Or a block's new user would race with its last one.
    begin = find_room(span_of(bytes));
    if (!begin) return 0;
  }
  next_ = *begin + span_of(bytes);
  live_bytes_ += bytes;
  blocks_[*begin] = {*begin, *begin + bytes};
  return *begin;
}

bool DeviceHeap::release(uint64_t address) {
  const auto block = blocks_.extract(address);
  if (!block.empty()) live_bytes_ -= block.mapped().end - address;
  return !block.empty();
}

std::optional<Range> DeviceHeap::find_block(uint64_t address) const {
  auto block = blocks_.upper_bound(address);
  if (block == blocks_.begin() || address >= (--block)->second.end) return std::nullopt;
  return block->second;
}

DeviceHeap& device_heap(const Work& work) {
  Context& context = *work.stream->context;
  platform::touch(subtopic(context.topic, "heap"), Access::kWrite);
  Heaps& heaps = lasting<Heaps>();
  if (!heaps.contains(&context)) thread().origin = work.task.origin;  // Reports say who made the area.
  return heaps.try_emplace(&context, context).first->second;
}

const DeviceHeap* heap_in(const Allocation& allocation) {
  const auto heap = lasting<Heaps>().find(allocation.context);
  return heap != lasting<Heaps>().end() && &heap->second.area() == &allocation ? &heap->second : nullptr;
}

}  // namespace rankle::gpu
