// Joins the interpreter through an audit hook (PEP 578), which needs no module and changes nothing that Python code
// sees.

#include "runtime/adapters/python/gil.h"
#include "runtime/adapters/python/objects.h"
#include "runtime/adapters/python/origin.h"
#include "runtime/adapters/python/shutdown.h"
#include "runtime/base/words.h"
#include "runtime/core/hooks.h"

namespace rankle::runtime::python {
namespace {

bool joined;

int on_audit_event(const char* name, Object* arguments, void* /*data*/) {
  if (!controlled()) return 0;
  const std::string_view event = name;
  if (!joined) {
    joined = event == "import";  // The first one comes while the interpreter sets itself up, when it has its GIL.
    if (joined) take_over_gil();
  } else if (event == "mmap.__new__") {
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
                      "); it knows CPython 3.10 to 3.14 with a GIL"));
}

}  // namespace

void attach() {
  if (!find_interpreter()) return;
  if (interpreter.layout != nullptr) {
    interpreter.add_audit_hook(on_audit_event, nullptr);
  } else {
    before_step = refuse_threads;
  }
}

}  // namespace rankle::runtime::python
