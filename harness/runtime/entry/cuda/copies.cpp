// Copies and memsets.
#include "runtime/entry/cuda/copies.h"

#include "runtime/entry/cuda/arrays.h"
#include "runtime/entry/cuda/operators.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

// A stream makes the call asynchronous; without one, it uses the default stream.
using On = std::optional<cudaStream_t>;

cudaError_t run(const Copy& what, On stream = {}) {
  if (is_rehearsing()) return rehearse(what);
  return with_stream(stream.value_or(nullptr), [&](Stream& on) { return copy(what, on, stream.has_value()); });
}

cudaError_t run(const Fill& what, On stream = {}) {
  return with_stream(stream.value_or(nullptr), [&](Stream& on) {
    return is_rehearsing() ? rehearse_work(on) : fill(what, on, stream.has_value());
  });
}

cudaError_t run(const cudaMemcpy3DParms* parameters, On stream = {}) {
  Copy what;
  RANKLE_TRY(translate(parameters, what));
  return run(what, stream);
}

cudaError_t run(const CUDA_MEMCPY2D* what, On stream = {}) {
  if (what == nullptr) return cudaErrorInvalidValue;
  if (what->srcMemoryType == CU_MEMORYTYPE_ARRAY || what->dstMemoryType == CU_MEMORYTYPE_ARRAY)
    not_modelled("with an array");
  const uint64_t from = what->srcMemoryType == CU_MEMORYTYPE_HOST ? address_of(what->srcHost) : what->srcDevice;
  const uint64_t to = what->dstMemoryType == CU_MEMORYTYPE_HOST ? address_of(what->dstHost) : what->dstDevice;
  return run(Copy{{to + what->dstY * what->dstPitch + what->dstXInBytes, what->dstPitch},
                  {from + what->srcY * what->srcPitch + what->srcXInBytes, what->srcPitch},
                  {what->WidthInBytes, what->Height}},
             stream);
}

cudaError_t run_peer(const void* to, Context* target, const void* from, Context* source, size_t bytes, On stream = {}) {
  if (target == nullptr || source == nullptr)
    return is_driver_call() ? cudaErrorDeviceUninitialized : cudaErrorInvalidDevice;
  const Copy what = linear_copy(to, from, bytes, cudaMemcpyDeviceToDevice);
  if (stream.has_value()) return run(what, stream);
  return with_stream(nullptr, [&](Stream& on) { return copy_between(what, on, *target, *source); });
}

// One of `to` and `from` is null, and stands for the symbol.
cudaError_t run_symbol(const void* symbol, size_t offset, const void* to, const void* from, size_t bytes,
                       cudaMemcpyKind kind, On stream = {}) {
  Range range;
  RANKLE_TRY(find_symbol(symbol, range));
  const uint64_t size = range.end - range.begin;
  if (offset > size || bytes > size - offset || to == from) return cudaErrorInvalidValue;
  const std::byte* place = bytes_at(range.begin + offset);
  return run(linear_copy(to != nullptr ? to : place, from != nullptr ? from : place, bytes, kind), stream);
}

Place place_of(const cudaPitchedPtr& block, const cudaPos& at = {}) {
  const uint64_t layer = block.pitch * block.ysize;
  return {address_of(block.ptr) + at.z * layer + at.y * block.pitch + at.x, block.pitch, layer};
}

Fill bytes_of(const Place& to, int value, const Extent& extent) { return {to, extent, static_cast<uint8_t>(value)}; }

template <class Word>
Fill words_of(CUdeviceptr to, Word value, size_t count) {
  return {{to}, {count * sizeof value}, value, sizeof value};
}

}  // namespace

cudaError_t rankle::cuda::translate(const cudaMemcpy3DParms* parameters, Copy& copy) {
  if (parameters == nullptr) return cudaErrorInvalidValue;
  const cudaExtent& extent = parameters->extent;
  copy = {place_of(parameters->dstPtr, parameters->dstPos),
          place_of(parameters->srcPtr, parameters->srcPos),
          {extent.width, extent.height, extent.depth},
          parameters->kind};
  const bool has_array = parameters->srcArray != nullptr || parameters->dstArray != nullptr;
  return has_array ? place_arrays(*parameters, copy) : cudaSuccess;
}

extern "C" {

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return api([&] { return run(linear_copy(to, from, bytes, kind)); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return api([&] { return run(linear_copy(to, from, bytes, kind), stream); });
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                         cudaMemcpyKind kind) {
  return api([&] {
    return run(Copy{{address_of(to), to_pitch}, {address_of(from), from_pitch}, {width, height}, kind});
  });
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  return api([&] {
    return run(Copy{{address_of(to), to_pitch}, {address_of(from), from_pitch}, {width, height}, kind}, stream);
  });
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* parameters) {
  return api([&] { return run(parameters); });
}

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* parameters, cudaStream_t stream) {
  return api([&] { return run(parameters, stream); });
}

cudaError_t cudaMemcpyPeer(void* to, int target, const void* from, int source, size_t bytes) {
  return api([&] { return run_peer(to, primary_context(target), from, primary_context(source), bytes); });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int target, const void* from, int source, size_t bytes, cudaStream_t stream) {
  return api([&] { return run_peer(to, primary_context(target), from, primary_context(source), bytes, stream); });
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  return api([&] { return run_symbol(symbol, offset, nullptr, from, bytes, kind); });
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes, size_t offset,
                                    cudaMemcpyKind kind, cudaStream_t stream) {
  return api([&] { return run_symbol(symbol, offset, nullptr, from, bytes, kind, stream); });
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  return api([&] { return run_symbol(symbol, offset, to, nullptr, bytes, kind); });
}

cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind,
                                      cudaStream_t stream) {
  return api([&] { return run_symbol(symbol, offset, to, nullptr, bytes, kind, stream); });
}

cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  return api([&] { return run(bytes_of({address_of(to)}, value, {bytes})); });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return api([&] { return run(bytes_of({address_of(to)}, value, {bytes}), stream); });
}

cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return api([&] { return run(bytes_of({address_of(to), pitch}, value, {width, height})); });
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height, cudaStream_t stream) {
  return api([&] { return run(bytes_of({address_of(to), pitch}, value, {width, height}), stream); });
}

cudaError_t cudaMemset3D(cudaPitchedPtr to, int value, cudaExtent extent) {
  return api([&] { return run(bytes_of(place_of(to), value, {extent.width, extent.height, extent.depth})); });
}

cudaError_t cudaMemset3DAsync(cudaPitchedPtr to, int value, cudaExtent extent, cudaStream_t stream) {
  return api([&] { return run(bytes_of(place_of(to), value, {extent.width, extent.height, extent.depth}), stream); });
}

// Addresses say where memory lies, so the driver's copies in each direction are other names for these two.
CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return driver([&] { return run(Copy{{to}, {from}, {bytes}}); });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return driver([&] { return run(Copy{{to}, {from}, {bytes}}, stream); });
}

CUresult cuMemcpy2D(const CUDA_MEMCPY2D* what) {
  return driver([&] { return run(what); });
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* what, CUstream stream) {
  return driver([&] { return run(what, stream); });
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext target, CUdeviceptr from, CUcontext source, size_t bytes) {
  return driver(
      [&] { return run_peer(bytes_at(to), find_context(target), bytes_at(from), find_context(source), bytes); });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext target, CUdeviceptr from, CUcontext source, size_t bytes,
                           CUstream stream) {
  return driver([&] {
    return run_peer(bytes_at(to), find_context(target), bytes_at(from), find_context(source), bytes, stream);
  });
}

CUresult cuMemsetD16(CUdeviceptr to, unsigned short value, size_t count) {
  return driver([&] { return run(words_of(to, value, count)); });
}

CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
  return driver([&] { return run(words_of(to, value, count), stream); });
}

CUresult cuMemsetD32(CUdeviceptr to, unsigned value, size_t count) {
  return driver([&] { return run(words_of(to, value, count)); });
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return driver([&] { return run(words_of(to, value, count), stream); });
}
}
