// cvt. Floating-point values pass through a double, which holds every value of the narrower types.
#include <xmmintrin.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "gpu/ptx/instructions/families.h"
#include "gpu/ptx/instructions/lanewise.h"
#include "gpu/ptx/small_floats.h"

namespace rankle::ptx {
namespace {

__extension__ using Int128 = __int128;

void run_rounded(Step& step, const Instruction& instruction) {
  constexpr int kRoundingShift = 13;
  _mm_setcsr(_MM_MASK_MASK | instruction.variant << kRoundingShift);
  instruction.inner(step, instruction);
  _mm_setcsr(_MM_MASK_MASK);
}

Row compute_rounded(Decoder& decoder, Handler handler, Row value, Rounding rounding) {
  const Row result = decoder.temporary();
  apply_rounding(decoder.emit(handler, {result, value}), rounding);
  return result;
}

template <class T>
T clamp_to(Int128 value) {
  return std::clamp<Int128>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
}

// Out-of-range values saturate. A NaN gives 0, or only the top bit if either type has 64 bits (PTX ISA, `cvt`).
template <class T>
T double_to_integer(double value, bool from_double) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value)) return from_double || sizeof(T) == 8 ? static_cast<T>(uint64_t{1} << (8 * sizeof(T) - 1)) : 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  return value >= static_cast<double>(Limits::max()) ? Limits::max() : static_cast<T>(value);
}

Handler extend(Type type) {
  return for_any_integer(type, [](auto zero) { return lanewise([](decltype(zero) a) { return a; }); });
}

Handler integer_rounder(Rounding rounding) {
  if (rounding == Rounding::kDown) return lanewise([](double a) { return std::floor(a); });
  if (rounding == Rounding::kUp) return lanewise([](double a) { return std::ceil(a); });
  if (rounding == Rounding::kZero) return lanewise([](double a) { return std::trunc(a); });
  return lanewise([](double a) { return std::rint(a); });
}

class Conversion {
 public:
  Conversion(Decoder& decoder, Statement& statement)
      : decoder_(decoder),
        statement_(statement),
        to_(statement.take_type()),
        from_(statement.take_type()),
        rounding_(take_rounding(statement).value_or(Rounding::kNearest)),
        integer_rounding_(statement.take_one_of({"rni", "rmi", "rpi", "rzi"})),
        flushes_(statement.take("ftz")),
        saturates_(statement.take("sat")),
        stays_finite_(statement.take("satfinite")),
        rectifies_(statement.take("relu")) {}

  void emit() {
    // A packed result comes from a packed source, or from two sources of which the first is the upper half.
    const bool two_sources = to_.count > from_.count;
    statement_.expect_operands(two_sources ? 3 : 2);
    if (from_.count > to_.count || (to_.count > 1 && !(to_.is_float() && from_.is_float()))) throw NotModelled("");
    const Row first = decoder_.source(statement_[1], from_);
    Row value = convert(two_sources ? decoder_.source(statement_[2], from_) : first);
    if (to_.count == 2) {
      value =
          pack(decoder_, value, convert(two_sources ? first : element_of(decoder_, first, 1, from_.bits)), to_.bits);
    }
    decoder_.deliver(decoder_.destination(statement_[0]), value);
  }

 private:
  Row convert(Row value) {
    if (from_.is_float()) return from_float(value);
    value = decoder_.compute(extend(from_), {value});
    return to_.is_float() ? integer_to_float(value) : integer_to_integer(value);
  }

  Row integer_to_integer(Row value) {
    const bool keeps_value = to_.bits == 64 || (to_.bits > from_.bits && !from_.is_signed());
    if (!saturates_) return keeps_value ? value : decoder_.compute(extend(to_), {value});
    const Handler clamp = for_any_integer(to_, [](auto zero) {
      return lane_by_lane([](uint64_t a, bool is_signed) {
        return clamp_to<decltype(zero)>(is_signed ? Int128{static_cast<int64_t>(a)} : Int128{a});
      });
    });
    return decoder_.compute(clamp, {value, decoder_.constant(from_.is_signed())});
  }

  Row integer_to_float(Row value) {
    if (to_ == kF32 && !saturates_) {  // Directly, since a 64-bit integer would be rounded twice.
      return compute_rounded(decoder_,
                             from_.is_signed() ? lanewise([](int64_t a) { return static_cast<float>(a); })
                                               : lanewise([](uint64_t a) { return static_cast<float>(a); }),
                             value, rounding_);
    }
    return to_float(compute_rounded(decoder_,
                                    from_.is_signed() ? lanewise([](int64_t a) { return static_cast<double>(a); })
                                                      : lanewise([](uint64_t a) { return static_cast<double>(a); }),
                                    value, rounding_));
  }

  Row from_float(Row value) {
    if (flushes_ && from_ == kF32) value = flush_subnormal(decoder_, value, from_);
    value = to_double(decoder_, value, from_.element());
    if (integer_rounding_) {
      value = decoder_.compute(integer_rounder(static_cast<Rounding>(*integer_rounding_)), {value});
    }
    if (to_.is_float()) return to_float(value);
    const Handler clamp = for_any_integer(to_, [](auto zero) {
      return lanewise([](double a, bool is_double) { return double_to_integer<decltype(zero)>(a, is_double); });
    });
    return decoder_.compute(clamp, {value, decoder_.constant(from_ == kF64)});
  }

  Row to_float(Row value) {
    if (saturates_) value = clamp_to_unit(decoder_, value);
    if (rectifies_) value = clamp_negative(decoder_, value);
    value = from_double(decoder_, value, to_.element(), rounding_, stays_finite_);
    return flushes_ && to_ == kF32 ? flush_subnormal(decoder_, value, to_) : value;
  }

  Decoder& decoder_;
  Statement& statement_;
  Type to_, from_;
  Rounding rounding_;
  std::optional<size_t> integer_rounding_;
  bool flushes_, saturates_, stays_finite_, rectifies_;
};

}  // namespace

std::optional<Rounding> take_rounding(Statement& statement) {
  const auto index = statement.take_one_of({"rn", "rm", "rp", "rz", "rna"});
  return index ? std::optional(static_cast<Rounding>(*index)) : std::nullopt;
}

void apply_rounding(Instruction& instruction, Rounding rounding) {
  if (rounding == Rounding::kNearest) return;
  if (rounding == Rounding::kAway) throw NotModelled("");
  instruction.inner = std::exchange(instruction.run, run_rounded);
  instruction.variant = static_cast<uint32_t>(rounding);
}

Row to_double(Decoder& decoder, Row value, Type type) {
  if (type == kF64) return value;
  if (type == kF32) return decoder.compute(lanewise([](float a) { return double{a}; }), {value});
  if (type.kind == Kind::kFloat)
    return decoder.compute(lanewise([](uint32_t a) { return widen(a, kHalfFormat); }), {value});
  if (type.kind == Kind::kBrainFloat)
    return decoder.compute(lanewise([](uint32_t a) { return widen(a, kBrainFloatFormat); }), {value});
  return decoder.compute(lane_by_lane([](uint32_t a, Kind kind) { return widen(a, Type{kind}); }),
                         {value, decoder.constant(to_bits(type.kind))});
}

Row from_double(Decoder& decoder, Row value, Type type, Rounding rounding, bool saturate) {
  if (type == kF64) return value;
  if (type == kF32)
    return compute_rounded(decoder, lanewise([](double a) { return static_cast<float>(a); }), value, rounding);
  if (type.bits == 16 && rounding == Rounding::kNearest && !saturate) {
    return decoder.compute(type.kind == Kind::kFloat ? lanewise([](double a) { return narrow(a, kHalfFormat); })
                                                     : lanewise([](double a) { return narrow(a, kBrainFloatFormat); }),
                           {value});
  }
  return decoder.compute(
      lane_by_lane([](double a, Kind kind, Rounding mode, bool finite) { return narrow(a, Type{kind}, mode, finite); }),
      {value, decoder.constant(to_bits(type.kind)), decoder.constant(to_bits(rounding)), decoder.constant(saturate)});
}

Row flush_subnormal(Decoder& decoder, Row value, Type type) {
  const uint32_t exponent_bits = type == kF64 ? 11 : type == kF32 || type.kind == Kind::kBrainFloat ? 8 : 5;
  const uint64_t sign = uint64_t{1} << (type.bits - 1);
  return decoder.compute(
      lanewise([](uint64_t a, uint64_t exponent, uint64_t keep) { return a & exponent ? a : a & keep; }),
      {value, decoder.constant(sign - (sign >> exponent_bits)), decoder.constant(sign)});
}

Row clamp_to_unit(Decoder& decoder, Row value) {
  return decoder.compute(lanewise([](double a) { return a > 0 ? std::min(a, 1.0) : 0.0; }), {value});
}

Row clamp_negative(Decoder& decoder, Row value) {
  return decoder.compute(lanewise([](double a) { return a <= 0 ? 0.0 : a; }), {value});
}

bool decode_convert(Decoder& decoder, Statement& statement) {
  if (statement.opcode() != "cvt") return false;
  Conversion(decoder, statement).emit();
  return true;
}

}  // namespace rankle::ptx
