#include "runtime/adapters/python/shutdown.h"

#include <cstdio>

#include "runtime/adapters/python/gil.h"
#include "runtime/adapters/python/objects.h"
#include "runtime/entry/syscalls/lifetime.h"

namespace rankle::runtime::python {
namespace {

constexpr long kManyModules = 600;
constexpr int kTakesNoArguments = 4;  // METH_NOARGS

// CPython removes __main__.__file__ when the script has returned or its exception has been printed. SystemExit, whose
// status cannot be seen from here, never gets that far (Python/pythonrun.c).
bool script_has_ended() {
  Object* main = interpreter.import_module("__main__");
  interpreter.clear_error();
  const bool ended = main != nullptr && Attribute(main, "__file__").get() == nullptr;
  interpreter.release(main);
  return ended;
}

bool another_thread_may_run_soon() {
  const world::World& world = the_world();
  const world::Actor& me = world.actors()[world.current()];
  return std::ranges::any_of(world.actors(), [&](const world::Actor& other) {
    if (&other == &me || other.process != me.process || other.kind != world::ActorKind::kThread) return false;
    return other.state == world::ActorState::kReady ||
           (other.timer_slot != kNone && other.deadline - world.now() <= world.settings().max_delay);
  });
}

// A library's native thread may have a state too, but stands in no Python code.
bool has_daemon_thread() {
  for (const size_t link : {kThreadPrevious, kThreadNext}) {
    const ThreadState* thread = interpreter.this_thread();
    while ((thread = field<const ThreadState*>(thread, link)) != nullptr) {
      if (Frame::innermost(thread)) return true;
    }
  }
  return false;
}

bool skips_teardown() {
  world::World& world = the_world();
  // A daemon thread that is at work races with the teardown.
  const bool has_race = has_daemon_thread() && another_thread_may_run_soon() && !world.settings().first_edition();
  if (!world.state().searching || has_race || world.choose(trace::ChoiceKind::kShutdown, 2) == 1) return false;
  note_unsearched("Python's teardown ran in one schedule in eight. A script that ends with sys.exit() always has it.",
                  Risk::kCouldHideBug);
  return true;
}

Object* after_other_exit_functions(Object* /*self*/, Object* /*arguments*/) {
  world::World& world = the_world();
  const bool is_rank = controlled() && world.me().process < world.settings().ranks;
  if (is_rank && interpreter.size(interpreter.modules()) > kManyModules && script_has_ended() &&
      (has_raised() || skips_teardown())) {
    std::fflush(nullptr);
    exit_with_status(has_raised() ? 1 : 0, 0);
  }
  return interpreter.from_long(0);
}

// A PyMethodDef.
constexpr struct {
  const char* name = "rankle_shutdown";
  Object* (*function)(Object*, Object*) = after_other_exit_functions;
  int flags = kTakesNoArguments;
  const char* doc = nullptr;
} kExitFunction;

}  // namespace

void watch_for_shutdown() {
  Object* atexit = interpreter.import_module("atexit");
  Object* function = interpreter.new_function(&kExitFunction, nullptr, nullptr);
  const Attribute add(atexit, "register");
  if (add.get() != nullptr) interpreter.release(interpreter.call(add.get(), function, nullptr));
  interpreter.release(function);
  interpreter.release(atexit);
  interpreter.clear_error();
}

}  // namespace rankle::runtime::python
