// The Python stacks of threads that have stopped making GPU calls, read without the GIL.
#pragma once

#include "watch/ring.h"

namespace rankle::watch {

void find_python();

// Called by the thread that has Ring::threads[index].
void note_python_thread(uint32_t index);

// Called by the watcher's thread. Does nothing for a thread that runs no Python.
void record_python_stack(ThreadRecord& thread, uint32_t index);

}  // namespace rankle::watch
