// Texture and surface objects.
#include "gpu/ptx/texture.h"
#include "runtime/entry/cuda/arrays.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

using rankle::ptx::AddressMode;
using rankle::ptx::ChannelKind;
using rankle::ptx::Texture;

cudaError_t set_format(const cudaChannelFormatDesc& format, Texture& texture) {
  if (format.f > cudaChannelFormatKindNone) not_modelled("with a packed, planar or compressed format");
  if (element_bytes(format) == 0) return cudaErrorInvalidChannelDescriptor;
  texture.channel_bytes = format.x / 8;
  texture.channels = element_bytes(format) / texture.channel_bytes;
  texture.kind = static_cast<ChannelKind>(format.f);
  return cudaSuccess;
}

cudaError_t set_resource(const cudaResourceDesc& resource, Texture& texture) {
  const auto set = [&](uint64_t address, cudaExtent extent, uint64_t pitch) {
    texture.address = address;
    texture.row_pitch = pitch;
    texture.size[0] = extent.width;
    texture.size[1] = std::max<size_t>(extent.height, 1);
    texture.size[2] = std::max<size_t>(extent.depth, 1);
    return texture.size[0] != 0 && memory().near(address) != nullptr ? cudaSuccess : cudaErrorInvalidValue;
  };
  if (resource.resType == cudaResourceTypeLinear) {
    const auto& linear = resource.res.linear;
    RANKLE_TRY(set_format(linear.desc, texture));
    return set(address_of(linear.devPtr), {linear.sizeInBytes / element_bytes(linear.desc), 0, 0}, 0);
  }
  if (resource.resType == cudaResourceTypePitch2D) {
    const auto& rows = resource.res.pitch2D;
    RANKLE_TRY(set_format(rows.desc, texture));
    return set(address_of(rows.devPtr), {rows.width, rows.height, 0}, rows.pitchInBytes);
  }
  if (resource.resType != cudaResourceTypeArray) not_modelled("with mipmaps");
  const auto array = find_array(resource.res.array.array);
  if (array == nullptr) return cudaErrorInvalidResourceHandle;
  RANKLE_TRY(set_format(array->format, texture));
  return set(array->address, array->extent, array->extent.width * element_bytes(array->format));
}

// cudaCreateTextureObject's comment says which settings apply to what.
cudaError_t set_sampling(const cudaTextureDesc& sampling, bool is_linear_memory, Texture& texture) {
  if (sampling.sRGB != 0) not_modelled("with sRGB");
  const bool is_float = texture.kind == ChannelKind::kFloat;
  texture.reads_fractions = sampling.readMode == cudaReadModeNormalizedFloat && !is_float;
  if (texture.reads_fractions && texture.channel_bytes == 4) return cudaErrorInvalidNormSetting;
  if (is_linear_memory) {
    texture.modes[0] = AddressMode::kBorder;
    return cudaSuccess;
  }
  texture.interpolates = sampling.filterMode == cudaFilterModeLinear;
  if (texture.interpolates && !is_float && !texture.reads_fractions) return cudaErrorInvalidFilterSetting;
  texture.normalized = sampling.normalizedCoords != 0;
  for (size_t axis = 0; axis < 3; ++axis) {
    const cudaTextureAddressMode mode = sampling.addressMode[axis];
    const bool applies = texture.normalized || mode == cudaAddressModeBorder;
    texture.modes[axis] = applies ? static_cast<AddressMode>(mode) : AddressMode::kClamp;
  }
  std::ranges::copy(sampling.borderColor, texture.border);
  return cudaSuccess;
}

// It outlives its object, since programs destroy objects that queued kernels have yet to use.
cudaError_t publish(const Texture& texture, unsigned long long* object) {
  if (object == nullptr) return cudaErrorInvalidValue;
  const AllocationPtr storage = make_allocation(current_context(), MemoryKind::kDevice, sizeof texture);
  if (storage == nullptr) return cudaErrorMemoryAllocation;
  storage->of_module = true;
  new (bytes_at(storage->range.begin)) Texture(texture);
  return give(object, storage->range.begin);
}

}  // namespace

extern "C" {

cudaError_t cudaCreateTextureObject(cudaTextureObject_t* object, const cudaResourceDesc* resource,
                                    const cudaTextureDesc* sampling, const cudaResourceViewDesc* view) {
  return api([&] {
    if (resource == nullptr || sampling == nullptr) return cudaErrorInvalidValue;
    if (view != nullptr) not_modelled("with a view");
    Texture texture;
    RANKLE_TRY(set_resource(*resource, texture));
    RANKLE_TRY(set_sampling(*sampling, resource->resType == cudaResourceTypeLinear, texture));
    const auto array = resource->resType == cudaResourceTypeArray ? find_array(resource->res.array.array) : nullptr;
    if (array != nullptr && (array->flags & cudaArrayCubemap) != 0)
      std::ranges::fill(texture.modes, AddressMode::kClamp);
    return publish(texture, object);
  });
}

cudaError_t cudaCreateSurfaceObject(cudaSurfaceObject_t* object, const cudaResourceDesc* resource) {
  return api([&] {
    if (resource == nullptr || resource->resType != cudaResourceTypeArray) return cudaErrorInvalidValue;
    Texture surface;
    RANKLE_TRY(set_resource(*resource, surface));
    return publish(surface, object);
  });
}

cudaError_t cudaDestroyTextureObject(cudaTextureObject_t object) {
  return api(
      [&] { return object == 0 || memory().find_live(object) != nullptr ? cudaSuccess : cudaErrorInvalidValue; });
}
}
