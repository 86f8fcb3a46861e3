// tex, suld and sust. Addressing and filtering follow the CUDA programming guide's "Texture Fetching".
#include "gpu/ptx/texture.h"

#include <algorithm>
#include <cmath>

#include "gpu/ptx/instructions/families.h"
#include "gpu/ptx/instructions/lanewise.h"
#include "gpu/ptx/memory.h"

namespace rankle::ptx {
namespace {

using Texel = std::array<uint32_t, 4>;
using Position = std::array<int64_t, 3>;

// In Instruction::variant. The instruction's list of rows has the object, the coordinates, and then the values.
struct Geometry {
  uint8_t dimensions = 0;
  bool is_layered = false;  // The layer is the first coordinate.
  bool is_cube = false;
  bool has_float_coordinates = false;

  size_t coordinates() const { return dimensions + is_layered; }
};

Texture read_texture(Step& step, uint32_t lane, uint64_t object) {
  Accessor accessor(step, Space::kGlobal, Access::kRead, alignof(Texture));
  std::array<std::byte, sizeof(Texture)> bytes;
  for (size_t at = 0; at < bytes.size(); at += alignof(Texture)) {
    std::memcpy(&bytes[at], accessor.locate(lane, object + at), alignof(Texture));
  }
  const auto texture = std::bit_cast<Texture>(bytes);
  const auto is_1_2_or_4 = [](uint8_t count) { return count == 1 || count == 2 || count == 4; };
  if (!is_1_2_or_4(texture.channels) || !is_1_2_or_4(texture.channel_bytes) ||
      std::ranges::count(texture.size, 0) > 0) {
    throw Stop{Status::kFault, "it uses a handle that is no texture or surface object", lane};
  }
  return texture;
}

// Calls visit(lane, texture) for each lane. Nearly always, all use one object.
template <class Visit>
void for_each_user(Step& step, Row objects, Visit visit) {
  std::optional<uint64_t> object;
  Texture texture;
  for_each_lane(step.mask, [&](uint32_t lane) {
    if (object != step.in(objects)[lane]) texture = read_texture(step, lane, *(object = step.in(objects)[lane]));
    visit(lane, texture);
  });
}

uint64_t row_address(const Texture& texture, const Position& at) {
  return texture.address + (at[2] * texture.size[1] + at[1]) * texture.row_pitch;
}

// Whatever is not finite, or too large to count in, lies far outside.
int64_t floor_of(float value) { return std::isnan(value) ? 0 : std::floor(std::clamp(value, -1e15F, 1e15F)); }

// False if the index is in the border.
bool confine(int64_t& index, int64_t size, AddressMode mode) {
  if (index >= 0 && index < size) return true;
  if (mode == AddressMode::kClamp) {
    index = std::clamp<int64_t>(index, 0, size - 1);
  } else {
    const int64_t period = mode == AddressMode::kWrap ? size : 2 * size;
    index = (index % period + period) % period;
    if (index >= size) index = period - 1 - index;
  }
  return mode != AddressMode::kBorder;
}

uint32_t read_channel(const Texture& texture, const std::byte* place) {
  const uint32_t bits = 8 * texture.channel_bytes;
  const uint32_t value = bits == 32 ? load<uint32_t>(place) : bits == 16 ? load<uint16_t>(place) : load<uint8_t>(place);
  if (bits == 32) return value;
  if (texture.kind == ChannelKind::kFloat) return to_bits(static_cast<float>(widen(value, {Kind::kFloat, 16})));
  const bool is_signed = texture.kind == ChannelKind::kSigned;
  const int32_t number = is_signed ? static_cast<int32_t>(value << (32 - bits)) >> (32 - bits) : value;
  if (!texture.reads_fractions) return number;
  return to_bits(std::max(static_cast<float>(number) / static_cast<float>((1 << (bits - is_signed)) - 1), -1.0F));
}

class Sampler {
 public:
  Sampler(Step& step, const Texture& texture, uint32_t lane)
      : texture_(texture),
        accessor_(step, Space::kGlobal, Access::kRead, texture.channels * texture.channel_bytes),
        lane_(lane) {}

  Texel fetch(Position at) {
    Texel texel{};
    for (size_t axis = 0; axis < at.size(); ++axis) {
      if (!confine(at[axis], texture_.size[axis], texture_.modes[axis])) return std::bit_cast<Texel>(texture_.border);
    }
    const uint64_t offset = at[0] * texture_.channels * texture_.channel_bytes;
    const std::byte* place = accessor_.locate(lane_, row_address(texture_, at) + offset);
    for (size_t channel = 0; channel < texture_.channels; ++channel) {
      texel[channel] = read_channel(texture_, place + channel * texture_.channel_bytes);
    }
    return texel;
  }

  // The coordinates are in elements. Weights have eight bits.
  Texel sample(std::span<const float> coordinates, int64_t layer) {
    Position first{0, 0, layer};
    float weights[3] = {};
    for (size_t axis = 0; axis < coordinates.size(); ++axis) {
      const float coordinate = coordinates[axis] - (texture_.interpolates ? 0.5F : 0);
      first[axis] = floor_of(coordinate);
      weights[axis] = std::rint((coordinate - std::floor(coordinate)) * 256) / 256;
    }
    if (!texture_.interpolates) return fetch(first);
    std::array<float, 4> sum{};
    for (uint32_t corner = 0; corner < 1U << coordinates.size(); ++corner) {
      Position at = first;
      float weight = 1;
      for (size_t axis = 0; axis < coordinates.size(); ++axis) {
        at[axis] += corner >> axis & 1;
        weight *= corner >> axis & 1 ? weights[axis] : 1 - weights[axis];
      }
      if (weight == 0) continue;
      const Texel texel = fetch(at);
      for (size_t channel = 0; channel < sum.size(); ++channel)
        sum[channel] += weight * from_bits<float>(texel[channel]);
    }
    return std::bit_cast<Texel>(sum);
  }

 private:
  const Texture& texture_;
  Accessor accessor_;
  uint32_t lane_;
};

// Turns a direction into coordinates from 0 to 1 on the face that it returns.
uint32_t project_on_cube(std::array<float, 3>& coordinates) {
  const auto [x, y, z] = coordinates;
  const bool along_x = std::fabs(x) > std::fabs(y) && std::fabs(x) > std::fabs(z);
  const uint32_t axis = along_x ? 0 : std::fabs(y) > std::fabs(z) ? 1 : 2;
  const uint32_t face = 2 * axis + (coordinates[axis] < 0);
  const float s[] = {-z, z, x, x, x, -x}, t[] = {-y, -y, z, -z, -y, -y}, major = std::fabs(coordinates[axis]);
  coordinates = {(s[face] / major + 1) / 2, (t[face] / major + 1) / 2};
  return face;
}

void sample_texture(Step& step, const Instruction& instruction) {
  const auto geometry = std::bit_cast<Geometry>(instruction.variant);
  const std::span<const Row> rows = step.machine.code.row_lists[instruction.immediate];
  for_each_user(step, rows[0], [&](uint32_t lane, const Texture& texture) {
    const auto coordinate = [&](size_t axis) { return step.in(rows[1 + geometry.is_layered + axis])[lane]; };
    const uint32_t faces = geometry.is_cube ? 6 : 1, last_layer = texture.size[2] / faces - 1;
    int64_t layer = geometry.is_layered ? std::min<uint32_t>(step.in(rows[1])[lane], last_layer) * faces : 0;
    Sampler sampler(step, texture, lane);
    Texel texel;
    if (geometry.has_float_coordinates) {
      std::array<float, 3> at{};
      for (size_t axis = 0; axis < geometry.dimensions; ++axis) at[axis] = from_bits<float>(coordinate(axis));
      if (geometry.is_cube) layer += project_on_cube(at);
      for (size_t axis = 0; axis < at.size() && (texture.normalized || geometry.is_cube); ++axis) {
        at[axis] *= static_cast<float>(texture.size[axis]);
      }
      texel = sampler.sample(std::span(at).first(geometry.dimensions - geometry.is_cube), layer);
    } else {
      Position at{0, 0, layer};
      for (size_t axis = 0; axis < geometry.dimensions; ++axis) at[axis] = from_bits<int32_t>(coordinate(axis));
      texel = sampler.fetch(at);
    }
    for (size_t channel = 0; channel < texel.size(); ++channel) step.out(rows.last(4)[channel])[lane] = texel[channel];
  });
}

enum class OutOfRange : uint8_t { kTrap, kClamp, kZero };

// The first coordinate is in bytes. rows: the bytes of one value, and an OutOfRange.
template <Access kAccess>
void access_surface(Step& step, const Instruction& instruction) {
  const auto geometry = std::bit_cast<Geometry>(instruction.variant);
  const std::span<const Row> rows = step.machine.code.row_lists[instruction.immediate];
  const std::span<const Row> values = rows.subspan(1 + geometry.coordinates());
  const uint32_t value_bytes = step.in(instruction.rows[0])[0], bytes = value_bytes * values.size();
  const auto policy = from_bits<OutOfRange>(step.in(instruction.rows[1])[0]);
  Accessor accessor(step, Space::kGlobal, kAccess, bytes);
  for_each_user(step, rows[0], [&](uint32_t lane, const Texture& surface) {
    const auto coordinate = [&](size_t index) { return from_bits<int32_t>(step.in(rows[1 + index])[lane]); };
    Position at{0, 0, geometry.is_layered ? coordinate(0) : 0};
    for (size_t axis = 0; axis < geometry.dimensions; ++axis) at[axis] = coordinate(geometry.is_layered + axis);
    const Position last{int64_t{surface.size[0]} * surface.channels * surface.channel_bytes - bytes,
                        surface.size[1] - 1, surface.size[2] - 1};
    const Position wanted = at;
    for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = std::max<int64_t>(std::min(at[axis], last[axis]), 0);
    if (at != wanted && policy == OutOfRange::kTrap) throw Stop{Status::kFault, "it goes outside a surface", lane};
    const bool is_skipped = at != wanted && policy == OutOfRange::kZero;
    std::byte* place = is_skipped ? nullptr : accessor.locate(lane, row_address(surface, at) + at[0]);
    for (size_t index = 0; index < values.size(); ++index) {
      if constexpr (kAccess == Access::kRead) {
        uint64_t& value = step.out(values[index])[lane] = 0;
        if (place) std::memcpy(&value, place + index * value_bytes, value_bytes);
      } else if (place) {
        std::memcpy(place + index * value_bytes, &step.in(values[index])[lane], value_bytes);
        ++step.machine.changes;
      }
    }
  });
}

Geometry take_geometry(Statement& statement) {
  constexpr Geometry kGeometries[] = {{1}, {2}, {3}, {1, true}, {2, true}, {3, false, true}, {3, true, true}};
  return kGeometries[statement.require_one_of({"1d", "2d", "3d", "a1d", "a2d", "cube", "acube"})];
}

Instruction& emit_with_coordinates(Decoder& decoder, Handler handler, Geometry geometry, const Operand& where,
                                   const std::vector<Row>& values) {
  if (where.items.size() < geometry.coordinates() || !decoder.is_register(Operand{.text = where.text})) {
    throw NotModelled("only texture and surface objects are, and not references");
  }
  std::vector<Row> rows{decoder.source({.text = where.text})};
  for (size_t index = 0; index < geometry.coordinates(); ++index) {
    const bool is_float = geometry.has_float_coordinates && index >= geometry.is_layered;
    rows.push_back(decoder.source(where.items[index], is_float ? kF32 : kS32));
  }
  rows.insert(rows.end(), values.begin(), values.end());
  auto& lists = decoder.linker().output().row_lists;
  Instruction& instruction = decoder.emit(handler, {});
  instruction.variant = std::bit_cast<uint32_t>(geometry);
  instruction.immediate = lists.size();
  lists.push_back(std::move(rows));
  return instruction;
}

// No texture has mipmaps, so the level of detail does not matter.
void decode_tex(Decoder& decoder, Statement& statement) {
  statement.take("base");
  statement.expect_operands(statement.take("level") ? 3 : 2);
  Geometry geometry = take_geometry(statement);
  if (!statement.take("v4") || statement.take_type().bits != 32) throw NotModelled("");
  geometry.has_float_coordinates = statement.take_type() == kF32;
  emit_with_coordinates(decoder, sample_texture, geometry, statement[1], destinations(decoder, statement[0], 4));
}

void decode_surface_access(Decoder& decoder, Statement& statement, bool is_store) {
  statement.require_one_of({"b"});
  take_cache_hints(statement);
  const Geometry geometry = take_geometry(statement);
  const auto vector = statement.take_one_of({"v2", "v4"});
  const size_t count = vector ? 2 << *vector : 1;
  const Row bytes = decoder.constant(statement.take_type().bytes());
  const Row policy = decoder.constant(statement.require_one_of({"trap", "clamp", "zero"}));
  std::vector<Row> values = is_store ? std::vector<Row>() : destinations(decoder, statement[0], count);
  for (size_t index = 0; is_store && index < statement[1].elements().size(); ++index) {
    values.push_back(decoder.source(statement[1].elements()[index]));
  }
  if (values.size() != count || geometry.is_cube) throw NotModelled("");
  const Handler handler = is_store ? access_surface<Access::kWrite> : access_surface<Access::kRead>;
  emit_with_coordinates(decoder, handler, geometry, statement[is_store ? 0 : 1], values).rows = {bytes, policy};
}

}  // namespace

bool decode_texture(Decoder& decoder, Statement& statement) {
  const std::string_view opcode = statement.opcode();
  if (opcode == "tex") {
    decode_tex(decoder, statement);
  } else if (opcode == "suld" || opcode == "sust") {
    decode_surface_access(decoder, statement, opcode == "sust");
  } else {
    return false;
  }
  return true;
}

}  // namespace rankle::ptx
