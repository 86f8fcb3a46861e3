// Floating-point arithmetic. The 16-bit types are computed as doubles, which hold their sums and products, and then
// rounded. Approximate instructions give the host's more exact result.
#include <cmath>
#include <numbers>

#include "gpu/ptx/instructions/families.h"
#include "gpu/ptx/instructions/lanewise.h"

namespace rankle::ptx {
namespace {

struct Operation {
  Handler handler = nullptr;
  size_t sources = 0;
  bool is_slow = false;
};

// A GPU gives one NaN of f32, whose sign bit is clear. The host's is set, which a radix sort would notice.
float canonical(float value) { return std::isnan(value) ? from_bits<float>(0x7fffffff) : value; }
double canonical(double value) { return value; }

// A NaN loses to a number, and -0 is below +0.
template <class T>
T smaller(T a, T b) {
  using Bits = std::conditional_t<sizeof(T) == sizeof(uint32_t), uint32_t, uint64_t>;
  const Bits least = std::bit_cast<Bits>(a < b ? a : b),
             with_either_sign = std::bit_cast<Bits>(a) | std::bit_cast<Bits>(b);
  const Bits ordered = a == b ? with_either_sign : least;
  return canonical(std::bit_cast<T>(std::isnan(b) ? std::bit_cast<Bits>(a) : ordered));
}

// The Taylor series of 2^x from this term on, divided by x^kTerm.
template <int kTerm>
double series_of_power(double x) {
  constexpr int kLastTerm = 10;
  constexpr double kFactor = [] {
    double factor = 1;
    for (int term = 1; term <= kTerm; ++term) factor *= std::numbers::ln2 / term;
    return factor;
  }();
  if constexpr (kTerm == kLastTerm) {
    return kFactor;
  } else {
    return std::fma(series_of_power<kTerm + 1>(x), x, kFactor);
  }
}

// Softmax and most activations need this one, so it has a form that vectorises. It is exact to 2^-40 before rounding.
float power_of_2(float exponent) {
  constexpr double kRounder = 0x1.8p52;  // The low bits of a sum with it are an integer.
  const double bounded = std::fabs(exponent) > 200 ? std::copysign(200.0F, exponent) : exponent;
  const double shifted = bounded + kRounder;
  const double whole = from_bits<double>((to_bits(shifted) + 1023) << 52);
  return static_cast<float>(series_of_power<0>(bounded - (shifted - kRounder)) * whole);
}
double power_of_2(double exponent) { return std::exp2(exponent); }

template <class T>
Operation find_extreme(Statement& statement) {
  const bool is_min = statement.opcode() == "min";
  if (statement.take("NaN")) {
    return {is_min ? lanewise([](T a, T b) { return std::isunordered(a, b) ? canonical(a + b) : smaller(a, b); })
                   : lanewise([](T a, T b) { return canonical(std::isunordered(a, b) ? a + b : -smaller(-a, -b)); }),
            2};
  }
  return {is_min ? lanewise([](T a, T b) { return smaller(a, b); })
                 : lanewise([](T a, T b) { return canonical(-smaller(-a, -b)); }),
          2};
}

template <class T>
Operation find_operation(Statement& statement) {
  const std::string_view opcode = statement.opcode();
  if (opcode == "add") return {cheap_lanewise([](T a, T b) { return canonical(a + b); }), 2};
  if (opcode == "sub") return {cheap_lanewise([](T a, T b) { return canonical(a - b); }), 2};
  if (opcode == "mul") return {cheap_lanewise([](T a, T b) { return canonical(a * b); }), 2};
  if (opcode == "fma" || opcode == "mad")
    return {cheap_lanewise([](T a, T b, T c) { return canonical(std::fma(a, b, c)); }), 3};
  if (opcode == "min" || opcode == "max") return find_extreme<T>(statement);
  if (opcode == "neg") return {cheap_lanewise([](T a) { return -a; }), 1};
  if (opcode == "abs") return {cheap_lanewise([](T a) { return std::fabs(a); }), 1};
  if (opcode == "copysign") return {lanewise([](T sign, T magnitude) { return std::copysign(magnitude, sign); }), 2};
  if (opcode == "div") return {lanewise([](T a, T b) { return canonical(a / b); }), 2, true};
  if (opcode == "rcp") return {lanewise([](T a) { return canonical(1 / a); }), 1, true};
  if (opcode == "sqrt") return {lanewise([](T a) { return canonical(std::sqrt(a)); }), 1, true};
  if (opcode == "rsqrt")
    return {lanewise([](T a) { return canonical(static_cast<T>(1 / std::sqrt(double{a}))); }), 1, true};
  if (opcode == "sin") return {lane_by_lane([](T a) { return canonical(std::sin(a)); }), 1, true};
  if (opcode == "cos") return {lane_by_lane([](T a) { return canonical(std::cos(a)); }), 1, true};
  if (opcode == "tanh") return {lane_by_lane([](T a) { return canonical(std::tanh(a)); }), 1, true};
  if (opcode == "lg2") return {lane_by_lane([](T a) { return canonical(std::log2(a)); }), 1, true};
  if (opcode == "ex2") return {lanewise([](T a) { return canonical(power_of_2(a)); }), 1, true};
  throw NotModelled("");
}

class FloatStatement {
 public:
  FloatStatement(Decoder& decoder, Statement& statement)
      : decoder_(decoder),
        statement_(statement),
        type_(statement.take_type()),
        element_(type_.element()),
        operation_(element_ == kF32 ? find_operation<float>(statement) : find_operation<double>(statement)),
        rounding_(take_rounding(statement).value_or(Rounding::kNearest)),
        flushes_(statement.take("ftz")),
        saturates_(statement.take("sat")),
        rectifies_(statement.take("relu")) {
    statement.take_one_of({"approx", "full"});
    statement.expect_operands(operation_.sources + 1);
    if (rounding_ == Rounding::kAway || (!is_half() && element_.kind != Kind::kFloat)) throw NotModelled("");
    if (operation_.is_slow) decoder.set_issue_cycles(kSlowIssueCycles);
  }

  void emit() {
    const Row result = decoder_.destination(statement_[0]);
    if (type_.count == 1 && !is_half() && !flushes_ && !saturates_ && !rectifies_) return emit_operation(result, 0);
    Row value = compute_element(0);
    if (type_.count == 2) value = pack(decoder_, value, compute_element(1), element_.bits);
    decoder_.deliver(result, value);
  }

 private:
  bool is_half() const { return element_.bits == 16; }

  void emit_operation(Row result, uint32_t element) {
    decltype(Instruction::rows) rows{result};
    for (size_t index = 1; index <= operation_.sources; ++index) {
      Row value = element_of(decoder_, decoder_.source(statement_[index], type_), element, element_.bits);
      if (flushes_) value = flush_subnormal(decoder_, value, element_);
      rows[index] = is_half() ? to_double(decoder_, value, element_) : value;
    }
    Instruction& instruction = decoder_.emit(operation_.handler, {});
    instruction.rows = rows;
    apply_rounding(instruction, rounding_);
  }

  Row compute_element(uint32_t element) {
    Row value = decoder_.temporary();
    emit_operation(value, element);
    if (is_half() || saturates_ || rectifies_) {
      if (!is_half()) value = to_double(decoder_, value, element_);
      if (saturates_) value = clamp_to_unit(decoder_, value);
      if (rectifies_) value = clamp_negative(decoder_, value);
      value = from_double(decoder_, value, element_, rounding_);
    }
    return flushes_ ? flush_subnormal(decoder_, value, element_) : value;
  }

  Decoder& decoder_;
  Statement& statement_;
  Type type_, element_;
  Operation operation_;
  Rounding rounding_;
  bool flushes_, saturates_, rectifies_;
};

void decode_testp(Decoder& decoder, Statement& statement) {
  constexpr uint32_t kNan = 1 << FP_NAN, kInfinite = 1 << FP_INFINITE, kSubnormal = 1 << FP_SUBNORMAL;
  constexpr uint32_t kNormal = 1 << FP_NORMAL | 1 << FP_ZERO;  // PTX counts zero as normal.
  constexpr uint32_t kClasses[] = {kNormal | kSubnormal, kInfinite, ~kNan, kNan, kNormal, kSubnormal};
  const size_t test = statement.require_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const Type type = statement.take_type();
  if (type != kF32 && type != kF64) throw NotModelled("");
  decoder.emit(
      type == kF32 ? lane_by_lane([](float a, uint32_t classes) { return classes >> std::fpclassify(a) & 1; })
                   : lane_by_lane([](double a, uint32_t classes) { return classes >> std::fpclassify(a) & 1; }),
      {decoder.destination(statement[0]), decoder.source(statement[1], type), decoder.constant(kClasses[test])});
}

}  // namespace

bool decode_float(Decoder& decoder, Statement& statement) {
  if (!statement.has_float_type()) return false;
  if (statement.opcode() == "testp") {
    decode_testp(decoder, statement);
  } else {
    FloatStatement(decoder, statement).emit();
  }
  return true;
}

}  // namespace rankle::ptx
