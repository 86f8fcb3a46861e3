// Barriers that live in shared memory, on which threads arrive and wait separately (PTX ISA, `mbarrier`). Bulk copies
// are not modelled, and so neither is the count of bytes that they keep in a barrier.
#include "gpu/ptx/instructions/families.h"
#include "gpu/ptx/instructions/lanewise.h"
#include "gpu/ptx/memory.h"

namespace rankle::ptx {
namespace {

constexpr uint32_t kMostArrivals = (1 << 20) - 1;

// The layout is opaque to programs. The state that an arrival returns is the barrier as it was before.
struct SharedBarrier {
  uint64_t pending : 31;
  uint64_t phase : 1;
  uint64_t expected : 31;
  uint64_t is_valid : 1;
};

enum class BarrierOperation : uint8_t { kInit, kInvalidate, kArrive, kArriveAndDrop, kTestState, kTestParity };

// Returns the instruction's result, or nothing if the barrier or the count is not valid.
std::optional<uint64_t> update_barrier(SharedBarrier& barrier, BarrierOperation operation, uint64_t operand) {
  const auto count = static_cast<uint32_t>(operand);
  if (operation == BarrierOperation::kInit) {
    barrier = {.pending = count, .expected = count, .is_valid = 1};
    return count <= kMostArrivals ? std::optional(0) : std::nullopt;
  }
  const auto before = std::bit_cast<uint64_t>(barrier);
  if (!barrier.is_valid) return std::nullopt;
  switch (operation) {
    case BarrierOperation::kInvalidate:
      barrier = {};
      return 0;
    case BarrierOperation::kTestState:
      return barrier.phase != std::bit_cast<SharedBarrier>(operand).phase;
    case BarrierOperation::kTestParity:
      return barrier.phase != (operand & 1);
    default:
      if (count > barrier.pending) return std::nullopt;
      if (operation == BarrierOperation::kArriveAndDrop) barrier.expected -= count;
      barrier.pending -= count;
      if (barrier.pending == 0) {
        barrier.pending = barrier.expected;
        barrier.phase ^= 1;
      }
      return before;
  }
}

// rows: the result, the address, the operand.
void use_barrier(Step& step, const Instruction& instruction) {
  const auto options = std::bit_cast<MemoryOptions>(instruction.variant);
  Accessor accessor(step, options.space, options.access, sizeof(SharedBarrier));
  for_each_lane(step.mask, [&](uint32_t lane) {
    std::byte* place = accessor.locate(lane, step.in(instruction.rows[1])[lane]);
    auto barrier = load<SharedBarrier>(place);
    const auto result =
        update_barrier(barrier, static_cast<BarrierOperation>(options.operation), step.in(instruction.rows[2])[lane]);
    if (!result) throw Stop{Status::kFault, "an mbarrier is not initialised, or its count is out of range", lane};
    accessor.store(place, barrier);
    step.out(instruction.rows[0])[lane] = *result;
  });
}

void emit_barrier_use(Decoder& decoder, Statement& statement, BarrierOperation operation, bool has_result) {
  Space space = statement.take_space();
  const Row address = decoder.full_address(statement[has_result], space);
  const size_t position = has_result + 1;
  const Row operand = statement.size() > position ? decoder.source(statement[position]) : decoder.constant(1);
  decoder.emit(use_barrier, {has_result ? decoder.destination(statement[0]) : decoder.temporary(), address, operand})
      .variant =
      std::bit_cast<uint32_t>(MemoryOptions{space, Access::kAtomicWrite, 1, static_cast<uint8_t>(operation)});
}

}  // namespace

bool decode_mbarrier(Decoder& decoder, Statement& statement) {
  if (statement.opcode() != "mbarrier") return false;
  statement.take_type();
  take_ordering(statement);
  if (statement.take("pending_count")) {
    decoder.emit_plain(lanewise([](uint32_t state) { return state & kMostArrivals; }), statement, {kB64});
  } else if (statement.take_one_of({"test_wait", "try_wait"})) {
    const bool by_parity = statement.take("parity");
    emit_barrier_use(decoder, statement, by_parity ? BarrierOperation::kTestParity : BarrierOperation::kTestState,
                     true);
  } else {
    const auto operation =
        static_cast<BarrierOperation>(statement.require_one_of({"init", "inval", "arrive", "arrive_drop"}));
    statement.take("noComplete");
    emit_barrier_use(decoder, statement, operation, operation >= BarrierOperation::kArrive);
  }
  return true;
}

// The copies are done already. Without `noinc`, the instruction raises the count by the one arrival that it makes.
void decode_copy_arrival(Decoder& decoder, Statement& statement) {
  statement.require_one_of({"arrive"});
  statement.take_type();
  if (statement.take("noinc")) return emit_barrier_use(decoder, statement, BarrierOperation::kArrive, false);
  statement.take_space();
}

}  // namespace rankle::ptx
