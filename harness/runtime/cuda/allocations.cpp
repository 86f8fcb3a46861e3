// Allocating and freeing memory, pools, and what can be asked about a pointer.
#include "runtime/cuda/handles.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

constexpr size_t kPitchAlignment = 512;

// Pools keep nothing back, so they are little more than a device.
struct Pool {
  Context* context = nullptr;
  uint64_t attributes[cudaMemPoolAttrReleaseThreshold + 1] = {0, 1, 1, 1, 0};
};
using PoolPtr = std::shared_ptr<Pool>;
using Pools = Handles<cudaMemPool_t, PoolPtr>;

struct DevicePools {
  cudaMemPool_t original = nullptr;
  cudaMemPool_t current = nullptr;
};

DevicePools& pools_of(Context& context) {
  DevicePools& pools = lasting<std::map<int, DevicePools>>()[context.device];
  if (pools.original == nullptr) pools.original = pools.current = Pools::add(std::make_shared<Pool>(Pool{&context}));
  return pools;
}

template <class Body>
cudaError_t with_pool(cudaMemPool_t handle, Body body) {
  const PoolPtr pool = Pools::find(handle);
  return pool != nullptr ? body(*pool) : cudaErrorInvalidValue;
}

cudaError_t allocate_into(void** pointer, MemoryKind kind, size_t bytes, unsigned flags = 0) {
  if (pointer == nullptr || (bytes == 0 && (is_driver_call() || kind == MemoryKind::kManaged)))
    return cudaErrorInvalidValue;
  uint64_t address = 0;
  const cudaError_t error = allocate(kind, bytes, flags, address);
  *pointer = bytes_at(address);
  return error;
}

cudaError_t allocate_on(cudaStream_t stream, Context* context, void** pointer, size_t bytes) {
  if (pointer == nullptr) return cudaErrorInvalidValue;
  return with_stream(stream, [&](Stream& on) {
    uint64_t address = 0;
    const cudaError_t error = allocate_async(on, context != nullptr ? *context : *on.context, bytes, address);
    *pointer = bytes_at(address);
    return error;
  });
}

cudaError_t allocate_rows(void** pointer, size_t* pitch, size_t width, size_t height, size_t depth) {
  if (width > kDeviceBytes) return cudaErrorMemoryAllocation;
  RANKLE_TRY(give(pitch, (width + kPitchAlignment - 1) / kPitchAlignment * kPitchAlignment));
  size_t bytes = 0;
  if (__builtin_mul_overflow(*pitch, height, &bytes) || __builtin_mul_overflow(bytes, depth, &bytes)) {
    return cudaErrorMemoryAllocation;
  }
  return allocate_into(pointer, MemoryKind::kDevice, bytes);
}

// As the host sees it: stream-ordered memory is there from one call to the other.
AllocationPtr find_allocation(uint64_t address) {
  AllocationPtr allocation = memory().near(address);
  const bool exists = allocation != nullptr && (!allocation->released || allocation->in_graph);
  return exists && address < allocation->range.end ? allocation : nullptr;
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
    default:
      not_modelled(text("for attribute ", static_cast<int>(attribute)));
  }
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return api(Needs::kContext, [&] { return allocate_into(pointer, MemoryKind::kDevice, bytes); });
}

cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned flags) {
  return api(Needs::kContext, [&] { return allocate_into(pointer, MemoryKind::kManaged, bytes, flags); });
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return api(Needs::kContext, [&] { return allocate_into(pointer, MemoryKind::kPinned, bytes); });
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  return api(Needs::kContext, [&] { return allocate_into(pointer, MemoryKind::kPinned, bytes, flags); });
}

cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  return api(Needs::kContext, [&] { return allocate_rows(pointer, pitch, width, height, 1); });
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* block, cudaExtent extent) {
  return api(Needs::kContext, [&] {
    RANKLE_TRY(give(block, cudaPitchedPtr{.xsize = extent.width, .ysize = extent.height}));
    return allocate_rows(&block->ptr, &block->pitch, extent.width, extent.height, extent.depth);
  });
}

cudaError_t cudaFree(void* pointer) {
  return api(Needs::kContext, [&] { return free_device(address_of(pointer)); });
}

cudaError_t cudaFreeHost(void* pointer) {
  return api(Needs::kContext, [&] { return free_host(address_of(pointer), MemoryKind::kPinned); });
}

cudaError_t cudaHostRegister(void* pointer, size_t bytes, unsigned flags) {
  return api(Needs::kContext, [&] { return register_host({address_of(pointer), address_of(pointer) + bytes}, flags); });
}

cudaError_t cudaHostUnregister(void* pointer) {
  return api(Needs::kContext, [&] { return free_host(address_of(pointer), MemoryKind::kRegistered); });
}

cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t stream) {
  return api([&] { return allocate_on(stream, nullptr, pointer, bytes); });
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
  return api(
      [&] { return with_pool(pool, [&](Pool& from) { return allocate_on(stream, from.context, pointer, bytes); }); });
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return api([&] { return with_stream(stream, [&](Stream& on) { return free_async(on, address_of(pointer)); }); });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return api(Needs::kContext, [&] {
    give_if_asked(free, kDeviceBytes - current_context().bytes_used);
    give_if_asked(total, kDeviceBytes);
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
  return api(
      [&] { return with_device(device, [&](Context& context) { return give(pool, pools_of(context).original); }); });
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int device) {
  return api(
      [&] { return with_device(device, [&](Context& context) { return give(pool, pools_of(context).current); }); });
}

cudaError_t cudaDeviceSetMemPool(int device, cudaMemPool_t pool) {
  return api([&] {
    return with_pool(pool, [&](Pool& found) {
      return found.context->device == device ? give(&pools_of(*found.context).current, pool) : cudaErrorInvalidValue;
    });
  });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return api([&] {
    if (properties == nullptr) return cudaErrorInvalidValue;
    if (properties->location.type != cudaMemLocationTypeDevice) not_modelled("for host memory");
    return with_device(properties->location.id, [&](Context& context) {
      return give(pool, Pools::add(std::make_shared<Pool>(Pool{&context})));
    });
  });
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  return api([&] {
    return with_pool(pool, [&](Pool& found) {
      DevicePools& pools = pools_of(*found.context);
      if (pool == pools.original) return cudaErrorInvalidValue;
      if (pool == pools.current) pools.current = pools.original;
      Pools::take(pool);
      return cudaSuccess;
    });
  });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return api([&] {
    return with_pool(pool, [&](Pool& found) {
      if (value == nullptr || attribute > cudaMemPoolAttrUsedMemHigh) return cudaErrorInvalidValue;
      if (attribute < cudaMemPoolAttrReleaseThreshold) found.attributes[attribute] = *static_cast<int*>(value);
      if (attribute == cudaMemPoolAttrReleaseThreshold) found.attributes[attribute] = *static_cast<uint64_t*>(value);
      return cudaSuccess;
    });
  });
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return api([&] {
    return with_pool(pool, [&](Pool& found) {
      if (attribute < cudaMemPoolAttrReleaseThreshold)
        return give(static_cast<int*>(value), found.attributes[attribute]);
      if (attribute == cudaMemPoolAttrReleaseThreshold)
        return give(static_cast<uint64_t*>(value), found.attributes[attribute]);
      // All four statistics give the stream-ordered memory that the device has in use now.
      uint64_t used = 0;
      for (const AllocationPtr& allocation : memory().all_of(*found.context)) {
        if (allocation->stream_ordered && !allocation->released)
          used += allocation->range.end - allocation->range.begin;
      }
      return give(static_cast<uint64_t*>(value), used);
    });
  });
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t) {
  return api([&] { return with_pool(pool, [](Pool&) { return cudaSuccess; }); });
}

cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool, const cudaMemAccessDesc*, size_t) {
  return api([&] { return with_pool(pool, [](Pool&) { return cudaSuccess; }); });
}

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
    give_if_asked(base, found->range.begin);
    give_if_asked(bytes, found->range.end - found->range.begin);
    return cudaSuccess;
  });
}
}
