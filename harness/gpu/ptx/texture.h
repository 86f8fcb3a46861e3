// A texture or surface object is the address of one of these, in device memory.
#pragma once

#include <cstdint>

namespace rankle::ptx {

// In the order of cudaTextureAddressMode and cudaChannelFormatKind.
enum class AddressMode : uint8_t { kWrap, kClamp, kMirror, kBorder };
enum class ChannelKind : uint8_t { kSigned, kUnsigned, kFloat };

struct alignas(32) Texture {
  uint64_t address = 0;
  uint64_t row_pitch = 0;
  uint32_t size[3] = {1, 1, 1};  // In elements. The third counts layers or faces if there are any.
  uint8_t channels = 0, channel_bytes = 0;
  ChannelKind kind = ChannelKind::kSigned;
  bool reads_fractions = false;  // Integers are scaled to at most 1.
  bool interpolates = false;
  bool normalized = false;  // Coordinates run from 0 to 1.
  AddressMode modes[3] = {};
  float border[4] = {};
};

}  // namespace rankle::ptx
