#include "gpu/ptx/types.h"

#include <algorithm>
#include <bit>
#include <charconv>

#include "gpu/ptx/errors.h"
#include "gpu/ptx/lexer.h"
#include "gpu/ptx/small_floats.h"

namespace rankle::ptx {
namespace {

FloatFormat format_of(Type type) {
  switch (type.kind) {
    case Kind::kBrainFloat:
      return kBrainFloatFormat;
    case Kind::kTensorFloat:
      return {8, 10, 13};
    case Kind::kE4m3:
      return {4, 3, 0, false};
    case Kind::kE5m2:
      return {5, 2};
    default:
      return kHalfFormat;
  }
}

uint64_t float_bits(double value, Type type) {
  if (type.bits == 32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  return type.bits == 64 ? std::bit_cast<uint64_t>(value) : narrow(value, type);
}

}  // namespace

std::optional<Type> parse_type(std::string_view name) {
  if (name == "pred") return kPredicate;
  uint8_t count = 1;
  if (name.ends_with("x2")) {
    count = 2;
    name.remove_suffix(2);
  }
  if (name == "bf16") return Type{Kind::kBrainFloat, 16, count};
  if (name == "e4m3") return Type{Kind::kE4m3, 8, count};
  if (name == "e5m2") return Type{Kind::kE5m2, 8, count};
  if (name == "tf32" && count == 1) return Type{Kind::kTensorFloat, 32};
  if (name.empty()) return std::nullopt;
  const std::string_view width = name.substr(1);
  const uint8_t bits = width == "8" ? 8 : width == "16" ? 16 : width == "32" ? 32 : width == "64" ? 64 : 0;
  if (bits == 0 || bits * count > 64) return std::nullopt;
  if (name[0] == 'b') return Type{Kind::kBits, bits, count};
  if (name[0] == 'u') return Type{Kind::kUnsigned, bits, count};
  if (name[0] == 's') return Type{Kind::kSigned, bits, count};
  if (name[0] == 'f' && bits > 8) return Type{Kind::kFloat, bits, count};
  return std::nullopt;
}

uint64_t parse_literal(std::string_view token, bool negative, Type type) {
  const char prefix = token.size() > 2 && token[0] == '0' ? token[1] | 0x20 : 0;
  double value = 0;
  if (prefix == 'f' || prefix == 'd') {
    const uint64_t bits = parse_integer(std::string("0x").append(token.substr(2)));
    const uint32_t bytes = prefix == 'f' ? 4 : 8;
    if (type.bytes() == bytes && !negative) return bits;  // Keeps the payload of a NaN.
    value = bytes == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits)) : std::bit_cast<double>(bits);
  } else if (prefix != 'x' && token.find_first_of(".eE") != std::string_view::npos) {
    if (std::from_chars(token.begin(), token.end(), value).ptr != token.end()) {
      throw Malformed("expected a number, found " + quoted(token));
    }
  } else {
    const uint64_t integer = parse_integer(token);
    if (type == kPredicate) return integer != 0;
    if (type != kF32 && type != kF64) return negative ? -integer : integer;
    value = static_cast<double>(integer);
  }
  return float_bits(negative ? -value : value, type);
}

double widen(uint32_t bits, Type type) { return widen(bits, format_of(type)); }

uint32_t narrow(double value, Type type, Rounding rounding, bool saturate) {
  return narrow(value, format_of(type), rounding, saturate);
}

}  // namespace rankle::ptx
