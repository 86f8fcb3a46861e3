// The CPython in this process: its functions, and where its structures keep what rankle reads.
//
// Frames are read straight from memory. The C API would allocate, so a run that captures stacks would have other
// addresses, and with them other hashes and orders, than the run that it repeats.
#pragma once

#include "runtime/base/python_layouts.h"
#include "runtime/base/range.h"
#include "runtime/core/api.h"

namespace rankle::runtime::python {

struct Object;
struct ThreadState;
using AuditHook = int (*)(const char* event, Object* arguments, void* data);

struct Interpreter {
  // Null: a version that rankle does not know.
  const Layout* layout;
  const char* version;
  uintptr_t begin;  // Of the executable or library that holds it.
  uintptr_t end;
  bool is_set_up;

  int (*add_audit_hook)(AuditHook, void*);
  ThreadState* (*this_thread)();
  ThreadState* (*save_thread)();
  void (*restore_thread)(ThreadState*);
  int (*is_finalizing)();
  int (*line_at)(const Object* code, int offset);
  Object* (*tuple_item)(Object*, long);
  Object* (*attribute)(Object*, const char*);
  const char* (*utf8)(Object*);
  long (*to_long)(Object*);
  Object* (*import_module)(const char*);
  Object* (*new_function)(const void* definition, Object* self, Object* module);
  Object* (*call)(Object* function, ...);  // The arguments end with a null.
  Object* (*modules)();
  long (*size)(Object*);
  Object* (*from_long)(long);
  void (*release)(Object*);
  void (*clear_error)();
  Object* (*new_dictionary)();
  const char* (*bytes)(Object*);
  Object* (*evaluate)(const char* source, int kind, Object* globals, Object* locals, void* flags);
  // Only in free-threaded builds, where each thread has its own copy of the bytecode.
  int (*offset_in)(const void* frame);
  Object* (*bytecode_of)(Object* code);

  bool holds(uintptr_t address) const { return address >= begin && address < end; }
};

extern Interpreter interpreter;

// Fills `interpreter`. False if the process has none.
bool find_interpreter();

template <class T>
T& field(const void* base, size_t offset) {
  return *reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(base) + offset);
}

// Its kind in three bits, and then whether it is compact and whether it is ASCII.
inline uint32_t state_of_text(const Object* text) {
  return field<uint32_t>(text, interpreter.layout->text_state()) >> interpreter.layout->text_kind_bit;
}

// Appends a str as UTF-8.
void append_text(const Object* text, Text<1024>& out);

class Frame {
 public:
  // None for a thread that runs no Python code. `thread` may be null.
  static Frame innermost(const ThreadState* thread);

  explicit operator bool() const { return raw_ != nullptr; }
  Frame caller() const;
  const Object* file() const { return field<Object*>(code(), interpreter.layout->code_file); }
  const Object* function() const { return field<Object*>(code(), interpreter.layout->code_file + sizeof(void*)); }
  int first_line() const { return field<int>(code(), interpreter.layout->code_first_line); }
  int offset() const;  // In the bytecode.
  int line() const;
  AddressRange bytecode() const;
  Object* first_argument() const { return reference(interpreter.layout->frame_locals); }
  // An address in the native frame of the evaluation loop that runs it.
  uintptr_t loop() const;

 private:
  Frame(const void* raw, const void* cframe);
  Object* reference(size_t offset) const;
  const Object* code() const { return reference(interpreter.layout->frame_code); }
  const void* previous() const { return field<void*>(raw_, interpreter.layout->frame_previous); }

  const void* raw_;
  const void* cframe_;
};

}  // namespace rankle::runtime::python
