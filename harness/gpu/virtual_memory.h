// CUDA's virtual memory management: ranges of addresses, and blocks of memory that are mapped into them. A reservation
// is one Allocation, since an access may span several mappings. The rules are from the comments in cuda.h.
#pragma once

#include "gpu/memory.h"

namespace rankle::gpu {

constexpr uint64_t kMappingGranularity = uint64_t{2} << 20;

// It lives until it is both released and unmapped.
struct Block {
  Block(Context& owner, uint64_t size, uint64_t size_on_device) : context(owner), bytes(size), charged(size_on_device) {
    context.bytes_used += charged;
  }
  ~Block() { context.bytes_used -= charged; }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  Context& context;
  const uint64_t bytes;
  const uint64_t charged;
  bool on_host = false;
  bool exportable = false;
  uint32_t handles = 1;            // Each needs a cuMemRelease.
  SharedMemory* shared = nullptr;  // Once it is exported or mapped twice. The next two then mean nothing.
  Range mapped_at;
  uint64_t parked_at = 0;  // Where its contents wait while it is not mapped.
};

cudaError_t reserve_addresses(uint64_t bytes, uint64_t alignment, uint64_t& address);
cudaError_t free_addresses(Range range);
cudaError_t create_block(Context& context, uint64_t bytes, bool on_host, std::shared_ptr<Block>& block);
// By a number that any process can use.
uint64_t export_block(Block& block);
cudaError_t import_block(uint64_t id, std::shared_ptr<Block>& block);
cudaError_t map_block(Range range, const std::shared_ptr<Block>& block);
cudaError_t unmap_blocks(Range range);
cudaError_t set_access(Range range, int location, Rights rights);

// Null if the address is not mapped.
const Mapping* find_mapping(const Allocation& reservation, uint64_t address);
bool is_read_only(const Allocation& reservation, Range range, const Context& context);
// The mapped bytes from `address` on, but not far beyond `limit`, that `context` may use. With null, any context.
Range usable_from(const Allocation& reservation, uint64_t address, uint64_t limit, const Context* context);

}  // namespace rankle::gpu
