// Joins the interpreter through an audit hook (PEP 578), which needs no module and changes nothing that Python code
// sees.

#include <utility>

#include "runtime/adapters/python/free_threads.h"
#include "runtime/adapters/python/gil.h"
#include "runtime/adapters/python/objects.h"
#include "runtime/adapters/python/origin.h"
#include "runtime/adapters/python/shutdown.h"
#include "runtime/base/words.h"
#include "runtime/core/hooks.h"

namespace rankle::runtime::python {
namespace {

bool has_switches;

// A free-threaded build gets them late, since they slow it down, and since an import may yet turn its GIL on.
void add_switches() {
  if (std::exchange(has_switches, true)) return;
  if (!interpreter.layout->is_free_threaded() || !switch_at_instructions()) take_over_gil();
}

bool watch_for_native_threads(const Op* /*op*/) {
  if (const ThreadState* thread = live_thread_state(); thread != nullptr && has_other_threads(thread)) {
    note_unsearched("Threads that C code started ran free-threaded Python, and were switched only at its calls.",
                    Risk::kCouldHideBug);
  }
  return true;
}

int on_audit_event(const char* name, Object* arguments, void* /*data*/) {
  if (!controlled()) return 0;
  const std::string_view event = name;
  if (!interpreter.is_set_up) {
    // The first import comes while the interpreter sets itself up, when it has its GIL.
    interpreter.is_set_up = event == "import";
    if (interpreter.is_set_up && !interpreter.layout->is_free_threaded()) add_switches();
  } else if (event.starts_with("_thread.start_")) {
    add_switches();
  } else if (event == "mmap.__new__") {
    add_switches();
    note_shared_memory();
  } else if (event == "cpython.run_command" || event == "cpython.run_stdin") {
    note_program_without_file();
  } else if (event == "cpython.run_file") {
    watch_for_shutdown();
  } else if (event == "sys.excepthook" && !Frame::innermost(live_thread_state())) {
    keep_traceback(interpreter.tuple_item(arguments, 3));
  }
  return 0;
}

// Without switch points in Python code, a pass would say little.
bool refuse_threads(const Op* op) {
  if (op == nullptr || !starts_python_thread(*op)) return true;
  std::string_view version = interpreter.version;
  lose_control(Text<>("rankle cannot switch between the threads of this Python (", take_item(version, ' '),
                      "); it knows CPython 3.10 to 3.15, and the free-threaded 3.13 and 3.14"));
}

}  // namespace

void attach() {
  if (!find_interpreter()) return;
  if (interpreter.layout != nullptr) {
    if (interpreter.layout->is_free_threaded()) before_step = watch_for_native_threads;
    interpreter.add_audit_hook(on_audit_event, nullptr);
  } else {
    before_step = refuse_threads;
  }
}

}  // namespace rankle::runtime::python
