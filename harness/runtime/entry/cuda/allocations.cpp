// Allocating and freeing memory.
#include "runtime/entry/cuda/handles.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

constexpr size_t kPitchAlignment = 512;

cudaError_t allocate_into(void** pointer, MemoryKind kind, size_t bytes, unsigned flags = 0) {
  if (pointer == nullptr || (bytes == 0 && (is_driver_call() || kind == MemoryKind::kManaged)))
    return cudaErrorInvalidValue;
  uint64_t address = 0;
  const cudaError_t error = allocate(kind, bytes, flags, address);
  *pointer = bytes_at(address);
  return error;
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

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return api(Needs::kContext, [&] {
    give_if_asked(free, kDeviceBytes - current_context().bytes_used);
    give_if_asked(total, kDeviceBytes);
    return cudaSuccess;
  });
}
}
