// Free-threaded CPython (PEP 703), which has no GIL to hand over. Each instruction that may touch a shared object is a
// scheduling point instead, through sys.monitoring (PEP 669).
#pragma once

#include "runtime/adapters/python/interpreter.h"

namespace rankle::runtime::python {

// Before the first thread starts. False if the GIL is on after all, as it is once an extension has asked for it.
bool switch_at_instructions();

}  // namespace rankle::runtime::python
