// Tensor-core instructions, in which the 32 lanes of a warp hold a matrix between them. The layouts are in the PTX
// ISA's "Matrix Fragments" sections. `immediate` names the list of rows that hold the fragments.
#include "gpu/ptx/instructions/families.h"
#include "gpu/ptx/instructions/lanewise.h"
#include "gpu/ptx/memory.h"

namespace rankle::ptx {
namespace {

// Lanes 8m to 8m+7 point to the rows of matrix m, which has 8 by 8 elements. `variant` says whether to transpose.
void load_matrices(Step& step, const Instruction& instruction) {
  const std::span<const Row> results = fragments(step, instruction);
  const Lanes& addresses = step.exchange->values;
  Accessor accessor(step, from_bits<Space>(step.in(instruction.rows[3])[0]), Access::kRead, 16);
  for (uint32_t matrix = 0; matrix < results.size(); ++matrix) {
    uint16_t elements[8][8];
    for (uint32_t row = 0; row < 8; ++row) {
      std::memcpy(elements[row], accessor.locate(8 * matrix + row, addresses[8 * matrix + row]), sizeof elements[row]);
    }
    const auto at = [&](uint32_t i, uint32_t j) -> uint32_t {
      return instruction.variant ? elements[j][i] : elements[i][j];
    };
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      step.out(results[matrix])[lane] = at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1) << 16;
    }
  }
}

// D = A * B + C, with D and C of 16 by 8 floats. Each register of B holds 16 bytes of each column, and has two of A.
void multiply_matrices(Step& step, const Instruction& instruction) {
  const std::span<const Row> rows = fragments(step, instruction);
  const size_t slices = (rows.size() - 8) / 3;
  const auto d = rows.first(4), a = rows.subspan(4, 2 * slices), b = rows.subspan(4 + 2 * slices, slices),
             c = rows.last(4);
  const Type type{static_cast<Kind>(instruction.variant)};
  const uint32_t per_register = type.kind == Kind::kTensorFloat ? 1 : 2;

  double left[16][16], right[8][16];  // By row and by column, then along k.
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    for (uint32_t index = 0; index < slices * per_register; ++index) {
      const uint32_t slice = index / per_register, part = index % per_register;
      const uint32_t k = (4 * slice + lane % 4) * per_register + part;
      const auto element = [&](Row row) {
        return widen(static_cast<uint32_t>(step.in(row)[lane]) >> (16 * part), type);
      };
      left[lane / 4][k] = element(a[2 * slice]);
      left[lane / 4 + 8][k] = element(a[2 * slice + 1]);
      right[lane / 4][k] = element(b[slice]);
    }
  }
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    double sums[4];
    for (uint32_t index = 0; index < 4; ++index) {
      const double *row = left[lane / 4 + index / 2 * 8], *column = right[lane % 4 * 2 + index % 2];
      sums[index] = from_bits<float>(step.in(c[index])[lane]);
      for (uint32_t k = 0; k < 4 * slices * per_register; ++k) sums[index] += row[k] * column[k];
    }
    for (uint32_t index = 0; index < 4; ++index) step.out(d[index])[lane] = to_bits(static_cast<float>(sums[index]));
  }
}

void decode_ldmatrix(Decoder& decoder, Statement& statement) {
  if (!statement.take("m8n8") || !statement.take("b16")) throw NotModelled("");
  const size_t count = size_t{1} << statement.require_one_of({"x1", "x2", "x4"});
  Space space = statement.take_space();
  const Row address = decoder.full_address(statement[1], space);
  Instruction& instruction =
      emit_for_warp(decoder, statement, load_matrices, destinations(decoder, statement[0], count), address);
  instruction.rows[3] = decoder.constant(to_bits(space));
  instruction.variant = statement.take("trans");
}

void decode_mma(Decoder& decoder, Statement& statement) {
  const size_t depth = size_t{4} << statement.require_one_of({"m16n8k4", "m16n8k8", "m16n8k16"});
  const Type result = statement.take_type(), type = statement.take_type();
  const size_t slices = depth * type.bytes() / 16;
  const bool known_type = type.is_float() && type.count == 1 && (type.bits == 16 || type.kind == Kind::kTensorFloat);
  if (!known_type || slices < 1 || slices > 2 || result != kF32 || statement.take_type() != type ||
      statement.take_type() != kF32 || !statement.take("row") || !statement.take("col")) {
    throw NotModelled("");
  }
  std::vector<Row> rows = destinations(decoder, statement[0], 4);
  const size_t counts[] = {2 * slices, slices, 4};
  for (size_t index = 0; index < 3; ++index) {
    if (statement[index + 1].elements().size() != counts[index]) throw NotModelled("");
    for (const Operand& item : statement[index + 1].elements())
      rows.push_back(decoder.source(item, index == 2 ? kF32 : kB32));
  }
  decoder.set_issue_cycles(kSlowIssueCycles);
  emit_for_warp(decoder, statement, multiply_matrices, std::move(rows), decoder.constant(0)).variant =
      to_bits(type.kind);
}

}  // namespace

std::span<const Row> fragments(const Step& step, const Instruction& instruction) {
  if (step.mask != ~Mask{0}) {
    throw Stop{Status::kFault, "a matrix instruction is reached by only part of a warp", first_lane(step.mask)};
  }
  return step.machine.code.row_lists[instruction.immediate];
}

Instruction& emit_for_warp(Decoder& decoder, Statement& statement, Handler handler, std::vector<Row> rows,
                           Row offered) {
  statement.take("sync");
  statement.take("aligned");
  auto& lists = decoder.linker().output().row_lists;
  Instruction& instruction =
      decoder.emit(Control::kWarpExchange, {decoder.temporary(), decoder.constant(~Mask{0}), offered});
  instruction.run = handler;
  instruction.immediate = lists.size();
  lists.push_back(std::move(rows));
  return instruction;
}

std::vector<Row> destinations(Decoder& decoder, const Operand& operand, size_t count) {
  if (operand.elements().size() != count) throw NotModelled("");
  std::vector<Row> rows;
  for (const Operand& item : operand.elements()) rows.push_back(decoder.destination(item));
  return rows;
}

bool decode_matrix(Decoder& decoder, Statement& statement) {
  if (statement.opcode() == "ldmatrix") {
    decode_ldmatrix(decoder, statement);
  } else if (statement.opcode() == "mma") {
    decode_mma(decoder, statement);
  } else {
    return false;
  }
  return true;
}

}  // namespace rankle::ptx
