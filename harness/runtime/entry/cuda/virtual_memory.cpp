// Virtual memory management.
#include "gpu/virtual_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include "runtime/entry/cuda/handles.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

using BlockPtr = std::shared_ptr<Block>;
using Blocks = Handles<void*, BlockPtr>;

// By Rights.
constexpr CUmemAccess_flags kAccessFlags[] = {CU_MEM_ACCESS_FLAGS_PROT_NONE, CU_MEM_ACCESS_FLAGS_PROT_READ,
                                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};

void* key_of(CUmemGenericAllocationHandle handle) { return reinterpret_cast<void*>(handle); }

// The machine has one NUMA node.
cudaError_t find_location(const CUmemLocation& given, int& location) {
  const bool on_host = given.type == CU_MEM_LOCATION_TYPE_HOST || given.type == CU_MEM_LOCATION_TYPE_HOST_NUMA;
  if (!on_host && given.type != CU_MEM_LOCATION_TYPE_DEVICE) return cudaErrorInvalidValue;
  if (given.type == CU_MEM_LOCATION_TYPE_HOST_NUMA && given.id != 0) return cudaErrorInvalidValue;
  location = on_host ? kHostLocation : given.id;
  return on_host || primary_context(location) != nullptr ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t find_location(const CUmemAllocationProp* properties, int& location) {
  if (properties == nullptr || properties->type != CU_MEM_ALLOCATION_TYPE_PINNED) return cudaErrorInvalidValue;
  return find_location(properties->location, location);
}

template <class Body>
cudaError_t with_block(CUmemGenericAllocationHandle handle, Body body) {
  const BlockPtr block = Blocks::find(key_of(handle));
  return block != nullptr ? body(block) : cudaErrorInvalidValue;
}

template <class Body>
cudaError_t with_mapping(uint64_t address, Body body) {
  const AllocationPtr reservation = memory().find_live(address);
  const Mapping* mapping = reservation != nullptr ? find_mapping(*reservation, address) : nullptr;
  return mapping != nullptr ? body(*mapping) : cudaErrorInvalidValue;
}

}  // namespace

extern "C" {

CUresult cuMemGetAllocationGranularity(size_t* bytes, const CUmemAllocationProp* properties,
                                       CUmemAllocationGranularity_flags) {
  return driver([&] {
    int location = 0;
    RANKLE_TRY(find_location(properties, location));
    return give(bytes, kMappingGranularity);
  });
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
    int location = 0;
    RANKLE_TRY(find_location(properties, location));
    // The virtual GPUs have no IMEX channel.
    if ((properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC) != 0) return cudaErrorNotPermitted;
    BlockPtr block;
    RANKLE_TRY(create_block(*primary_context(std::max(location, 0)), bytes, location == kHostLocation, block));
    block->exportable = (properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) != 0;
    return give(handle, address_of(Blocks::add(block)));
  });
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  return driver([&] {
    if (handle == nullptr) return cudaErrorInvalidValue;
    const AllocationPtr allocation = memory().find_live(address_of(address));
    if (allocation != nullptr && allocation->of_nccl) not_modelled("for memory from ncclMemAlloc");
    return with_mapping(address_of(address), [&](const Mapping& mapping) {
      ++mapping.block->handles;
      return give(handle, address_of(Blocks::find_or_add(mapping.block)));
    });
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return driver([&] {
    return with_block(handle, [&](const BlockPtr& block) {
      if (--block->handles > 0) return cudaSuccess;
      Blocks::take(key_of(handle));
      if (block->parked_at != 0) platform::discard(block->parked_at, block->bytes);
      return cudaSuccess;
    });
  });
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties, CUmemGenericAllocationHandle handle) {
  return driver([&] {
    return with_block(handle, [&](const BlockPtr& block) {
      const CUmemLocation device{CU_MEM_LOCATION_TYPE_DEVICE, block->context.device};
      return give(
          properties,
          CUmemAllocationProp{CU_MEM_ALLOCATION_TYPE_PINNED,
                              block->exportable ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR : CU_MEM_HANDLE_TYPE_NONE,
                              block->on_host ? CUmemLocation{CU_MEM_LOCATION_TYPE_HOST_NUMA, 0} : device});
    });
  });
}

// The descriptor is a file that holds the block's number.
CUresult cuMemExportToShareableHandle(void* descriptor, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  return driver([&] {
    if (descriptor == nullptr || type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR || flags != 0)
      return cudaErrorInvalidValue;
    return with_block(handle, [&](const BlockPtr& block) {
      if (!block->exportable) return cudaErrorInvalidValue;
      const uint64_t id = export_block(*block);
      const int file = memfd_create("device memory", MFD_CLOEXEC);
      if (file < 0 || write(file, &id, sizeof id) != sizeof id) return cudaErrorOperatingSystem;
      return give(static_cast<int*>(descriptor), file);
    });
  });
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* descriptor,
                                        CUmemAllocationHandleType type) {
  return driver([&] {
    if (handle == nullptr || type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) return cudaErrorInvalidValue;
    uint64_t id = 0;
    if (pread(static_cast<int>(address_of(descriptor)), &id, sizeof id, 0) != sizeof id)
      return cudaErrorOperatingSystem;
    BlockPtr block;
    RANKLE_TRY(import_block(id, block));
    return give(handle, address_of(Blocks::add(block)));
  });
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  return driver([&] {
    if (offset != 0 || flags != 0) return cudaErrorInvalidValue;
    return with_block(handle, [&](const BlockPtr& block) { return map_block({address, address + bytes}, block); });
  });
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  return driver([&] { return unmap_blocks({address, address + bytes}); });
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc* entries, size_t count) {
  return driver([&] {
    if (entries == nullptr || count == 0) return cudaErrorInvalidValue;
    for (const CUmemAccessDesc& entry : std::span(entries, count)) {
      const auto* flags = std::find(std::begin(kAccessFlags), std::end(kAccessFlags), entry.flags);
      int location = 0;
      RANKLE_TRY(flags != std::end(kAccessFlags) ? find_location(entry.location, location) : cudaErrorInvalidValue);
      RANKLE_TRY(set_access({address, address + bytes}, location, static_cast<Rights>(flags - kAccessFlags)));
    }
    return cudaSuccess;
  });
}

CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* given, CUdeviceptr address) {
  return driver([&] {
    int location = 0;
    RANKLE_TRY(given != nullptr ? find_location(*given, location) : cudaErrorInvalidValue);
    return with_mapping(address, [&](const Mapping& mapping) {
      const Rights rights = mapping.rights.contains(location) ? mapping.rights.at(location) : Rights::kNothing;
      return give(flags, kAccessFlags[static_cast<int>(rights)]);
    });
  });
}
}
