// Joins the interpreter through an audit hook (PEP 578), which needs no module and changes nothing that Python code
// sees.

#include "runtime/hooks.h"
#include "runtime/python/gil.h"
#include "runtime/python/origin.h"
#include "runtime/tools/words.h"

namespace rankle::runtime::python {
namespace {

bool joined;

// An owned reference to an attribute, if there is one.
class Attribute {
 public:
  Attribute(Object* owner, const char* name) : value_(owner != nullptr ? interpreter.attribute(owner, name) : nullptr) {
    if (value_ == nullptr) interpreter.clear_error();
  }
  ~Attribute() { interpreter.release(value_); }
  Attribute(const Attribute&) = delete;
  Attribute& operator=(const Attribute&) = delete;

  Object* get() const { return value_; }
  std::string_view text() const {
    const char* letters = value_ != nullptr ? interpreter.utf8(value_) : "";
    if (letters == nullptr) interpreter.clear_error();
    return letters != nullptr ? letters : "";
  }

 private:
  Object* value_;
};

// threading.Thread starts each thread in its bound method `_bootstrap`.
void name_next_thread(Object* function) {
  if (Attribute(function, "__name__").text() != "_bootstrap") return;
  const Attribute thread(function, "__self__");
  mark_next_thread(world::ActorKind::kThread, Attribute(thread.get(), "_name").text());
}

[[noreturn]] void refuse_version() {
  std::string_view version = interpreter.version;
  lose_control(Text<>("rankle cannot switch between the threads of this Python (", take_item(version, ' '),
                      "). It knows CPython 3.10 to 3.14 with a GIL"));
}

int on_audit_event(const char* name, Object* arguments, void* /*data*/) {
  if (!controlled()) return 0;
  const std::string_view event = name;
  const bool starts_thread = event == "_thread.start_new_thread" || event == "_thread.start_joinable_thread";
  if (interpreter.layout == nullptr) {
    if (starts_thread) refuse_version();
  } else if (!joined) {
    joined = event == "import";  // The first one comes while the interpreter sets itself up, when it has its GIL.
    if (joined) take_over_gil();
  } else if (starts_thread) {
    name_next_thread(interpreter.tuple_item(arguments, 0));
    ask_for_gil();
  } else if (event == "mmap.__new__") {
    note_shared_memory();
  } else if (event == "cpython.run_command" || event == "cpython.run_stdin") {
    note_program_without_file();
  }
  return 0;
}

}  // namespace

void attach() {
  if (!find_interpreter()) return;
  if (interpreter.add_audit_hook != nullptr) {
    interpreter.add_audit_hook(on_audit_event, nullptr);
  } else {
    refuse_version();
  }
}

}  // namespace rankle::runtime::python
