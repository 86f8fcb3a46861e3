// What reports learn from Python objects. Reading those may allocate, so it is done in every run, detailed or not.
#pragma once

#include "runtime/hooks.h"
#include "runtime/python/interpreter.h"

namespace rankle::runtime::python {

// Gives the newest actor the name of its threading.Thread. `creator` has just started it, and holds the GIL.
void name_new_thread(Frame creator);

// An exception has reached the top of the calling thread.
void keep_traceback(Object* traceback);
// A process that ends of an exception has no frames left, so the place of the exception stands for its stack.
bool last_traceback(Frames& frames);

}  // namespace rankle::runtime::python
