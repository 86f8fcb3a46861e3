#include "runtime/entry/cuda/arrays.h"

#include <algorithm>

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

using Arrays = Handles<cudaArray_const_t, std::shared_ptr<Array>>;

constexpr size_t kLongestSide = 131072;

Extent bytes_extent(const Array& array) {
  return {array.extent.width * element_bytes(array.format), std::max<size_t>(array.extent.height, 1),
          std::max<size_t>(array.extent.depth, 1)};
}

cudaError_t make_array(cudaArray_t* handle, const cudaChannelFormatDesc* format, cudaExtent extent, unsigned flags) {
  if (handle == nullptr || format == nullptr || extent.width == 0) return cudaErrorInvalidValue;
  if (format->f > cudaChannelFormatKindNone) not_modelled("with a packed, planar or compressed format");
  if (element_bytes(*format) == 0) return cudaErrorInvalidChannelDescriptor;
  if ((flags & (cudaArraySparse | cudaArrayDeferredMapping)) != 0) not_modelled("without memory of its own");
  const bool is_layered = (flags & cudaArrayLayered) != 0;
  const bool is_cube = extent.width == extent.height && (is_layered ? extent.depth % 6 == 0 : extent.depth == 6);
  if (std::max({extent.width, extent.height, extent.depth}) > kLongestSide ||
      (is_layered ? extent.depth == 0 : extent.depth != 0 && extent.height == 0) ||
      ((flags & cudaArrayCubemap) != 0 && !is_cube)) {
    return cudaErrorInvalidValue;
  }
  Array array{0, *format, extent, flags};
  const Extent size = bytes_extent(array);
  RANKLE_TRY(allocate(MemoryKind::kDevice, size.width * size.height * size.depth, 0, array.address));
  return give(handle, const_cast<cudaArray_t>(Arrays::add(std::make_shared<Array>(array))));
}

// `at.x` is in bytes.
cudaError_t place_in(cudaArray_const_t handle, cudaPos at, const Extent& extent, Place& place) {
  const auto array = find_array(handle);
  if (array == nullptr) return cudaErrorInvalidResourceHandle;
  const Extent whole = bytes_extent(*array);
  const auto fits = [](uint64_t start, uint64_t count, uint64_t room) {
    return start <= room && count <= room - start;
  };
  if (!fits(at.x, extent.width, whole.width) || !fits(at.y, extent.height, whole.height) ||
      !fits(at.z, extent.depth, whole.depth)) {
    return cudaErrorInvalidValue;
  }
  place = {array->address + (at.z * whole.height + at.y) * whole.width + at.x, whole.width, whole.width * whole.height};
  return cudaSuccess;
}

// An array, and where in it a copy starts.
struct Corner {
  cudaArray_const_t array;
  size_t x_bytes, y;
};

// `other` is the side that is no array. A stream makes the call asynchronous.
cudaError_t copy_array(bool to_array, const Place& in_array, const Place& other, const Extent& extent,
                       cudaMemcpyKind kind, std::optional<cudaStream_t> stream) {
  const Copy what{to_array ? in_array : other, to_array ? other : in_array, extent, kind};
  return with_stream(stream.value_or(nullptr), [&](Stream& on) { return copy(what, on, stream.has_value()); });
}

cudaError_t copy_rows(bool to_array, Corner corner, const Place& other, const Extent& extent, cudaMemcpyKind kind,
                      std::optional<cudaStream_t> stream = {}) {
  Place place;
  RANKLE_TRY(place_in(corner.array, {corner.x_bytes, corner.y, 0}, extent, place));
  return copy_array(to_array, place, other, extent, kind, stream);
}

// The bytes run on from one row to the next.
cudaError_t copy_run(bool to_array, Corner corner, const void* other, size_t bytes, cudaMemcpyKind kind,
                     std::optional<cudaStream_t> stream = {}) {
  Place place;
  RANKLE_TRY(place_in(corner.array, {corner.x_bytes, corner.y, 0}, {}, place));
  if (bytes > find_array(corner.array)->address + place.layer_pitch - place.address) return cudaErrorInvalidValue;
  return copy_array(to_array, place, {address_of(other)}, {bytes}, kind, stream);
}

}  // namespace

namespace rankle::cuda {

std::shared_ptr<Array> find_array(cudaArray_const_t handle) { return Arrays::find(handle); }

uint32_t element_bytes(const cudaChannelFormatDesc& format) {
  const int bits = format.x;
  const bool is_whole = (bits == 8 && format.f != cudaChannelFormatKindFloat) || bits == 16 || bits == 32;
  const bool is_even =
      format.z == format.w && (format.y == 0 ? format.z == 0 : format.y == bits) && (format.z == 0 || format.z == bits);
  return is_whole && is_even && format.f <= cudaChannelFormatKindFloat ? (bits + format.y + 2 * format.z) / 8 : 0;
}

// The extent and an array's position are in its elements.
cudaError_t place_arrays(const cudaMemcpy3DParms& parameters, Copy& copy) {
  const auto array = find_array(parameters.srcArray != nullptr ? parameters.srcArray : parameters.dstArray);
  if (array == nullptr) return cudaErrorInvalidResourceHandle;
  const uint32_t bytes = element_bytes(array->format);
  copy.extent.width *= bytes;
  const auto place = [&](cudaArray_const_t handle, const cudaPitchedPtr& other, cudaPos at, Place& side) {
    if (handle == nullptr) return cudaSuccess;
    return other.ptr != nullptr ? cudaErrorInvalidValue
                                : place_in(handle, {at.x * bytes, at.y, at.z}, copy.extent, side);
  };
  RANKLE_TRY(place(parameters.srcArray, parameters.srcPtr, parameters.srcPos, copy.from));
  return place(parameters.dstArray, parameters.dstPtr, parameters.dstPos, copy.to);
}

}  // namespace rankle::cuda

extern "C" {

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind kind) {
  return {x, y, z, w, kind};
}

cudaError_t cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* format, size_t width, size_t height,
                            unsigned flags) {
  return api([&] { return make_array(array, format, {width, height, 0}, flags); });
}

cudaError_t cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* format, cudaExtent extent,
                              unsigned flags) {
  return api([&] { return make_array(array, format, extent, flags); });
}

cudaError_t cudaFreeArray(cudaArray_t array) {
  return api([&] {
    const auto found = Arrays::take(array);
    if (found == nullptr) return array == nullptr ? cudaSuccess : cudaErrorInvalidResourceHandle;
    return free_device(found->address);
  });
}

cudaError_t cudaArrayGetInfo(cudaChannelFormatDesc* format, cudaExtent* extent, unsigned* flags, cudaArray_t array) {
  return api([&] {
    const auto found = find_array(array);
    if (found == nullptr) return cudaErrorInvalidResourceHandle;
    give_if_asked(format, found->format);
    give_if_asked(extent, found->extent);
    give_if_asked(flags, found->flags);
    return cudaSuccess;
  });
}

cudaError_t cudaGetChannelDesc(cudaChannelFormatDesc* format, cudaArray_const_t array) {
  return api([&] {
    const auto found = find_array(array);
    return found != nullptr ? give(format, found->format) : cudaErrorInvalidResourceHandle;
  });
}

cudaError_t cudaMemcpy2DToArray(cudaArray_t to, size_t x, size_t y, const void* from, size_t pitch, size_t width,
                                size_t height, cudaMemcpyKind kind) {
  return api([&] { return copy_rows(true, {to, x, y}, {address_of(from), pitch}, {width, height}, kind); });
}

cudaError_t cudaMemcpy2DToArrayAsync(cudaArray_t to, size_t x, size_t y, const void* from, size_t pitch, size_t width,
                                     size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  return api([&] { return copy_rows(true, {to, x, y}, {address_of(from), pitch}, {width, height}, kind, stream); });
}

cudaError_t cudaMemcpy2DFromArray(void* to, size_t pitch, cudaArray_const_t from, size_t x, size_t y, size_t width,
                                  size_t height, cudaMemcpyKind kind) {
  return api([&] { return copy_rows(false, {from, x, y}, {address_of(to), pitch}, {width, height}, kind); });
}

cudaError_t cudaMemcpy2DFromArrayAsync(void* to, size_t pitch, cudaArray_const_t from, size_t x, size_t y, size_t width,
                                       size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  return api([&] { return copy_rows(false, {from, x, y}, {address_of(to), pitch}, {width, height}, kind, stream); });
}

cudaError_t cudaMemcpyToArray(cudaArray_t to, size_t x, size_t y, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return api([&] { return copy_run(true, {to, x, y}, from, bytes, kind); });
}

cudaError_t cudaMemcpyFromArray(void* to, cudaArray_const_t from, size_t x, size_t y, size_t bytes,
                                cudaMemcpyKind kind) {
  return api([&] { return copy_run(false, {from, x, y}, to, bytes, kind); });
}
}
