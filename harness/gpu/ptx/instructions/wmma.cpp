// wmma: matrices that a warp loads, multiplies and stores.
//
// The PTX ISA leaves open which lane holds which element. Accumulators have the layout of `mma`, in tiles of 8 by 8, on
// which some programs rely. A and B are dealt out in order.
#include "gpu/ptx/instructions/families.h"
#include "gpu/ptx/instructions/lanewise.h"
#include "gpu/ptx/memory.h"

namespace rankle::ptx {
namespace {

constexpr uint32_t kLargestFragment = 512;

// Fits in a constant's row.
struct Fragment {
  Type type;
  uint8_t rows = 0, columns = 0;
  bool is_accumulator = false;
  bool by_column = false;  // In memory.
  Space space = Space::kGeneric;

  uint32_t per_lane() const { return rows * columns / kWarpSize; }
  uint32_t per_register() const { return std::max(32U / type.bits, 1U); }
  // A and B of f16 always have eight, so their elements repeat.
  uint32_t registers() const {
    return !is_accumulator && type == Type{Kind::kFloat, 16} ? 8 : per_lane() / per_register();
  }
  // The row and column of a lane's element.
  std::pair<uint32_t, uint32_t> position(uint32_t lane, uint32_t index) const {
    if (is_accumulator) {
      const uint32_t tile = index / 2, tiles_down = rows / 8;
      return {(tile & (tiles_down - 1)) * 8 + lane / 4,
              (tile >> std::countr_zero(tiles_down)) * 8 + lane % 4 * 2 + index % 2};
    }
    const uint32_t number = lane * per_lane() + index;
    return {number >> std::countr_zero(columns), number & (columns - 1)};
  }
};

Fragment fragment_in(const Step& step, Row row) { return std::bit_cast<Fragment>(step.in(row)[0]); }

// Calls visit(lane, row, column, bits) for each element.
template <class Visit>
void read_fragment(const Step& step, Fragment fragment, std::span<const Row> rows, Visit visit) {
  const uint64_t mask = UINT64_MAX >> (64 - fragment.type.bits);
  for (uint32_t index = 0; index < fragment.per_lane(); ++index) {
    const Lanes& lanes = step.in(rows[index / fragment.per_register()]);
    const uint32_t shift = index % fragment.per_register() * fragment.type.bits;
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      const auto [row, column] = fragment.position(lane, index);
      visit(lane, row, column, lanes[lane] >> shift & mask);
    }
  }
}

// Each element gets the bits that make(lane, row, column) returns.
template <class Make>
void write_fragment(const Step& step, Fragment fragment, std::span<const Row> rows, Make make) {
  const uint32_t per_register = fragment.per_register(), distinct = fragment.per_lane() / per_register;
  for (uint32_t index = 0; index < distinct; ++index) {
    Lanes& lanes = step.out(rows[index]);
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      uint64_t packed = 0;
      for (uint32_t part = 0; part < per_register; ++part) {
        const auto [row, column] = fragment.position(lane, index * per_register + part);
        packed |= make(lane, row, column) << (part * fragment.type.bits);
      }
      lanes[lane] = packed;
    }
  }
  for (uint32_t index = distinct; index < rows.size(); ++index) step.out(rows[index]) = step.in(rows[index - distinct]);
}

// The value offered is the address. rows[3] is the Fragment, and rows[4] the stride in elements.
template <class T, Access kAccess>
void move_fragment(Step& step, const Instruction& instruction) {
  const std::span<const Row> rows = fragments(step, instruction);
  const Fragment fragment = fragment_in(step, instruction.rows[3]);
  const uint64_t start = step.exchange->values[0], stride = static_cast<uint32_t>(step.in(instruction.rows[4])[0]);
  Accessor accessor(step, fragment.space, kAccess, sizeof(T));
  const auto locate = [&](uint32_t lane, uint32_t row, uint32_t column) {
    return accessor.locate(lane,
                           start + (fragment.by_column ? column * stride + row : row * stride + column) * sizeof(T));
  };
  if constexpr (kAccess == Access::kRead) {
    write_fragment(step, fragment, rows, [&](auto... where) -> uint64_t { return load<T>(locate(where...)); });
  } else {
    read_fragment(step, fragment, rows, [&](uint32_t lane, uint32_t row, uint32_t column, uint64_t bits) {
      accessor.store(locate(lane, row, column), static_cast<T>(bits));
    });
  }
}

// D = A * B + C. rows[3] to rows[6] are the Fragments of D, A, B and C. `variant` says whether to saturate.
void multiply_fragments(Step& step, const Instruction& instruction) {
  std::span<const Row> rows = fragments(step, instruction);
  const Fragment result = fragment_in(step, instruction.rows[3]);
  const std::span<const Row> results = rows.first(result.registers());
  rows = rows.subspan(results.size());
  double matrices[3][kLargestFragment];
  for (uint32_t index = 0; index < 3; ++index) {
    const Fragment fragment = fragment_in(step, instruction.rows[4 + index]);
    read_fragment(step, fragment, rows, [&](uint32_t, uint32_t row, uint32_t column, uint64_t bits) {
      matrices[index][row * fragment.columns + column] = value_of_element(bits, fragment.type);
    });
    rows = rows.subspan(fragment.registers());
  }
  auto& [a, b, sums] = matrices;
  const uint32_t depth = fragment_in(step, instruction.rows[4]).columns, width = result.columns;
  for (uint32_t row = 0; row < result.rows; ++row) {
    for (uint32_t k = 0; k < depth; ++k) {
      const double factor = a[row * depth + k];
      for (uint32_t column = 0; column < width; ++column) sums[row * width + column] += factor * b[k * width + column];
    }
  }
  write_fragment(step, result, results, [&](uint32_t, uint32_t row, uint32_t column) {
    return bits_of_element(matrices[2][row * width + column], result.type, instruction.variant);
  });
}

struct MatrixShape {
  uint8_t m, n, k;

  // `which` is 0 for A, 1 for B, and more for C and D.
  Fragment fragment(size_t which, Type type) const {
    const Fragment result{type, which == 1 ? k : m, which == 0 ? k : n, which >= 2};
    if (type.count != 1 || result.per_lane() < result.per_register()) throw NotModelled("");
    return result;
  }
};

MatrixShape take_matrix_shape(Statement& statement) {
  constexpr MatrixShape kShapes[] = {{16, 16, 16}, {8, 32, 16}, {32, 8, 16}, {16, 16, 8}, {8, 8, 4}};
  return kShapes[statement.require_one_of({"m16n16k16", "m8n32k16", "m32n8k16", "m16n16k8", "m8n8k4"})];
}

void add_sources(Decoder& decoder, const Operand& operand, Fragment fragment, std::vector<Row>& rows) {
  if (operand.elements().size() != fragment.registers()) throw NotModelled("");
  const Type type = fragment.type == kF32 || fragment.type == kF64 ? fragment.type : kB32;
  for (const Operand& item : operand.elements()) rows.push_back(decoder.source(item, type));
}

// `wmma.load.a fragment, [address], stride` or `wmma.store.d [address], fragment, stride`. The stride is optional.
void decode_fragment_move(Decoder& decoder, Statement& statement, bool is_store) {
  const size_t which = statement.require_one_of({"a", "b", "c", "d"});
  Fragment fragment = take_matrix_shape(statement).fragment(which, statement.take_type());
  fragment.by_column = statement.require_one_of({"row", "col"});
  fragment.space = statement.take_space();
  const Row address = decoder.full_address(statement[is_store ? 0 : 1], fragment.space);
  const Row stride = statement.size() > 2 ? decoder.source(statement[2])
                                          : decoder.constant(fragment.by_column ? fragment.rows : fragment.columns);
  std::vector<Row> rows;
  if (is_store) {
    add_sources(decoder, statement[1], fragment, rows);
  } else {
    rows = destinations(decoder, statement[0], fragment.registers());
  }
  const Handler handler = for_any_integer(storage_of(fragment.type), [&](auto zero) -> Handler {
    using Element = std::make_unsigned_t<decltype(zero)>;
    return is_store ? move_fragment<Element, Access::kWrite> : move_fragment<Element, Access::kRead>;
  });
  Instruction& instruction = emit_for_warp(decoder, statement, handler, std::move(rows), address);
  instruction.rows[3] = decoder.constant(std::bit_cast<uint64_t>(fragment));
  instruction.rows[4] = stride;
}

// The types are those of D, A, B and C, or of D and C alone if A and B are f16.
void decode_fragment_product(Decoder& decoder, Statement& statement) {
  const MatrixShape shape = take_matrix_shape(statement);
  for (int operand = 0; operand < 2; ++operand) statement.require_one_of({"row", "col"});
  statement.take("rn");
  const Type d = statement.take_type(), second = statement.take_type(), half{Kind::kFloat, 16};
  const bool is_half = second == half || second == kF32;
  const Type a = is_half ? half : second, b = is_half ? half : statement.take_type();
  const Type c = is_half ? second : statement.take_type();
  const Fragment all[] = {shape.fragment(3, d), shape.fragment(0, a), shape.fragment(1, b), shape.fragment(2, c)};
  std::vector<Row> rows = destinations(decoder, statement[0], all[0].registers());
  for (size_t index = 1; index < 4; ++index) add_sources(decoder, statement[index], all[index], rows);
  decoder.set_issue_cycles(kSlowIssueCycles);
  Instruction& instruction =
      emit_for_warp(decoder, statement, multiply_fragments, std::move(rows), decoder.constant(0));
  for (size_t index = 0; index < 4; ++index) {
    instruction.rows[3 + index] = decoder.constant(std::bit_cast<uint64_t>(all[index]));
  }
  instruction.variant = d == kS32 && statement.take("satfinite");
}

}  // namespace

bool decode_wmma(Decoder& decoder, Statement& statement) {
  if (statement.opcode() != "wmma") return false;
  const size_t operation = statement.require_one_of({"load", "store", "mma"});
  operation == 2 ? decode_fragment_product(decoder, statement)
                 : decode_fragment_move(decoder, statement, operation == 1);
  return true;
}

}  // namespace rankle::ptx
