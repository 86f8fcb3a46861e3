// The libraries in this process, and the real functions behind the watcher's.
#pragma once

#include "watch/ring.h"

namespace rankle::watch {

// Makes sure that the ring can name the module at `address`. Returns its index, or kMaxModules.
uint32_t note_module(Ring& ring, uint64_t address);

// A process may hold two versions of the CUDA runtime, so the answer depends on who asks.
struct RealFunction {
  void* by_module[kMaxModules + 1];

  // Null if no library has the function. `ring` may be null.
  void* find(const char* name, Ring* ring, uint64_t caller);
};

}  // namespace rankle::watch
