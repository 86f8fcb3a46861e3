// A static CUDA runtime or NCCL, whose calls the dynamic linker never sees.
//
// The entry of each of its functions is overwritten with a jump: to the watcher's function of that name, or else to
// that of the shared library, which then does the work. The job runs as if it had been linked with that library.
#pragma once

#include <cstdint>

namespace rankle::watch {

// The shared library's function, if the module at `caller` had a static copy of it. Otherwise null.
void* find_in_place_of_static(const char* name, uint64_t caller);

}  // namespace rankle::watch
