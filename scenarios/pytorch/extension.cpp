// A Python module whose f() returns VALUE. PyTorch's loader defines TORCH_EXTENSION_NAME.
#include <Python.h>

#ifndef VALUE
#define VALUE 2
#endif

#define JOIN_WORDS(a, b) a##b
#define JOIN(a, b) JOIN_WORDS(a, b)

namespace {

PyObject* f(PyObject* /*module*/, PyObject* /*arguments*/) { return PyLong_FromLong(VALUE); }

PyMethodDef functions[] = {{"f", f, METH_NOARGS, nullptr}, {}};
PyModuleDef definition = {PyModuleDef_HEAD_INIT, "jit_extension", nullptr, 0, functions};

}  // namespace

PyMODINIT_FUNC JOIN(PyInit_, TORCH_EXTENSION_NAME)() { return PyModuleDef_Init(&definition); }
