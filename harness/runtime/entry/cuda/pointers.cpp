// What can be asked about a pointer, and hints about managed memory.
#include "gpu/sharing.h"
#include "gpu/virtual_memory.h"
#include "runtime/entry/cuda/handles.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

// As the host sees it: stream-ordered memory is there from one call to the other.
AllocationPtr find_allocation(uint64_t address) {
  AllocationPtr allocation = memory().near(address);
  const bool exists = allocation != nullptr && (!allocation->released || allocation->in_graph);
  const bool is_gap = exists && allocation->reserved && find_mapping(*allocation, address) == nullptr;
  return exists && !is_gap && address < allocation->range.end ? allocation : nullptr;
}

template <class Body>
cudaError_t with_allocation(const void* pointer, Body body) {
  const AllocationPtr allocation = find_allocation(address_of(pointer));
  return allocation != nullptr ? body(*allocation) : cudaErrorInvalidValue;
}

// Managed memory never moves, so hints about it change nothing.
cudaError_t check_managed(const void* pointer, size_t bytes) {
  return with_allocation(pointer, [&](const Allocation& allocation) {
    const bool fits = allocation.kind == MemoryKind::kManaged && bytes <= allocation.range.end - address_of(pointer);
    return fits ? cudaSuccess : cudaErrorInvalidValue;
  });
}

cudaError_t hint_on(cudaStream_t stream, const void* pointer, size_t bytes) {
  RANKLE_TRY(check_managed(pointer, bytes));
  return with_stream(stream, [](Stream& on) { return submit(on, {here()}); });
}

// `allocation` is null for memory that CUDA does not know.
cudaError_t give_attribute(void* data, CUpointer_attribute attribute, uint64_t address, const Allocation* allocation) {
  const Allocation none{};
  const Allocation& known = allocation != nullptr ? *allocation : none;
  const auto as = [&]<class T>(T value) { return give(static_cast<T*>(data), allocation != nullptr ? value : T{}); };
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return as(handle_of(known.context));
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return as(known.on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return as(address);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return as(known.kind != MemoryKind::kDevice ? address : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return as(known.kind == MemoryKind::kManaged ? 1 : 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return as(known.context != nullptr ? known.context->device : 0);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return as(known.range.begin);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return as(known.range.end - known.range.begin);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return as(can_be_exported(known) ? 1 : 0);
    default:
      not_modelled(text("for attribute ", static_cast<int>(attribute)));
  }
}

}  // namespace

extern "C" {

// The arguments that follow differ between versions, and do not matter here.
cudaError_t rankleMemAdvise(const void* pointer, size_t bytes) {
  return api([&] { return check_managed(pointer, bytes); });
}

cudaError_t rankleMemPrefetchToDevice(const void* pointer, size_t bytes, int, cudaStream_t stream) {
  return api([&] { return hint_on(stream, pointer, bytes); });
}

cudaError_t rankleMemPrefetchToLocation(const void* pointer, size_t bytes, cudaMemLocation, unsigned,
                                        cudaStream_t stream) {
  return api([&] { return hint_on(stream, pointer, bytes); });
}

cudaError_t cudaStreamAttachMemAsync(cudaStream_t stream, void* pointer, size_t bytes, unsigned) {
  return api([&] { return hint_on(stream, pointer, bytes); });
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* pointer, unsigned) {
  return api([&] {
    return with_allocation(
        pointer, [&](Allocation& found) { return found.on_host() ? give(on_device, pointer) : cudaErrorInvalidValue; });
  });
}

cudaError_t cudaHostGetFlags(unsigned* flags, void* pointer) {
  return api([&] {
    return with_allocation(
        pointer, [&](Allocation& found) { return found.on_host() ? give(flags, found.flags) : cudaErrorInvalidValue; });
  });
}

// Field by field, since the structure is shorter before CUDA 13.
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return api([&] {
    if (attributes == nullptr) return cudaErrorInvalidValue;
    const AllocationPtr found = find_allocation(address_of(pointer));
    void* const same = const_cast<void*>(pointer);
    attributes->type = found == nullptr                      ? cudaMemoryTypeUnregistered
                       : found->kind == MemoryKind::kManaged ? cudaMemoryTypeManaged
                       : found->on_host()                    ? cudaMemoryTypeHost
                                                             : cudaMemoryTypeDevice;
    attributes->device = found != nullptr ? found->context->device : cudaInvalidDeviceId;
    attributes->devicePointer = found != nullptr ? same : nullptr;
    attributes->hostPointer = attributes->type != cudaMemoryTypeDevice ? same : nullptr;
    return cudaSuccess;
  });
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  return driver([&] {
    return with_allocation(bytes_at(address),
                           [&](Allocation& found) { return give_attribute(data, attribute, address, &found); });
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** data, CUdeviceptr address) {
  return driver([&] {
    const AllocationPtr found = find_allocation(address);
    for (unsigned index = 0; index < count; ++index)
      RANKLE_TRY(give_attribute(data[index], attributes[index], address, found.get()));
    return cudaSuccess;
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* bytes, CUdeviceptr address) {
  return driver([&] {
    const AllocationPtr found = find_allocation(address);
    if (found == nullptr) return cudaErrorSymbolNotFound;
    const Range range = found->reserved ? find_mapping(*found, address)->range : found->range;
    give_if_asked(base, range.begin);
    give_if_asked(bytes, range.end - range.begin);
    return cudaSuccess;
  });
}
}
