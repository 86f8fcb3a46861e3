// The guard of a static local variable. By the Itanium C++ ABI, its first byte says whether the variable is ready.
#pragma once

#include <cstdint>

namespace rankle::runtime {

// Waits until nobody is initialising the variable. True if the caller must do it, and then holds the guard.
bool lock_guard(uint64_t* guard, uint64_t site);
// The caller marks the variable as ready before its next step.
void unlock_guard(uint64_t* guard, uint64_t site);

}  // namespace rankle::runtime
