// Leaves out the teardown of a large interpreter in most schedules.
//
// Freeing PyTorch's modules takes several times as long as a whole schedule. It comes after the script, the joining of
// its threads and its atexit functions, when the exit status is settled. The first schedule, some later ones and all of
// a proof do run it, because it can crash or hang.
#pragma once

namespace rankle::runtime::python {

// Just before the interpreter runs a script.
void watch_for_shutdown();

}  // namespace rankle::runtime::python
