// While a trace or profile function is set, CPython 3.11 checks the eval breaker before it enters a function, and after
// a hand-over it checks again (DO_TRACING in Python/ceval.c). A request that is always renewed would keep it there. So
// there the request is renewed from the call of the trace function, which comes next.
#pragma once

#include "runtime/adapters/python/interpreter.h"

namespace rankle::runtime::python {

// The thread has just taken the GIL. Whether it stands at that place again, and `renew` will be called past it.
bool renew_after_entry(const ThreadState* thread, void (*renew)());

}  // namespace rankle::runtime::python
