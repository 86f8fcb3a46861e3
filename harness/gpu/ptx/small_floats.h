// Conversions for the floating-point formats that are narrower than f32. With a constant format and rounding they need
// no branch, so that a warp's can be done at once.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "gpu/ptx/types.h"

namespace rankle::ptx {

struct FloatFormat {
  int exponent_bits, fraction_bits;
  int padding_bits = 0;
  bool has_infinity = true;

  constexpr int smallest_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
  constexpr int sign() const { return 1 << (exponent_bits + fraction_bits); }
  constexpr int nan() const { return sign() - 1; }
  constexpr int largest() const { return has_infinity ? sign() - (1 << fraction_bits) - 1 : nan() - 1; }
};

inline constexpr FloatFormat kHalfFormat{5, 10}, kBrainFloatFormat{8, 7};

inline double power_of_two(int64_t exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

inline double round_to_integer(double value, Rounding rounding) {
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

inline double widen(uint32_t bits, FloatFormat format) {
  const auto number = static_cast<int>(bits >> format.padding_bits);
  const int magnitude = number & format.nan();
  const int step = std::max(magnitude >> format.fraction_bits, 1) - 1;
  const double finite = (magnitude - (step << format.fraction_bits)) *
                        power_of_two(step + format.smallest_exponent() - format.fraction_bits);
  const bool is_infinite = format.has_infinity && magnitude == format.largest() + 1;
  const double other = is_infinite ? std::numeric_limits<double>::infinity() : std::numeric_limits<double>::quiet_NaN();
  const double value = magnitude <= format.largest() ? finite : other;
  return (number & format.sign()) != 0 ? -value : value;
}

inline uint32_t narrow(double value, FloatFormat format, Rounding rounding = Rounding::kNearest,
                       bool saturate = false) {
  constexpr int kOfNoNumber = 1024;
  const auto top = static_cast<int>(std::bit_cast<uint64_t>(value) >> 52);
  const bool negative = top >> 11 != 0;
  const int exponent = std::max((top & 0x7ff) - 1023, format.smallest_exponent());
  // Counts units in the last place. A carry out of the fraction lands in the exponent, which is right.
  const double scaled = (exponent == kOfNoNumber ? 0 : value) * power_of_two(format.fraction_bits - exponent);
  const int magnitude = ((exponent - format.smallest_exponent()) << format.fraction_bits) +
                        static_cast<int>(std::fabs(round_to_integer(scaled, rounding)));
  const bool rounds_inwards = rounding == Rounding::kZero || rounding == (negative ? Rounding::kUp : Rounding::kDown);
  const int most = format.largest() + (saturate || (rounds_inwards && exponent != kOfNoNumber) ? 0 : 1);
  const int number = std::min(magnitude, most) | (negative ? format.sign() : 0);
  return static_cast<uint32_t>(std::isnan(value) ? format.nan() : number) << format.padding_bits;
}

}  // namespace rankle::ptx
