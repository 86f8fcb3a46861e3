// Calls, exits, jump tables and the barriers of a block. The decoder handles `bra` together with guards.
#include <algorithm>

#include "gpu/ptx/instructions/families.h"
#include "gpu/ptx/instructions/lanewise.h"

namespace rankle::ptx {
namespace {

constexpr uint32_t kLongestSleep = 1'000'000;  // PTX ISA, `nanosleep`.

void trap(Step& step, const Instruction&) { throw Stop{Status::kTrap, "it traps", first_lane(step.mask)}; }

void sleep(Step& step, const Instruction& instruction) {
  ++step.machine.polls;
  if (step.machine.clock_stands) return;
  step.clock.cycles += std::min<uint32_t>(step.in(instruction.rows[0])[first_lane(step.mask)], kLongestSleep);
}

// `call (results), function, (arguments), prototype`, of which only the function is always there.
void decode_call(Decoder& decoder, Statement& statement) {
  statement.take("uni");
  const auto slots_at = [&](size_t index) {
    std::vector<Slot> slots;
    for (const Operand& item : statement[index].items) slots.push_back(decoder.slot(item));
    return slots;
  };
  const size_t position = statement[0].form == Operand::Form::kList;
  const Operand& callee = statement[position];
  CallSite site;
  if (position > 0) site.results = slots_at(0);
  if (statement.size() > position + 1) site.arguments = slots_at(position + 1);

  Linker& linker = decoder.linker();
  // The device's runtime library defines some built-in functions, in terms of calls that are not documented.
  const Handler builtin = find_builtin(callee.text, site);
  const auto index = linker.program().find_function(callee.text, decoder.unit());
  const bool is_builtin = builtin && (!index || callee.text.starts_with("__cuda"));
  if (decoder.is_register(callee)) {
    linker.require_all_functions();
  } else if (!is_builtin) {
    if (!index || callee.text.starts_with("__cudaCDP")) {
      throw NotModelled("the function " + quoted(callee.text) + " is not modelled, or was compiled without PTX");
    }
    if (linker.program().functions()[*index].is_kernel) throw NotModelled(quoted(callee.text) + " is a kernel");
    linker.require(*index);
  }
  Instruction& instruction =
      is_builtin ? decoder.emit(builtin, {}) : decoder.emit(Control::kCall, {decoder.source(callee)});
  instruction.immediate = linker.output().calls.size();
  linker.output().calls.push_back(std::move(site));
}

void decode_jump_table(Decoder& decoder, Statement& statement) {
  statement.take("idx");
  statement.take("uni");
  const Row index = decoder.source(statement[0]), matches = decoder.temporary();
  uint32_t number = 0;
  for (const std::string_view label : decoder.branch_targets(statement[1].text)) {
    decoder.emit(lanewise([](uint32_t a, uint32_t b) { return a == b; }), {matches, index, decoder.constant(number++)});
    decoder.branch(matches, label);
  }
  decoder.emit(trap, {});
}

// `bar.sync barrier, threads` or `bar.red.popc result, barrier, threads, predicate`. The threads are optional.
void decode_barrier(Decoder& decoder, Statement& statement) {
  statement.take("cta");
  statement.take("aligned");
  const bool reduces = statement.take("red");
  const size_t kind =
      reduces ? 2 + statement.require_one_of({"popc", "and", "or"}) : statement.require_one_of({"sync", "arrive"});
  if (reduces) statement.take_type();
  const Row zero = decoder.constant(0);
  const bool has_count = statement.size() == (reduces ? 4 : 2);
  decoder
      .emit(Control::kBarrier, {reduces ? decoder.destination(statement[0]) : zero, decoder.source(statement[reduces]),
                                has_count ? decoder.source(statement[reduces + 1]) : zero,
                                reduces ? decoder.source(statement[statement.size() - 1], kPredicate) : zero})
      .variant = kind;
}

}  // namespace

bool decode_control(Decoder& decoder, Statement& statement) {
  const std::string_view opcode = statement.opcode();
  if (opcode == "ret") {
    statement.take("uni");
    decoder.emit(Control::kReturn);
  } else if (opcode == "exit") {
    decoder.emit(Control::kExit);
  } else if (opcode == "trap" || opcode == "brkpt") {
    decoder.emit(trap, {});
  } else if (opcode == "call") {
    decode_call(decoder, statement);
  } else if (opcode == "brx") {
    decode_jump_table(decoder, statement);
  } else if (opcode == "bar" || opcode == "barrier") {
    decode_barrier(decoder, statement);
  } else if (opcode == "nanosleep") {
    decoder.emit(sleep, {decoder.source(statement[0], statement.take_type())});
  } else if (opcode == "griddepcontrol") {  // A kernel starts only after the one before it has ended.
    statement.require_one_of({"wait", "launch_dependents"});
  } else {
    return false;
  }
  return true;
}

}  // namespace rankle::ptx
