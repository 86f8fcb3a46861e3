#include "runtime/adapters/python/interpreter.h"

#include <dlfcn.h>

#include "runtime/base/elf.h"
#include "runtime/base/words.h"

extern "C" __attribute__((weak, visibility("default"))) const char* Py_GetVersion();

namespace rankle::runtime::python {

Interpreter interpreter;

namespace {

template <class Function>
bool find(Function*& function, const char* name) {
  function = reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
  return function != nullptr;
}

void find_extent() {
  const AddressRange range = Module::at(dlsym(RTLD_DEFAULT, "Py_GetVersion")).range();
  interpreter.begin = range.begin;
  interpreter.end = range.end;
}

const Layout* layout_of(std::string_view version) {
  // Reference-tracing builds have other object headers.
  if (dlsym(RTLD_DEFAULT, "PyModule_Create2TraceRefs") != nullptr) return nullptr;
  for (const Layout& layout : kLayouts) {
    if (layout.is_free_threaded() != contains(version, "free-threading")) continue;
    if (layout.minor >= kFirstControlled && version.starts_with(Text<8>("3.", layout.minor, ".").view()))
      return &layout;
  }
  return nullptr;
}

bool is_shim(const void* frame) {
  return interpreter.layout->minor >= 12 &&
         field<uint8_t>(frame, interpreter.layout->frame_owner) >= kOwnedByNativeCode;
}

void append_utf8(uint32_t letter, Text<1024>& out) {
  const int more = letter < 0x80 ? 0 : letter < 0x800 ? 1 : letter < 0x10000 ? 2 : 3;
  constexpr uint8_t kLead[] = {0, 0xc0, 0xe0, 0xf0};
  char bytes[4] = {static_cast<char>(kLead[more] | letter >> (6 * more))};
  for (int i = 1; i <= more; ++i) bytes[i] = static_cast<char>(0x80 | (letter >> (6 * (more - i)) & 0x3f));
  out << std::string_view(bytes, more + 1);
}

}  // namespace

bool find_interpreter() {
  // A failed dlsym() would allocate its message, in every program that is not Python.
  if (Py_GetVersion == nullptr) return false;
  Interpreter& found = interpreter;
  const bool complete =
      find(found.add_audit_hook, "PySys_AddAuditHook") && find(found.this_thread, "PyGILState_GetThisThreadState") &&
      find(found.save_thread, "PyEval_SaveThread") && find(found.restore_thread, "PyEval_RestoreThread") &&
      (find(found.is_finalizing, "Py_IsFinalizing") || find(found.is_finalizing, "_Py_IsFinalizing")) &&
      find(found.line_at, "PyCode_Addr2Line") && find(found.tuple_item, "PyTuple_GetItem") &&
      find(found.attribute, "PyObject_GetAttrString") && find(found.utf8, "PyUnicode_AsUTF8") &&
      find(found.to_long, "PyLong_AsLong") && find(found.import_module, "PyImport_ImportModule") &&
      find(found.new_function, "PyCFunction_NewEx") && find(found.call, "PyObject_CallFunctionObjArgs") &&
      find(found.modules, "PyImport_GetModuleDict") && find(found.size, "PyObject_Size") &&
      find(found.from_long, "PyLong_FromLong") && find(found.release, "Py_DecRef") &&
      find(found.clear_error, "PyErr_Clear") && find(found.new_dictionary, "PyDict_New") &&
      find(found.bytes, "PyBytes_AsString") && find(found.evaluate, "PyRun_StringFlags");
  found.version = Py_GetVersion();
  found.layout = complete ? layout_of(found.version) : nullptr;
  if (found.layout != nullptr && found.layout->is_free_threaded()) {
    find(found.offset_in, "PyUnstable_InterpreterFrame_GetLasti");
    find(found.bytecode_of, "PyCode_GetCode");
  }
  find_extent();
  return true;
}

void append_text(const Object* text, Text<1024>& out) {
  const uint32_t state = state_of_text(text);
  const uint32_t width = state & 7;
  const bool compact = (state >> 3 & 1) != 0;
  const bool ascii = (state >> 4 & 1) != 0;
  const Layout& layout = *interpreter.layout;
  const void* letters = !compact ? field<void*>(text, layout.compact_text)
                                 : &field<char>(text, ascii ? layout.ascii_text : layout.compact_text);
  const size_t length = letters != nullptr ? field<size_t>(text, layout.object_length()) : 0;
  if (ascii) return void(out << std::string_view(static_cast<const char*>(letters), length));
  for (size_t i = 0; i < length; ++i) {
    append_utf8(width == 1   ? field<uint8_t>(letters, i)
                : width == 2 ? field<uint16_t>(letters, 2 * i)
                             : field<uint32_t>(letters, 4 * i),
                out);
  }
}

Frame::Frame(const void* raw, const void* cframe) : raw_(raw), cframe_(cframe) {
  while (raw_ != nullptr && is_shim(raw_)) raw_ = previous();
}

Frame Frame::innermost(const ThreadState* thread) {
  if (thread == nullptr) return {nullptr, nullptr};
  const Layout& layout = *interpreter.layout;
  const void* cframe = layout.thread_cframe != 0 ? field<void*>(thread, layout.thread_cframe) : nullptr;
  return {
      layout.thread_frame != 0 ? field<void*>(thread, layout.thread_frame) : field<void*>(cframe, layout.cframe_frame),
      cframe};
}

Frame Frame::caller() const {
  const Layout& layout = *interpreter.layout;
  // In 3.10 each frame has a loop of its own. In 3.11 the byte before the owner marks a loop's first frame.
  const bool leaves_loop = layout.minor == 10 || (layout.minor == 11 && field<bool>(raw_, layout.frame_owner - 1));
  return {previous(), leaves_loop && cframe_ != nullptr ? field<void*>(cframe_, layout.cframe_previous) : cframe_};
}

uintptr_t Frame::loop() const {
  if (interpreter.layout->minor < 12) return reinterpret_cast<uintptr_t>(cframe_);
  const void* frame = raw_;
  while (frame != nullptr && !is_shim(frame)) frame = field<void*>(frame, interpreter.layout->frame_previous);
  return reinterpret_cast<uintptr_t>(frame);
}

Object* Frame::reference(size_t offset) const {
  constexpr uintptr_t kTags = 7;  // From 3.14, a reference says in its low bits how it is counted.
  return reinterpret_cast<Object*>(field<uintptr_t>(raw_, offset) & ~kTags);
}

int Frame::offset() const {
  const Layout& layout = *interpreter.layout;
  if (interpreter.offset_in != nullptr) return interpreter.offset_in(raw_);
  if (layout.code_bytes == 0) return 2 * field<int>(raw_, layout.frame_position);
  return static_cast<int>(field<char*>(raw_, layout.frame_position) - &field<char>(code(), layout.code_bytes));
}

// CPython reads a function's table of lines from its start, and a detailed run asks for each frame at each step.
// From 3.11 on, it is the variable part of the code object. Before, the size of an item is 0.
AddressRange Frame::bytecode() const {
  constexpr size_t kBasicSize = 16, kItemSize = 24;  // After the header.
  const Layout& layout = *interpreter.layout;
  const void* type = field<void*>(code(), layout.object_type());
  const uintptr_t begin = reinterpret_cast<uintptr_t>(code()) + field<size_t>(type, layout.header + kBasicSize);
  return {begin,
          begin + field<size_t>(code(), layout.object_length()) * field<size_t>(type, layout.header + kItemSize)};
}

int Frame::line() const {
  static struct {
    uint64_t place;
    int line;
  } known[4096];
  uint64_t place = trace::mix(first_line(), offset());
  for (const Object* part : {code(), file(), function()}) place = trace::mix(place, reinterpret_cast<uintptr_t>(part));
  auto& entry = known[place % std::size(known)];
  if (entry.place != place) entry = {place, interpreter.line_at(code(), offset())};
  return entry.line > 0 ? entry.line : first_line();
}

}  // namespace rankle::runtime::python
