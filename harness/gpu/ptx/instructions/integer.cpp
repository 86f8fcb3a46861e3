// Integer arithmetic. The low bits of a sum or product do not depend on the type, so those are done in 64 bits.
#include <algorithm>

#include "gpu/ptx/instructions/families.h"
#include "gpu/ptx/instructions/lanewise.h"

namespace rankle::ptx {
namespace {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

int32_t saturate(int64_t value) { return std::clamp<int64_t>(value, INT32_MIN, INT32_MAX); }

Handler multiply_high(Type type) {
  return for_integer(type, [](auto zero) {
    using T = decltype(zero);
    if constexpr (sizeof(T) < sizeof(uint64_t)) {
      return lanewise([](T a, T b) { return static_cast<T>(to_bits(a) * to_bits(b) >> (8 * sizeof(T))); });
    } else {
      using Wide = std::conditional_t<std::is_signed_v<T>, Int128, Uint128>;
      return lane_by_lane([](T a, T b) { return static_cast<T>(Wide{a} * b >> (8 * sizeof(T))); });
    }
  });
}

Handler multiply_whole(Type type) {
  return for_integer(type, [](auto zero) {
    return lanewise([](decltype(zero) a, decltype(zero) b) { return to_bits(a) * to_bits(b); });
  });
}

Handler multiply_24(Type type, bool high) {
  if (type.is_signed()) {
    return high ? lanewise([](int32_t a, int32_t b) { return int64_t{a << 8 >> 8} * (b << 8 >> 8) >> 16; })
                : lanewise([](int32_t a, int32_t b) { return int64_t{a << 8 >> 8} * (b << 8 >> 8); });
  }
  return high ? lanewise([](uint64_t a, uint64_t b) { return (a & 0xffffff) * (b & 0xffffff) >> 16; })
              : lanewise([](uint64_t a, uint64_t b) { return (a & 0xffffff) * (b & 0xffffff); });
}

// Emits a + b or a - b, with the carry flag as an input or output if the statement asks for that.
void emit_sum(Decoder& decoder, Statement& statement, Type type, Row a, Row b) {
  const bool subtracts = statement.opcode().starts_with("sub");
  const bool carry_in = statement.opcode().ends_with('c'), carry_out = statement.take("cc");
  const Row result = decoder.destination(statement[0]);
  if (type == kS32 && statement.take("sat")) {
    decoder.emit(subtracts ? lanewise([](int32_t x, int32_t y) { return saturate(int64_t{x} - y); })
                           : lanewise([](int32_t x, int32_t y) { return saturate(int64_t{x} + y); }),
                 {result, a, b});
    return;
  }
  if (!carry_in && !carry_out) {
    decoder.emit(subtracts ? lanewise([](uint64_t x, uint64_t y) { return x - y; }) : add_integers(), {result, a, b});
    return;
  }
  const Row carry = carry_in ? decoder.carry() : decoder.constant(0);
  const Row sum = decoder.compute(subtracts ? lanewise([](uint64_t x, uint64_t y, bool c) { return x - y - c; })
                                            : lanewise([](uint64_t x, uint64_t y, bool c) { return x + y + c; }),
                                  {a, b, carry});
  if (carry_out) {
    decoder.emit(subtracts ? lane_by_lane([](uint64_t x, uint64_t y, bool c, uint64_t top) {
                   return (x & top) < Uint128{y & top} + c;
                 })
                           : lane_by_lane([](uint64_t x, uint64_t y, bool c, uint64_t top) {
                               return Uint128{x & top} + (y & top) + c > top;
                             }),
                 {decoder.carry(), a, b, carry, decoder.constant(UINT64_MAX >> (64 - type.bits))});
  }
  decoder.move(result, sum);
}

void decode_product(Decoder& decoder, Statement& statement, Type type) {
  const size_t part = statement.require_one_of({"lo", "hi", "wide"});
  const Handler multiply = statement.opcode().ends_with("24") ? multiply_24(type, part == 1)
                           : part == 1                        ? multiply_high(type)
                                                              : multiply_whole(type);
  if (statement.opcode().starts_with("mul")) return decoder.emit_plain(multiply, statement, {type, type});
  statement.expect_operands(4);
  if (statement.opcode() == "mad" && part == 0 && type.bits <= 32 && statement.is_all_taken()) {
    return decoder.emit_plain(
        lanewise([](uint64_t a, uint64_t b, uint64_t c) { return (a & UINT32_MAX) * (b & UINT32_MAX) + c; }), statement,
        {type, type, type});
  }
  const Row product = decoder.compute(multiply, {decoder.source(statement[1]), decoder.source(statement[2])});
  emit_sum(decoder, statement, type, product, decoder.source(statement[3]));
}

// Division by zero gives an unspecified value, not a fault.
template <class T>
Handler binary_handler(std::string_view opcode) {
  constexpr T kAllOnes = static_cast<T>(-1);
  if (opcode == "min") return lanewise([](T a, T b) { return std::min(a, b); });
  if (opcode == "max") return lanewise([](T a, T b) { return std::max(a, b); });
  if constexpr (sizeof(T) <= sizeof(uint32_t)) {
    // Vectors divide only doubles, whose quotient is never rounded past an integer at this width.
    using Quotient = decltype([](T a, T b) { return static_cast<int64_t>(static_cast<double>(a) / (b == 0 ? 1 : b)); });
    if (opcode == "div") return lanewise([](T a, T b) -> T { return b == 0 ? kAllOnes : Quotient()(a, b); });
    return lanewise(
        [](T a, T b) -> T { return b == 0 ? kAllOnes : to_bits(a) - to_bits(Quotient()(a, b)) * to_bits(b); });
  } else if (opcode == "div") {
    return lane_by_lane([](T a, T b) -> T {
      return b == 0 ? kAllOnes : std::is_signed_v<T> && b == kAllOnes ? -to_bits(a) : a / b;
    });
  } else {
    return lane_by_lane([](T a, T b) -> T {
      return b == 0 ? kAllOnes : std::is_signed_v<T> && b == kAllOnes ? 0 : a % b;
    });
  }
}

// dp4a multiplies four pairs of bytes. dp2a multiplies two halves of `a` by two bytes of `b`.
void decode_dot_product(Decoder& decoder, Statement& statement, Type a_type) {
  const Type b_type = statement.take_type();
  const bool halves = statement.opcode() == "dp2a";
  const uint32_t first_byte = halves ? 2 * statement.require_one_of({"lo", "hi"}) : 0;
  const Handler handler =
      lane_by_lane([](uint32_t a, uint32_t b, uint32_t sum, uint32_t bits, bool a_signed, bool b_signed) {
        const auto field = [](uint32_t word, uint32_t index, uint32_t width, bool is_signed) -> uint32_t {
          word <<= 32 - width * (index + 1);
          return is_signed ? static_cast<int32_t>(word) >> (32 - width) : word >> (32 - width);
        };
        for (uint32_t index = 0; index < 32 / bits; ++index)
          sum += field(a, index, bits, a_signed) * field(b, index, 8, b_signed);
        return sum;
      });
  decoder.emit(handler, {decoder.destination(statement[0]), decoder.source(statement[1]),
                         element_of(decoder, decoder.source(statement[2]), first_byte, 8), decoder.source(statement[3]),
                         decoder.constant(halves ? 16 : 8), decoder.constant(a_type.is_signed()),
                         decoder.constant(b_type.is_signed())});
}

Type take_integer_type(Statement& statement) {
  const Type type = statement.take_type();
  if (!type.is_integer()) throw NotModelled("");
  return type;
}

}  // namespace

Handler add_integers() {
  return lanewise([](uint64_t a, uint64_t b) { return a + b; });
}

bool decode_integer(Decoder& decoder, Statement& statement) {
  const std::string_view opcode = statement.opcode();
  if (opcode == "add" || opcode == "addc" || opcode == "sub" || opcode == "subc") {
    statement.expect_operands(3);
    const Row a = decoder.source(statement[1]), b = decoder.source(statement[2]);
    emit_sum(decoder, statement, take_integer_type(statement), a, b);
  } else if (opcode == "mul" || opcode == "mad" || opcode == "madc" || opcode == "mul24" || opcode == "mad24") {
    decode_product(decoder, statement, take_integer_type(statement));
  } else if (opcode == "min" || opcode == "max" || opcode == "div" || opcode == "rem") {
    if (opcode[0] != 'm') decoder.set_issue_cycles(kSlowIssueCycles);
    decoder.emit_plain(
        for_integer(statement.take_type(), [&](auto zero) { return binary_handler<decltype(zero)>(opcode); }),
        statement, {kB64, kB64});
  } else if (opcode == "neg") {
    decoder.emit_plain(lanewise([](uint64_t a) { return -a; }), statement, {take_integer_type(statement)});
  } else if (opcode == "abs") {
    const Handler handler = for_integer(statement.take_type(), [](auto zero) {
      return lanewise([](std::make_signed_t<decltype(zero)> a) { return a < 0 ? -to_bits(a) : to_bits(a); });
    });
    decoder.emit_plain(handler, statement, {kB64});
  } else if (opcode == "sad") {
    const Handler handler = for_integer(statement.take_type(), [](auto zero) {
      using T = decltype(zero);
      return lanewise([](T a, T b, uint64_t c) { return c + to_bits(std::max(a, b)) - to_bits(std::min(a, b)); });
    });
    decoder.emit_plain(handler, statement, {kB64, kB64, kB64});
  } else if (opcode == "dp4a" || opcode == "dp2a") {
    decode_dot_product(decoder, statement, take_integer_type(statement));
  } else {
    return false;
  }
  return true;
}

}  // namespace rankle::ptx
