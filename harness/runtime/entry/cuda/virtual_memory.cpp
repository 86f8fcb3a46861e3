// Virtual memory management, for memory on a device of this process.
#include "gpu/virtual_memory.h"

#include "runtime/entry/cuda/handles.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

using BlockPtr = std::shared_ptr<Block>;
using Blocks = Handles<void*, BlockPtr>;

void* key_of(CUmemGenericAllocationHandle handle) { return reinterpret_cast<void*>(handle); }

template <class Body>
cudaError_t with_location(const CUmemLocation& location, Body body) {
  if (location.type == CU_MEM_LOCATION_TYPE_INVALID) return cudaErrorInvalidValue;
  if (location.type != CU_MEM_LOCATION_TYPE_DEVICE) not_modelled("for the host's memory");
  return with_device(location.id, body);
}

template <class Body>
cudaError_t with_properties(const CUmemAllocationProp* properties, Body body) {
  if (properties == nullptr || properties->type != CU_MEM_ALLOCATION_TYPE_PINNED) return cudaErrorInvalidValue;
  return with_location(properties->location, body);
}

}  // namespace

extern "C" {

CUresult cuMemGetAllocationGranularity(size_t* bytes, const CUmemAllocationProp* properties,
                                       CUmemAllocationGranularity_flags) {
  return driver(
      [&] { return with_properties(properties, [&](Context&) { return give(bytes, kMappingGranularity); }); });
}

// The address that is asked for is only a hint.
CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
  return driver([&] {
    if (address == nullptr || hint % kPageBytes != 0 || flags != 0) return cudaErrorInvalidValue;
    uint64_t begin = 0;
    RANKLE_TRY(reserve_addresses(bytes, alignment, begin));
    return give(address, begin);
  });
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
  return driver([&] { return free_addresses({address, address + bytes}); });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes, const CUmemAllocationProp* properties,
                     unsigned long long flags) {
  return driver([&] {
    if (handle == nullptr || flags != 0) return cudaErrorInvalidValue;
    return with_properties(properties, [&](Context& context) {
      // The virtual GPUs have no IMEX channel.
      if ((properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC) != 0) return cudaErrorNotPermitted;
      BlockPtr block;
      RANKLE_TRY(create_block(context, bytes, block));
      return give(handle, address_of(Blocks::add(block)));
    });
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return driver([&] {
    const BlockPtr block = Blocks::take(key_of(handle));
    if (block == nullptr) return cudaErrorInvalidValue;
    block->released = true;
    if (block->parked_at != 0) platform::discard(block->parked_at, block->bytes);
    return cudaSuccess;
  });
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  return driver([&] {
    const BlockPtr block = Blocks::find(key_of(handle));
    if (block == nullptr || offset != 0 || flags != 0) return cudaErrorInvalidValue;
    return map_block({address, address + bytes}, block);
  });
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  return driver([&] { return unmap_blocks({address, address + bytes}); });
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc* rights, size_t count) {
  return driver([&] {
    if (rights == nullptr || count == 0) return cudaErrorInvalidValue;
    for (const CUmemAccessDesc& right : std::span(rights, count)) {
      if (right.flags == CU_MEM_ACCESS_FLAGS_PROT_READ) not_modelled("for reading only");
      RANKLE_TRY(with_location(right.location, [&](const Context& context) {
        return set_access({address, address + bytes}, context, right.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
      }));
    }
    return cudaSuccess;
  });
}
}
