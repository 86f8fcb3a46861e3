// PTX's fundamental types, and numbers written in them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace rankle::ptx {

enum class Kind : uint8_t { kBits, kUnsigned, kSigned, kPredicate, kFloat, kBrainFloat, kTensorFloat, kE4m3, kE5m2 };

struct Type {
  Kind kind = Kind::kBits;
  uint8_t bits = 64;  // Of one element.
  uint8_t count = 1;  // 2 for packed types such as f16x2.

  uint32_t bytes() const { return bits * count / 8; }
  bool is_float() const { return kind >= Kind::kFloat; }
  bool is_signed() const { return kind == Kind::kSigned; }
  bool is_integer() const { return kind <= Kind::kSigned && count == 1; }
  Type element() const { return {kind, bits, 1}; }
  bool operator==(const Type&) const = default;
};

inline constexpr Type kB32{Kind::kBits, 32}, kB64{Kind::kBits, 64}, kS32{Kind::kSigned, 32};
inline constexpr Type kF32{Kind::kFloat, 32}, kF64{Kind::kFloat, 64}, kPredicate{Kind::kPredicate, 8};

// `name` has no leading dot.
std::optional<Type> parse_type(std::string_view name);

// The bits of a literal as a value of `type`. Throws Malformed.
uint64_t parse_literal(std::string_view token, bool negative, Type type);

// In the order of the rounding field of x86's MXCSR register. kAway is round to nearest with ties away from zero.
enum class Rounding : uint8_t { kNearest, kDown, kUp, kZero, kAway };

// Conversions for the floating-point types that are narrower than f32.
double widen(uint32_t bits, Type type);
uint32_t narrow(double value, Type type, Rounding rounding = Rounding::kNearest, bool saturate = false);

}  // namespace rankle::ptx
