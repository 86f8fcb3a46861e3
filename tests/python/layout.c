/* Prints the row of harness/runtime/base/python_layouts.h for the Python whose headers it is compiled with. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <pycore_interp.h>
#include <stddef.h>

#if PY_MINOR_VERSION == 10
#define FRAME offsetof(PyFrameObject, f_code), offsetof(PyFrameObject, f_back), offsetof(PyFrameObject, f_lasti), 0
#define THREAD offsetof(PyThreadState, frame), offsetof(PyThreadState, cframe), 0, offsetof(CFrame, previous)
#define BYTES 0
#define LOCALS offsetof(PyFrameObject, f_localsplus)
#else
#if PY_MINOR_VERSION < 14
#include <pycore_frame.h>
#else
#include <pycore_interpframe.h>
#endif
#define IN_FRAME(field) offsetof(_PyInterpreterFrame, field)
#define LOCALS IN_FRAME(localsplus)
#define BYTES offsetof(PyCodeObject, co_code_adaptive)
#if PY_MINOR_VERSION < 13
#define FRAME IN_FRAME(f_code), IN_FRAME(previous), IN_FRAME(prev_instr), IN_FRAME(owner)
#define THREAD 0, offsetof(PyThreadState, cframe), offsetof(_PyCFrame, current_frame), offsetof(_PyCFrame, previous)
#else
#define FRAME IN_FRAME(f_executable), IN_FRAME(previous), IN_FRAME(instr_ptr), IN_FRAME(owner)
#define THREAD offsetof(PyThreadState, current_frame), 0, 0, 0
#endif
#endif

#if PY_MINOR_VERSION < 13
#define BREAKER offsetof(PyInterpreterState, ceval.eval_breaker)
_Static_assert(offsetof(PyInterpreterState, ceval.gil_drop_request) == BREAKER + sizeof(int), "");
#else
#define BREAKER 0
_Static_assert(offsetof(PyThreadState, eval_breaker) == 24, "");
#endif

static size_t kind_bit(void) {
  PyASCIIObject text = {.state.kind = 1};
  unsigned state = 0;
  memcpy(&state, &text.state, sizeof state);
  return __builtin_ctz(state);
}

int main(void) {
  const size_t row[] = {THREAD,
                        BREAKER,
                        FRAME,
                        LOCALS,
                        offsetof(PyCodeObject, co_filename),
                        offsetof(PyCodeObject, co_firstlineno),
                        BYTES,
                        sizeof(PyASCIIObject),
                        sizeof(PyCompactUnicodeObject),
                        kind_bit(),
                        sizeof(PyObject)};
  printf("{%d", PY_MINOR_VERSION);
  for (size_t i = 0; i < sizeof row / sizeof *row; ++i) printf(",%zu", row[i]);
  printf("}");
}
