// Logic, shifts and bit fields.
#include <algorithm>

#include "gpu/ptx/instructions/families.h"
#include "gpu/ptx/instructions/lanewise.h"

namespace rankle::ptx {
namespace {

template <class T>
constexpr uint32_t kBitsIn = 8 * sizeof(T);

uint64_t low_bits(uint32_t count) { return count >= 64 ? UINT64_MAX : (uint64_t{1} << count) - 1; }

// Amounts above the width act as the width.
template <class T>
T shift_right(T value, uint32_t amount) {
  return amount < kBitsIn<T> ? value >> amount : value >> (kBitsIn<T> - 1) >> 1;
}

template <class T>
T extract_field(T value, uint8_t position, uint8_t length) {
  if (length == 0) return 0;
  const T shifted = shift_right(value, position);
  const uint32_t unused = kBitsIn<T> - std::min<uint32_t>(length, kBitsIn<T>);
  return static_cast<T>(to_bits(shifted) << unused) >> unused;
}

template <class T>
uint32_t highest_bit(T value) {
  using Unsigned = std::make_unsigned_t<T>;
  const bool negative = std::is_signed_v<T> && value >> (kBitsIn<T> - 1);
  return static_cast<uint32_t>(std::bit_width(static_cast<Unsigned>(negative ? ~value : value))) - 1;
}

template <class T>
T reverse_bits(T value) {
  uint64_t result = 0;
  for (uint32_t bit = 0; bit < kBitsIn<T>; ++bit) result = result << 1 | (to_bits(value) >> bit & 1);
  return result;
}

uint32_t permute_bytes(uint32_t a, uint32_t b, uint32_t selectors) {
  const uint64_t bytes = uint64_t{b} << 32 | a;
  uint32_t result = 0;
  for (uint32_t index = 0; index < 4; ++index, selectors >>= 4) {
    const auto byte = static_cast<int8_t>(bytes >> (8 * (selectors & 7)));
    result |= uint32_t{static_cast<uint8_t>(selectors & 8 ? byte >> 7 : byte)} << (8 * index);
  }
  return result;
}

uint32_t look_up_logic(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  uint32_t result = 0;
  for (uint32_t row = 0; row < 8; ++row) {
    if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  }
  return result;
}

uint32_t find_nth_set(uint32_t mask, uint32_t base, int32_t offset) {
  if (offset == 0) return base < 32 && (mask >> base & 1) ? base : UINT32_MAX;
  const int32_t direction = offset > 0 ? 1 : -1;
  for (uint32_t position = base; position < 32; position += direction) {
    if ((mask >> position & 1) && (offset -= direction) == 0) return position;
  }
  return UINT32_MAX;
}

// For the instructions whose result depends on the width or sign of the type.
template <class Shift>
void shift_by_number(Step& step, const Instruction& instruction) {
  const Lanes& values = step.in(instruction.rows[1]);
  const uint64_t amount = step.in(instruction.rows[2])[0];
  set_lanes(step.out(instruction.rows[0]), step.mask, [&](uint32_t lane) { return Shift()(values[lane], amount); });
}

// Most shifts are by a number, which needs bounding only once.
template <class Shift>
Handler shifter(Statement& statement, Shift shift) {
  statement.expect_operands(3);
  return is_number(statement[2].text) ? vectorized<shift_by_number<Shift>>() : lanewise(shift);
}

template <class T>
Handler typed_handler(Statement& statement) {
  using Unsigned = std::make_unsigned_t<T>;
  const std::string_view opcode = statement.opcode();
  if (opcode == "shr") {
    return shifter(statement, [](uint64_t a, uint64_t amount) {
      using Wide = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
      const Wide value = std::is_signed_v<T> ? Wide{static_cast<T>(a)} : a & static_cast<Unsigned>(-1);
      const Wide shifted = value >> std::min<int64_t>(amount & UINT32_MAX, 63);
      return std::is_same_v<T, uint64_t> && (amount & UINT32_MAX) > 63 ? 0 : shifted;
    });
  }
  if (opcode == "bfe") return lanewise([](T a, uint8_t at, uint8_t length) { return extract_field(a, at, length); });
  if (opcode == "cnot") return lanewise([](Unsigned a) { return a == 0; });
  if (opcode == "popc") return lanewise([](Unsigned a) { return std::popcount(a); });
  if (opcode == "clz") return lanewise([](Unsigned a) { return std::countl_zero(a); });
  if (opcode == "brev") return lane_by_lane([](Unsigned a) { return reverse_bits(a); });
  if (!statement.take("shiftamt")) return lane_by_lane([](T a) { return highest_bit(a); });
  return lane_by_lane([](T a) { return highest_bit(a) == UINT32_MAX ? UINT32_MAX : kBitsIn<T> - 1 - highest_bit(a); });
}

void decode_typed(Decoder& decoder, Statement& statement) {
  const Handler handler =
      for_integer(statement.take_type(), [&](auto zero) { return typed_handler<decltype(zero)>(statement); });
  if (statement.opcode() == "shr") return decoder.emit_plain(handler, statement, {kB64, kB32});
  if (statement.opcode() == "bfe") return decoder.emit_plain(handler, statement, {kB64, kB32, kB32});
  decoder.emit_plain(handler, statement, {kB64});
}

// shf, bmsk and szext, whose amounts either wrap or stop at 32.
void decode_with_amounts(Decoder& decoder, Statement& statement) {
  const bool is_signed = statement.take_type().is_signed();
  const Handler limit = statement.require_one_of({"wrap", "clamp"}) == 0
                            ? lanewise([](uint32_t amount) { return amount % 32; })
                            : lanewise([](uint32_t amount) { return std::min(amount, 32U); });
  const auto amount = [&](size_t index) { return decoder.compute(limit, {decoder.source(statement[index])}); };
  const Row result = decoder.destination(statement[0]);
  if (statement.opcode() == "shf") {
    decoder.emit(statement.require_one_of({"l", "r"}) == 0
                     ? lanewise([](uint64_t both, uint32_t n) { return both << n >> 32; })
                     : lanewise([](uint64_t both, uint32_t n) { return both >> n; }),
                 {result, pack(decoder, decoder.source(statement[1]), decoder.source(statement[2]), 32), amount(3)});
  } else if (statement.opcode() == "bmsk") {
    decoder.emit(lanewise([](uint32_t at, uint32_t length) { return low_bits(length) << at; }),
                 {result, amount(1), amount(2)});
  } else {
    decoder.emit(is_signed ? lanewise([](int32_t a, uint8_t length) { return extract_field(a, 0, length); })
                           : lanewise([](uint32_t a, uint8_t length) { return extract_field(a, 0, length); }),
                 {result, decoder.source(statement[1]), amount(2)});
  }
}

}  // namespace

bool decode_bits(Decoder& decoder, Statement& statement) {
  const std::string_view opcode = statement.opcode();
  const auto binary = [&](Handler handler) {
    const Type type = statement.take_type();
    decoder.emit_plain(handler, statement, {type, type});
  };
  if (opcode == "and") {
    binary(lanewise([](uint64_t a, uint64_t b) { return a & b; }));
  } else if (opcode == "or") {
    binary(lanewise([](uint64_t a, uint64_t b) { return a | b; }));
  } else if (opcode == "xor") {
    binary(lanewise([](uint64_t a, uint64_t b) { return a ^ b; }));
  } else if (opcode == "shl") {
    binary(shifter(statement, [](uint64_t a, uint64_t amount) {
      return a << (amount & 63) & -uint64_t{(amount & UINT32_MAX) < 64};
    }));
  } else if (opcode == "not") {
    decoder.emit_plain(lanewise([](uint64_t a) { return ~a; }), statement, {statement.take_type()});
  } else if (opcode == "bfi") {
    const Handler insert = lanewise([](uint64_t field, uint64_t into, uint8_t at, uint8_t length) {
      return at >= 64 ? into : (into & ~(low_bits(length) << at)) | (field & low_bits(length)) << at;
    });
    decoder.emit_plain(insert, statement, {statement.take_type(), kB64, kB32, kB32});
  } else if (opcode == "prmt") {
    decoder.emit_plain(lanewise([](uint32_t a, uint32_t b, uint32_t c) { return permute_bytes(a, b, c); }), statement,
                       {statement.take_type(), kB32, kB32});
  } else if (opcode == "lop3") {
    decoder.emit_plain(
        lanewise([](uint32_t a, uint32_t b, uint32_t c, uint32_t d) { return look_up_logic(a, b, c, d); }), statement,
        {statement.take_type(), kB32, kB32, kB32});
  } else if (opcode == "fns") {
    decoder.emit_plain(lane_by_lane([](uint32_t a, uint32_t b, int32_t c) { return find_nth_set(a, b, c); }), statement,
                       {statement.take_type(), kB32, kB32});
  } else if (opcode == "shf" || opcode == "bmsk" || opcode == "szext") {
    decode_with_amounts(decoder, statement);
  } else if (opcode == "shr" || opcode == "bfe" || opcode == "cnot" || opcode == "popc" || opcode == "clz" ||
             opcode == "brev" || opcode == "bfind") {
    decode_typed(decoder, statement);
  } else {
    return false;
  }
  return true;
}

}  // namespace rankle::ptx
