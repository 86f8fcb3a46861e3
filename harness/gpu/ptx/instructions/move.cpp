// mov, and conversions between address spaces.
#include "gpu/ptx/instructions/families.h"
#include "gpu/ptx/instructions/lanewise.h"
#include "gpu/ptx/memory.h"

namespace rankle::ptx {
namespace {

void globals_address(Step& step, const Instruction& instruction) {
  fill(step, instruction.rows[0], step.machine.globals.begin);
}

void decode_mov(Decoder& decoder, Statement& statement) {
  const Type type = statement.take_type();
  statement.expect_operands(2);
  const auto targets = statement[0].elements(), sources = statement[1].elements();
  const size_t parts = std::max(targets.size(), sources.size());
  if (std::min(targets.size(), sources.size()) != 1 || type.bytes() % parts != 0) throw NotModelled("");
  const auto bits = static_cast<uint8_t>(type.bytes() * 8 / parts);
  const Type source_type = sources.size() == 1 ? type : Type{Kind::kBits, bits};
  Row value = decoder.source(sources[0], source_type);
  for (size_t index = 1; index < sources.size(); ++index) {
    value = pack(decoder, value, decoder.source(sources[index], source_type), bits * index);
  }
  if (targets.size() == 1) return decoder.deliver(decoder.destination(targets[0]), value);
  for (size_t index = 0; index < targets.size(); ++index) {
    decoder.move(decoder.destination(targets[index]), element_of(decoder, value, index, bits));
  }
}

void decode_cvta(Decoder& decoder, Statement& statement) {
  const bool from_generic = statement.take("to");
  const Space space = statement.take_space();
  if (statement.take_type().bits != 64) throw NotModelled("");
  statement.expect_operands(2);
  const Row result = decoder.destination(statement[0]), address = decoder.source(statement[1]);
  if (space == Space::kGlobal) return decoder.move(result, address);
  const Handler convert = from_generic ? lanewise([](uint64_t generic, uint64_t window) { return generic - window; })
                                       : lanewise([](uint32_t offset, uint64_t window) { return window + offset; });
  decoder.emit(convert, {result, address, window_of(decoder, space)});
}

void decode_isspacep(Decoder& decoder, Statement& statement) {
  const Space space = statement.take_space();
  if (space == Space::kConstant) throw NotModelled("");
  decoder.emit(lanewise([](uint64_t address, Space wanted) { return Accessor::space_of(address) == wanted; }),
               {decoder.destination(statement[0]), decoder.source(statement[1]),
                decoder.constant(static_cast<uint64_t>(space))});
}

}  // namespace

Row window_of(Decoder& decoder, Space space) {
  switch (space) {
    case Space::kShared:
      return decoder.constant(kSharedWindow);
    case Space::kLocal:
      return decoder.constant(kLocalWindow);
    case Space::kParameter:
      return decoder.constant(kParameterWindow);
    case Space::kConstant:
      return decoder.compute(globals_address, {});
    default:
      throw NotModelled("");
  }
}

Row element_of(Decoder& decoder, Row packed, uint32_t index, uint32_t bits) {
  if (index == 0) return packed;
  return decoder.compute(lanewise([](uint64_t a, uint64_t shift) { return a >> shift; }),
                         {packed, decoder.constant(index * bits)});
}

Row pack(Decoder& decoder, Row low, Row high, uint32_t bits) {
  return decoder.compute(
      lanewise([](uint64_t a, uint64_t b, uint64_t shift) { return a ^ ((a >> shift ^ b) << shift); }),
      {low, high, decoder.constant(bits)});
}

bool decode_move(Decoder& decoder, Statement& statement) {
  if (statement.opcode() == "mov") {
    decode_mov(decoder, statement);
  } else if (statement.opcode() == "cvta") {
    decode_cvta(decoder, statement);
  } else if (statement.opcode() == "isspacep") {
    decode_isspacep(decoder, statement);
  } else {
    return false;
  }
  return true;
}

}  // namespace rankle::ptx
