// Stream-ordered memory and its pools.
#include "runtime/entry/cuda/handles.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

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

cudaError_t allocate_on(cudaStream_t stream, Context* context, void** pointer, size_t bytes) {
  if (pointer == nullptr) return cudaErrorInvalidValue;
  return with_stream(stream, [&](Stream& on) {
    uint64_t address = 0;
    const cudaError_t error = allocate_async(on, context != nullptr ? *context : *on.context, bytes, address);
    *pointer = bytes_at(address);
    return error;
  });
}

}  // namespace

extern "C" {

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
}
