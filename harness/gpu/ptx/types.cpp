#include "gpu/ptx/types.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

#include "gpu/ptx/errors.h"
#include "gpu/ptx/lexer.h"

namespace rankle::ptx {
namespace {

struct Format {
  int exponent_bits, fraction_bits;
  int padding_bits = 0;
  bool has_infinity = true;

  int smallest_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
  uint32_t sign() const { return 1U << (exponent_bits + fraction_bits); }
  uint32_t nan() const { return sign() - 1; }
  uint32_t largest() const { return has_infinity ? sign() - (1U << fraction_bits) - 1 : nan() - 1; }
};

Format format_of(Type type) {
  switch (type.kind) {
    case Kind::kBrainFloat:
      return {8, 7};
    case Kind::kTensorFloat:
      return {8, 10, 13};
    case Kind::kE4m3:
      return {4, 3, 0, false};
    case Kind::kE5m2:
      return {5, 2};
    default:
      return {5, 10};
  }
}

double power_of_two(int exponent) { return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52); }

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

double round_to_integer(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::kDown:
      return std::floor(value);
    case Rounding::kUp:
      return std::ceil(value);
    case Rounding::kZero:
      return std::trunc(value);
    case Rounding::kAway:
      return std::round(value);
    default:
      return std::rint(value);
  }
}

double widen(uint32_t bits, Type type) {
  const Format format = format_of(type);
  bits >>= format.padding_bits;
  const uint32_t magnitude = bits & format.nan();
  double value = std::numeric_limits<double>::quiet_NaN();
  if (magnitude <= format.largest()) {
    const int step = std::max<int>(magnitude >> format.fraction_bits, 1) - 1;
    value = (magnitude - (step << format.fraction_bits)) *
            power_of_two(step + format.smallest_exponent() - format.fraction_bits);
  } else if (format.has_infinity && magnitude == format.largest() + 1) {
    value = std::numeric_limits<double>::infinity();
  }
  return bits & format.sign() ? -value : value;
}

uint32_t narrow(double value, Type type, Rounding rounding, bool saturate) {
  const Format format = format_of(type);
  if (std::isnan(value)) return format.nan() << format.padding_bits;
  const bool negative = std::signbit(value);
  uint64_t magnitude = format.largest() + 1;
  if (!std::isinf(value)) {
    // Counts units in the last place. A carry out of the fraction lands in the exponent, which is right.
    const int exponent =
        std::max(static_cast<int>(std::bit_cast<uint64_t>(value) >> 52 & 0x7ff) - 1023, format.smallest_exponent());
    const double units = std::fabs(round_to_integer(value * power_of_two(format.fraction_bits - exponent), rounding));
    magnitude = ((exponent - format.smallest_exponent()) << format.fraction_bits) + static_cast<uint64_t>(units);
    saturate |= rounding == Rounding::kZero || rounding == (negative ? Rounding::kUp : Rounding::kDown);
  }
  magnitude = std::min<uint64_t>(magnitude, format.largest() + !saturate);
  return (magnitude | (negative ? format.sign() : 0)) << format.padding_bits;
}

}  // namespace rankle::ptx
