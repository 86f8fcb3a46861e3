#include "runtime/adapters/python/free_threads.h"

#include <utility>

#include "runtime/adapters/python/gil.h"
#include "runtime/adapters/python/objects.h"
#include "runtime/adapters/python/origin.h"
#include "runtime/core/spin/spin.h"

namespace rankle::runtime::python {
namespace {

// It gives None if the GIL is on, and otherwise a byte for each opcode: whether that keeps to its own frame. The
// callback never returns DISABLE, since that stops all other threads.
constexpr const char* kSetUp = R"(
lambda callback, sys=__import__("sys"), tool=4: None if sys._is_gil_enabled() else (
    bytes(name.startswith(("LOAD_FAST", "STORE_FAST", "LOAD_CONST", "LOAD_SMALL", "POP_", "PUSH_", "JUMP", "NO",
                           "RETURN", "COPY", "SWAP", "END_", "IS_OP", "EXTENDED", "MAKE_"))
          for name in __import__("opcode").opname),
    sys.monitoring.use_tool_id(tool, "rankle"),
    sys.monitoring.register_callback(tool, sys.monitoring.events.INSTRUCTION, callback),
    sys.monitoring.set_events(tool, sys.monitoring.events.INSTRUCTION),
)[0]
)";

const char* is_private;  // By opcode.
Object* none;
uint32_t passed_over;

Object* before_instruction(Object* /*self*/, Object* const* arguments, long /*count*/) {
  const ThreadState* thread = controlled() && is_private != nullptr ? live_thread_state() : nullptr;
  if (!has_rivals(thread)) return none;
  Object* code = interpreter.bytecode_of(arguments[0]);
  const auto opcode = static_cast<uint8_t>(interpreter.bytes(code)[interpreter.to_long(arguments[1])]);
  interpreter.release(code);
  if (is_private[opcode] != 0) return none;
  const Frame frame = Frame::innermost(thread);
  const Switch kind = switch_at(frame);
  if (kind == Switch::kNever && !spin::is_suspected(spin::Lap::kPassedOver, ++passed_over)) return none;
  passed_over = 0;
  const bool is_minor = kind == Switch::kMinor && !spin::is_suspected(spin::Lap::kMinorStep, the_world().me().streak);
  step({.kind = OpKind::kProceed, .minor = is_minor, .site = site_of(frame)}, "Python");
  return none;
}

bool prepare_step(const Op* op) {
  const Frame frame = Frame::innermost(live_thread_state());
  if (op != nullptr && starts_python_thread(*op)) name_new_thread(frame);
  keep_quiet_in_import(frame);
  return true;
}

// A PyMethodDef.
constexpr struct {
  const char* name = "rankle_instruction";
  Object* (*function)(Object*, Object* const*, long) = before_instruction;
  int flags = 0x80;  // METH_FASTCALL
  const char* doc = nullptr;
} kCallback;

}  // namespace

// A thread that yields waits until nothing else can run, and would not come back as soon as the lock is free.
bool is_spinning_on_lock() {
  constexpr uint32_t kMostYields = 40;  // MAX_SPIN_COUNT in Python/lock.c.
  static uint64_t step;
  static uint32_t yields;
  if (is_private == nullptr) return false;
  if (std::exchange(step, the_world().scene().step) != the_world().scene().step) yields = 0;
  return ++yields <= kMostYields;
}

bool switch_at_instructions() {
  const Quiet quiet;
  none = evaluate("None");  // It is immortal.
  Object* set_up = evaluate(kSetUp);
  Object* callback = interpreter.new_function(&kCallback, nullptr, nullptr);
  Object* table = set_up != nullptr ? interpreter.call(set_up, callback, nullptr) : nullptr;
  if (table == nullptr) lose_control("rankle needs tool 4 of sys.monitoring to switch between free threads");
  if (table == none) return false;
  is_private = interpreter.bytes(table);
  before_step = prepare_step;
  note_unsearched("Free threads were switched between Python instructions, and in C code only at its calls.",
                  Risk::kCouldHideBug);
  return true;
}

}  // namespace rankle::runtime::python
