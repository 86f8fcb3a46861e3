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

// A matrix of 8 by 8 elements of 16 bits.
void transpose_matrix(Step& step, const Instruction& instruction) {
  Lanes& results = step.out(fragments(step, instruction)[0]);
  const auto at = [&](uint32_t row, uint32_t column) {
    return step.exchange->values[4 * row + column / 2] >> (column % 2 * 16) & 0xffff;
  };
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    results[lane] = at(lane % 4 * 2, lane / 4) | at(lane % 4 * 2 + 1, lane / 4) << 16;
  }
}

uint32_t elements_per_register(Type type) { return std::max(32U / type.bits, 1U); }

// D has 8 columns and `halves` times 8 rows. Each register of B holds a slice of each column, four lanes wide, and A
// has one register for each slice and half.
struct Product {
  Kind a, b;
  uint8_t bits;  // Of the elements of A and B.
  uint8_t halves, slices;
  Kind sum;
  uint8_t sum_bits;
  bool saturates;

  Type sum_type() const { return {sum, sum_bits}; }
  size_t sum_registers() const { return 2 * halves / elements_per_register(sum_type()); }
};

// D = A * B + C. rows[3] is the Product.
void multiply_matrices(Step& step, const Instruction& instruction) {
  const std::span<const Row> rows = fragments(step, instruction);
  const auto product = std::bit_cast<Product>(step.in(instruction.rows[3])[0]);
  const size_t sums = product.sum_registers();
  const auto d = rows.first(sums), a = rows.subspan(sums), b = a.subspan(product.halves * product.slices),
             c = rows.last(sums);
  const uint32_t per_register = elements_per_register({product.a, product.bits});

  double left[16][32], right[8][32];  // By row and by column, then along k.
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    for (uint32_t index = 0; index < product.slices * per_register; ++index) {
      const uint32_t slice = index / per_register, part = index % per_register;
      const uint32_t k = (4 * slice + lane % 4) * per_register + part;
      const auto element = [&](Row row, Kind kind) {
        return value_of_element(step.in(row)[lane] >> (product.bits * part), {kind, product.bits});
      };
      for (uint32_t half = 0; half < product.halves; ++half) {
        left[lane / 4 + 8 * half][k] = element(a[product.halves * slice + half], product.a);
      }
      right[lane / 4][k] = element(b[slice], product.b);
    }
  }
  const uint32_t packed = elements_per_register(product.sum_type());
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    uint64_t results[4] = {};
    for (uint32_t index = 0; index < 2U * product.halves; ++index) {
      const double *row = left[lane / 4 + index / 2 * 8], *column = right[lane % 4 * 2 + index % 2];
      const uint32_t shift = index % packed * product.sum_bits;
      double sum = value_of_element(step.in(c[index / packed])[lane] >> shift, product.sum_type());
      for (uint32_t k = 0; k < 4 * product.slices * per_register; ++k) sum += row[k] * column[k];
      results[index / packed] |= bits_of_element(sum, product.sum_type(), product.saturates) << shift;
    }
    for (uint32_t index = 0; index < sums; ++index) step.out(d[index])[lane] = results[index];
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

void decode_movmatrix(Decoder& decoder, Statement& statement) {
  if (!statement.take("m8n8") || !statement.take("trans") || !statement.take("b16")) throw NotModelled("");
  emit_for_warp(decoder, statement, transpose_matrix, destinations(decoder, statement[0], 1),
                decoder.source(statement[1]));
}

void decode_mma(Decoder& decoder, Statement& statement) {
  const size_t shape = statement.require_one_of(
      {"m8n8k4", "m8n8k8", "m8n8k16", "m8n8k32", "m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"});
  const Type sum = statement.take_type(), a = statement.take_type(), b = statement.take_type();
  const uint32_t slices = (1U << shape % 4) / elements_per_register(a);
  if (slices == 0 || a.count != 1 || b.bytes() != a.bytes() || sum.count != 1 || sum.bits < 16 ||
      statement.take_type() != sum || !statement.take("row") || !statement.take("col")) {
    throw NotModelled("");
  }
  const Product product{a.kind,
                        b.kind,
                        a.bits,
                        static_cast<uint8_t>(shape / 4 + 1),
                        static_cast<uint8_t>(slices),
                        sum.kind,
                        sum.bits,
                        sum == kS32 && statement.take("satfinite")};
  std::vector<Row> rows = destinations(decoder, statement[0], product.sum_registers());
  const size_t counts[] = {size_t{product.halves} * slices, slices, product.sum_registers()};
  for (size_t index = 0; index < 3; ++index) {
    if (statement[index + 1].elements().size() != counts[index]) throw NotModelled("");
    const Type type = index == 2 ? sum : a;
    for (const Operand& item : statement[index + 1].elements()) {
      rows.push_back(decoder.source(item, type == kF32 || type == kF64 ? type : kB32));
    }
  }
  decoder.set_issue_cycles(kSlowIssueCycles);
  const Row description = decoder.constant(std::bit_cast<uint64_t>(product));
  emit_for_warp(decoder, statement, multiply_matrices, std::move(rows), description).rows[3] = description;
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

double value_of_element(uint64_t bits, Type type) {
  if (type == kF32) return from_bits<float>(bits);
  if (type == kF64) return from_bits<double>(bits);
  if (type.is_float()) return widen(bits & (UINT64_MAX >> (64 - type.bits)), type);
  if (type == kS32) return from_bits<int32_t>(bits);
  return type.is_signed() ? from_bits<int8_t>(bits) : from_bits<uint8_t>(bits);
}

uint64_t bits_of_element(double value, Type type, bool saturate) {
  if (type == kF32) return to_bits(static_cast<float>(value));
  if (type == kF64) return to_bits(value);
  if (type.is_float()) return narrow(value, type);
  const auto integer = static_cast<int64_t>(value);
  return static_cast<uint32_t>(saturate ? std::clamp<int64_t>(integer, INT32_MIN, INT32_MAX) : integer);
}

bool decode_matrix(Decoder& decoder, Statement& statement) {
  if (statement.opcode() == "ldmatrix") {
    decode_ldmatrix(decoder, statement);
  } else if (statement.opcode() == "movmatrix") {
    decode_movmatrix(decoder, statement);
  } else if (statement.opcode() == "mma") {
    decode_mma(decoder, statement);
  } else {
    return false;
  }
  return true;
}

}  // namespace rankle::ptx
