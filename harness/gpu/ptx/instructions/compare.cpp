// Comparison and selection.
#include <algorithm>
#include <functional>
#include <limits>

#include "gpu/ptx/instructions/families.h"
#include "gpu/ptx/instructions/lanewise.h"

namespace rankle::ptx {
namespace {

// A comparison is the set of outcomes for which it is true.
constexpr uint32_t kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8;

uint32_t take_comparison(Statement& statement) {
  if (const auto index = statement.take_one_of(
          {"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"})) {
    return *index + 1;
  }
  constexpr uint32_t kUnsigned[] = {kLess, kLess | kEqual, kGreater, kGreater | kEqual};
  return kUnsigned[statement.require_one_of({"lo", "ls", "hi", "hs"})];
}

// Narrow integers keep their order as 64-bit ones, which vector instructions compare where they lie.
template <class T>
auto comparable(uint64_t bits) {
  if constexpr (!std::is_integral_v<T> || sizeof(T) == sizeof bits) {
    return from_bits<T>(bits);
  } else {
    return static_cast<int64_t>(std::is_signed_v<T> ? bits << (64 - 8 * sizeof(T))
                                                    : bits & std::numeric_limits<T>::max());
  }
}

template <class T, class Holds>
Handler comparison() {
  return lanewise([](uint64_t x, uint64_t y, uint64_t opposite) {
    return opposite ^ -uint64_t{Holds()(comparable<T>(x), comparable<T>(y))};
  });
}

// Every comparison is one of these or its opposite, with the operands in one order or the other.
template <class T>
void emit_comparison_as(Decoder& decoder, Row result, Row a, Row b, uint32_t outcomes) {
  const uint32_t all = std::is_integral_v<T> ? kLess | kEqual | kGreater : kLess | kEqual | kGreater | kUnordered;
  const bool is_opposite = (outcomes & (std::is_integral_v<T> ? kGreater : kUnordered)) != 0;
  outcomes = (is_opposite ? ~outcomes : outcomes) & all;
  if (outcomes == kGreater || outcomes == (kGreater | kEqual)) {
    std::swap(a, b);
    outcomes ^= kGreater | kLess;
  }
  Handler handler = lane_by_lane([](T x, T y, uint64_t opposite, uint32_t wanted) {
    return opposite ^ ((wanted & (x < y ? kLess : x == y ? kEqual : x > y ? kGreater : kUnordered)) != 0 ? 1 : 0);
  });
  if (outcomes == kLess) handler = comparison<T, std::less<>>();
  if (outcomes == kEqual) handler = comparison<T, std::equal_to<>>();
  if (outcomes == (kLess | kEqual)) handler = comparison<T, std::less_equal<>>();
  decoder.emit(handler, {result, a, b, decoder.constant(is_opposite ? 1 : 0), decoder.constant(outcomes)});
}

void emit_comparison(Decoder& decoder, Row result, Row a, Row b, Type type, uint32_t outcomes, bool flushes) {
  for (Row* value : {&a, &b}) {
    if (flushes) *value = flush_subnormal(decoder, *value, type);
    if (type.is_float() && type != kF32) *value = to_double(decoder, *value, type);
  }
  if (type == kF32) return emit_comparison_as<float>(decoder, result, a, b, outcomes);
  if (type.is_float()) return emit_comparison_as<double>(decoder, result, a, b, outcomes);
  for_integer(type, [&](auto zero) { emit_comparison_as<decltype(zero)>(decoder, result, a, b, outcomes); });
}

Handler select() {
  return lanewise([](uint64_t a, uint64_t b, uint64_t first) { return b ^ ((a ^ b) & -(first & 1)); });
}

// What setp and set share: the comparison, maybe combined with a predicate.
class Test {
 public:
  Test(Decoder& decoder, Statement& statement)
      : decoder_(decoder),
        statement_(statement),
        type_(statement.take_type()),
        outcomes_(take_comparison(statement)),
        combination_(statement.take_one_of({"and", "or", "xor"})),
        flushes_(statement.take("ftz")) {
    statement.expect_operands(combination_ ? 4 : 3);
  }

  bool is_packed() const { return type_.count == 2; }

  void emit(Row result, uint32_t element, bool negated = false) {
    const auto source = [&](size_t index) {
      return element_of(decoder_, decoder_.source(statement_[index], type_), element, type_.bits);
    };
    const Row a = source(1), b = source(2), outcome = combination_ ? decoder_.temporary() : result;
    emit_comparison(decoder_, outcome, a, b, type_.element(), negated ? ~outcomes_ : outcomes_, flushes_);
    if (!combination_) return;
    constexpr uint32_t kTruthTables[] = {0b1000, 0b1110, 0b0110};
    const uint32_t table = kTruthTables[*combination_];
    decoder_.emit(lanewise([](bool x, bool y, uint32_t truth) { return truth >> (2 * x + y) & 1; }),
                  {result, outcome, decoder_.source(statement_[3], kPredicate), decoder_.constant(table)});
  }

 private:
  Decoder& decoder_;
  Statement& statement_;
  Type type_;
  uint32_t outcomes_;
  std::optional<size_t> combination_;
  bool flushes_;
};

// A second destination gets the opposite result, or that of the upper halves.
void decode_setp(Decoder& decoder, Statement& statement) {
  Test test(decoder, statement);
  if (statement[0].form != Operand::Form::kPair) return test.emit(decoder.destination(statement[0]), 0);
  const Row first = decoder.temporary();
  test.emit(first, 0);
  test.emit(decoder.destination(statement[0].items[1]), test.is_packed(), !test.is_packed());
  decoder.move(decoder.destination(statement[0].items[0]), first);
}

void decode_set(Decoder& decoder, Statement& statement) {
  const Type type = statement.take_type();
  Test test(decoder, statement);
  const Row yes = decoder.constant(type.is_float() ? parse_literal("1.0", false, type.element()) : UINT64_MAX);
  const auto value_of = [&](uint32_t element) {
    const Row outcome = decoder.temporary();
    test.emit(outcome, element);
    return decoder.compute(select(), {yes, decoder.constant(0), outcome});
  };
  const Row low = value_of(0);
  decoder.move(decoder.destination(statement[0]), test.is_packed() ? pack(decoder, low, value_of(1), 16) : low);
}

void decode_slct(Decoder& decoder, Statement& statement) {
  const Type type = statement.take_type(), tested = statement.take_type();
  const Row outcome = decoder.temporary();
  emit_comparison(decoder, outcome, decoder.source(statement[3], tested), decoder.constant(0), tested,
                  kGreater | kEqual, statement.take("ftz"));
  decoder.emit(select(), {decoder.destination(statement[0]), decoder.source(statement[1], type),
                          decoder.source(statement[2], type), outcome});
}

}  // namespace

bool decode_compare(Decoder& decoder, Statement& statement) {
  if (statement.opcode() == "setp") {
    decode_setp(decoder, statement);
  } else if (statement.opcode() == "selp") {
    const Type type = statement.take_type();
    decoder.emit_plain(select(), statement, {type, type, kPredicate});
  } else if (statement.opcode() == "set") {
    decode_set(decoder, statement);
  } else if (statement.opcode() == "slct") {
    decode_slct(decoder, statement);
  } else {
    return false;
  }
  return true;
}

}  // namespace rankle::ptx
