// The global interpreter lock, as a place to switch threads.
//
// CPython takes and drops the GIL under a mutex and two conditions (Python/ceval_gil.c). The runtime sees those calls
// first and makes them free. While the process has several Python threads, it also keeps asking the holder to drop the
// GIL, as a waiting thread does after 5 ms. So CPython itself stops at exactly the places where it can hand the GIL
// over, whatever its version, and those in the user's code become scheduling points.
#pragma once

#include "runtime/adapters/python/interpreter.h"

namespace rankle::runtime::python {

// Finds the GIL by dropping it once. The caller holds it.
void take_over_gil();

inline bool starts_python_thread(const Op& op) { return op.kind == OpKind::kSpawn && interpreter.holds(op.site); }

// From now on another process may see what this one's Python code does, so even a lone thread has scheduling points.
void note_shared_memory();

// False in a build that has none.
bool is_gil_free();

bool has_other_threads(const ThreadState* thread);
// Whether anybody could see how far this thread's Python code has come.
bool has_rivals(const ThreadState* thread);

// Null if the calling thread has none, or if the interpreter may have freed it.
const ThreadState* live_thread_state();

}  // namespace rankle::runtime::python
