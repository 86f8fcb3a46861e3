// atom and red.
#include <cmath>

#include "gpu/ptx/instructions/families.h"
#include "gpu/ptx/instructions/lanewise.h"
#include "gpu/ptx/memory.h"

namespace rankle::ptx {
namespace {

enum class Update : uint8_t { kAdd, kMin, kMax, kAnd, kOr, kXor, kExchange, kCompareAndSwap, kIncrement, kDecrement };

template <class T>
uint64_t combine_integers(Update operation, T old, T b, T c) {
  switch (operation) {
    case Update::kAdd:
      return to_bits(old) + to_bits(b);
    case Update::kMin:
      return std::min(old, b);
    case Update::kMax:
      return std::max(old, b);
    case Update::kAnd:
      return old & b;
    case Update::kOr:
      return old | b;
    case Update::kXor:
      return old ^ b;
    case Update::kExchange:
      return b;
    case Update::kCompareAndSwap:
      return old == b ? c : old;
    case Update::kIncrement:
      return old >= b ? 0 : to_bits(old) + 1;
    default:
      return old == 0 || old > b ? b : to_bits(old) - 1;
  }
}

uint64_t combine_floats(Update operation, Type type, uint64_t old, uint64_t b) {
  if (type == kF32) return to_bits(from_bits<float>(old) + from_bits<float>(b));
  if (type == kF64) return to_bits(from_bits<double>(old) + from_bits<double>(b));
  uint64_t result = 0;
  for (uint32_t shift = 0; shift < 16U * type.count; shift += 16) {
    const double x = widen(old >> shift & 0xffff, type), y = widen(b >> shift & 0xffff, type);
    const double value = operation == Update::kAdd   ? x + y
                         : operation == Update::kMin ? std::fmin(x, y)
                                                     : std::fmax(x, y);
    result |= uint64_t{narrow(value, type)} << shift;
  }
  return result;
}

// rows: the old value, the address, the operands b and c, the Kind of a floating-point type, and whether it acquires.
template <class T>
void apply_atomically(Step& step, const Instruction& instruction) {
  const auto options = std::bit_cast<MemoryOptions>(instruction.variant);
  const auto operation = static_cast<Update>(options.operation);
  const Type type{from_bits<Kind>(step.in(instruction.rows[4])[0]),
                  static_cast<uint8_t>(8 * sizeof(T) / options.elements), options.elements};
  Accessor accessor(step, options.space, options.access, sizeof(T));
  for_each_lane(step.mask, [&](uint32_t lane) {
    const auto operand = [&](size_t index) { return step.in(instruction.rows[index])[lane]; };
    std::byte* place = accessor.locate(lane, operand(1) + instruction.immediate);
    if (operand(5)) accessor.acquire();
    const T old = load<T>(place);
    accessor.store<T>(place, type.is_float() ? combine_floats(operation, type, old, operand(2))
                                             : combine_integers<T>(operation, old, operand(2), operand(3)));
    step.out(instruction.rows[0])[lane] = to_bits(old);
  });
}

// Counters are by far the commonest use.
template <class T>
void add_atomically(Step& step, const Instruction& instruction) {
  const auto options = std::bit_cast<MemoryOptions>(instruction.variant);
  Accessor accessor(step, options.space, options.access, sizeof(T));
  const Lanes& amounts = step.in(instruction.rows[2]);
  Lanes& results = step.out(instruction.rows[0]);
  uint64_t added = 0;
  accessor.for_each_place(step.in(instruction.rows[1]), instruction.immediate, [&](uint32_t lane, std::byte* place) {
    const uint64_t amount = amounts[lane], old = to_bits(load<T>(place)), sum = old + amount;
    std::memcpy(place, &sum, sizeof(T));
    added |= amount;
    results[lane] = old;
  });
  step.machine.changes += static_cast<T>(added) != 0;
}

}  // namespace

bool decode_atomic(Decoder& decoder, Statement& statement) {
  const bool has_result = statement.opcode() == "atom";
  if (!has_result && statement.opcode() != "red") return false;
  const bool is_marked_acquiring = statement.take_one_of({"acquire", "acq_rel"}).has_value();
  take_ordering(statement);
  take_cache_hints(statement);
  statement.take("noftz");
  statement.take_one_of({"v2", "v4", "v8"});
  const Type type = statement.take_type();
  const auto operation = static_cast<Update>(
      statement.require_one_of({"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"}));
  if (type.is_float() ? operation > (type.bits == 16 ? Update::kMax : Update::kAdd) : type.count > 1) {
    throw NotModelled("");
  }
  if (type.is_float() && type.bits != 16 && type != kF32 && type != kF64) throw NotModelled("");
  const Handler handler = for_integer(type.is_float() ? storage_of(type) : type, [&](auto zero) -> Handler {
    const bool counts = operation == Update::kAdd && !type.is_float() && !is_marked_acquiring;
    return counts ? vectorized<add_atomically<decltype(zero)>>() : apply_atomically<decltype(zero)>;
  });
  const Address address = decoder.address(statement[has_result], statement.take_space());
  const auto values = statement[has_result + 1].elements();
  if (has_result && statement[0].elements().size() != values.size()) throw NotModelled("");
  const Row other = operation == Update::kCompareAndSwap ? decoder.source(statement[3], type) : decoder.constant(0);
  // Locks are built from these. Two kernels that only add to one counter are not ordered by it.
  const bool acquires = is_marked_acquiring || operation == Update::kCompareAndSwap || operation == Update::kExchange;

  // A vector is atomic element by element. Its results are written last, since they may replace the operands.
  std::vector<Row> results;
  for (const Operand& value : values) {
    const uint64_t offset = address.offset + results.size() * type.bytes();
    results.push_back(has_result && values.size() == 1 ? decoder.destination(statement[0].elements()[0])
                                                       : decoder.temporary());
    Instruction& instruction =
        decoder.emit(handler, {results.back(), address.base, decoder.source(value, type), other,
                               decoder.constant(to_bits(type.kind)), decoder.constant(acquires)});
    instruction.immediate = offset;
    instruction.variant = std::bit_cast<uint32_t>(
        MemoryOptions{address.space, Access::kAtomicWrite, type.count, static_cast<uint8_t>(operation)});
  }
  for (size_t index = 0; has_result && values.size() > 1 && index < results.size(); ++index) {
    decoder.move(decoder.destination(statement[0].elements()[index]), results[index]);
  }
  decoder.emit(Control::kPausePoint);
  return true;
}

}  // namespace rankle::ptx
