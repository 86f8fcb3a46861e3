// Getting in front of ThreadSanitizer's functions.
//
// Clang links them into the executable, where no preload can replace them. So their first instructions are overwritten
// with a jump, which also catches the calls of libraries that are loaded later.
#pragma once

#include <cstdint>

namespace rankle::runtime::sanitizers {

// The caller's registers, as entry.S leaves them on its stack.
struct Caller {
  uint64_t argument[6];
  uint64_t preserved[6];
  const void* detour;
  uint64_t return_address;
};

struct Detour {
  void (*before)(const Detour& detour, const Caller& caller);
  uint8_t size;  // Of the access.
  uint8_t operation;
  uintptr_t original;
};

// Makes `detour.before` run ahead of each call. The function then sees the same arguments and return address as ever.
// False if its first instructions are not understood. All functions must be in one module.
bool add_detour(uintptr_t function, const Detour& detour);

// The function itself never runs again.
bool replace_function(uintptr_t function, uintptr_t replacement);

}  // namespace rankle::runtime::sanitizers
