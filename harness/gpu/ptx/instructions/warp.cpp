// Instructions in which the lanes of a warp exchange values. Rows 0 to 2 are as Control::kWarpExchange says.
// `variant` is the position of the instruction's mode in the list that decode_warp gives for it.
#include <algorithm>

#include "gpu/ptx/instructions/families.h"
#include "gpu/ptx/instructions/lanewise.h"

namespace rankle::ptx {
namespace {

// Calls visit(lane, members) and stores what it returns.
template <class Visit>
void for_each_member(Step& step, const Instruction& instruction, Visit visit) {
  for_each_lane(step.mask, [&](uint32_t lane) {
    const Mask members = step.in(instruction.rows[1])[lane] & step.exchange->present;
    step.out(instruction.rows[0])[lane] = visit(lane, members);
  });
}

void synchronize(Step&, const Instruction&) {}

// rows[3] and rows[4] are the operands b and c, and rows[5] is told whether the source lane was in range.
void shuffle(Step& step, const Instruction& instruction) {
  const Lanes &lanes = step.in(instruction.rows[3]), &limits = step.in(instruction.rows[4]);
  const uint32_t mode = instruction.variant;
  int sources[kWarpSize], in_range[kWarpSize];
  for (int self = 0; self < int{kWarpSize}; ++self) {
    const int b = static_cast<int>(lanes[self] & 31), c = static_cast<int>(limits[self] & 0x1f1f), segment = c >> 8;
    const int limit = (self & segment) | (c & 31 & ~segment);
    const int source = mode == 0   ? self - b
                       : mode == 1 ? self + b
                       : mode == 2 ? self ^ b
                                   : (self & segment) | (b & ~segment);
    in_range[self] = (mode == 0 ? source - limit : limit - source) >= 0 ? 1 : 0;
    sources[self] = in_range[self] != 0 ? source : self;
  }
  set_lanes(step.out(instruction.rows[5]), step.mask, [&](uint32_t lane) -> uint64_t { return in_range[lane]; });
  set_lanes(step.out(instruction.rows[0]), step.mask,
            [&](uint32_t lane) { return step.exchange->values[sources[lane]]; });
}

void vote(Step& step, const Instruction& instruction) {
  Mask ballot = 0;
  for_each_lane(step.exchange->present, [&](uint32_t lane) { ballot |= (step.exchange->values[lane] & 1) << lane; });
  for_each_member(step, instruction, [&](uint32_t, Mask members) {
    const Mask yes = ballot & members;
    const Mask results[] = {yes == members, yes != 0, yes == members || yes == 0, yes};
    return results[instruction.variant];
  });
}

// `immediate` has the bits to compare. With `variant`, all members must match, and rows[3] is told whether they do.
void match(Step& step, const Instruction& instruction) {
  const Lanes& values = step.exchange->values;
  for_each_member(step, instruction, [&](uint32_t lane, Mask members) {
    Mask same = 0;
    for_each_lane(members, [&](uint32_t other) {
      same |= Mask{((values[other] ^ values[lane]) & instruction.immediate) == 0} << other;
    });
    step.out(instruction.rows[3])[lane] = same == members;
    return instruction.variant && same != members ? 0 : same;
  });
}

template <class T>
void reduce(Step& step, const Instruction& instruction) {
  for_each_member(step, instruction, [&](uint32_t lane, Mask members) {
    T total = step.exchange->values[lane];
    for_each_lane(members & ~(1U << lane), [&](uint32_t other) {
      const T value = step.exchange->values[other];
      const T results[] = {static_cast<T>(to_bits(total) + value),
                           std::min(total, value),
                           std::max(total, value),
                           total & value,
                           total | value,
                           total ^ value};
      total = results[instruction.variant];
    });
    return total;
  });
}

void active_mask(Step& step, const Instruction& instruction) { fill(step, instruction.rows[0], step.mask); }

// The last operand is always the mask of members.
Instruction& emit_exchange(Decoder& decoder, Statement& statement, Handler handler, Type type,
                           std::initializer_list<Row> more = {}) {
  if (!statement.take("sync")) throw NotModelled("");
  const Row members = decoder.source(statement[statement.size() - 1]);
  const bool has_value = statement.size() > 1;
  const Row result = has_value && statement[0].form == Operand::Form::kPair ? decoder.destination(statement[0].items[0])
                     : has_value                                            ? decoder.destination(statement[0])
                                                                            : decoder.temporary();
  Instruction& instruction =
      decoder.emit(Control::kWarpExchange, {result, members, has_value ? decoder.source(statement[1], type) : members});
  instruction.run = handler;
  std::copy(more.begin(), more.end(), instruction.rows.begin() + 3);
  return instruction;
}

Row second_destination(Decoder& decoder, const Statement& statement) {
  return statement[0].form == Operand::Form::kPair ? decoder.destination(statement[0].items[1]) : decoder.temporary();
}

}  // namespace

bool decode_warp(Decoder& decoder, Statement& statement) {
  const std::string_view opcode = statement.opcode();
  if (opcode == "shfl") {
    const size_t mode = statement.require_one_of({"up", "down", "bfly", "idx"});
    emit_exchange(decoder, statement, vectorized<shuffle>(), statement.take_type(),
                  {decoder.source(statement[2]), decoder.source(statement[3]), second_destination(decoder, statement)})
        .variant = mode;
  } else if (opcode == "vote") {
    const size_t mode = statement.require_one_of({"all", "any", "uni", "ballot"});
    statement.take_type();
    emit_exchange(decoder, statement, vote, kPredicate).variant = mode;
  } else if (opcode == "match") {
    const Type type = statement.take_type();
    Instruction& instruction = emit_exchange(decoder, statement, match, type, {second_destination(decoder, statement)});
    instruction.variant = statement.require_one_of({"any", "all"});
    instruction.immediate = UINT64_MAX >> (64 - type.bits);
  } else if (opcode == "redux") {
    const size_t operation = statement.require_one_of({"add", "min", "max", "and", "or", "xor"});
    const Type type = statement.take_type();
    if (!type.is_integer()) throw NotModelled("");
    emit_exchange(decoder, statement, type.is_signed() ? reduce<int32_t> : reduce<uint32_t>, type).variant = operation;
  } else if (opcode == "bar" && statement.take("warp")) {
    emit_exchange(decoder, statement, synchronize, kB32);
  } else if (opcode == "activemask") {
    statement.take_type();
    decoder.emit_plain(active_mask, statement, {});
  } else {
    return false;
  }
  return true;
}

}  // namespace rankle::ptx
