// Running code of ours ahead of a function, where no preload can replace it: Clang links a sanitizer into the program.
#pragma once

#include <cstdint>

namespace rankle::runtime {

// The caller's registers, as detour_entry.S leaves them on its stack.
struct Caller {
  uint64_t argument[6];
  uint64_t preserved[6];
  const void* detour;
  uint64_t return_address;
};

struct Detour {
  void (*before)(const Detour& detour, Caller& caller);
  uint8_t size;  // Of the access.
  uint8_t operation;
  uintptr_t original;  // What runs afterwards. 0: the function itself.
};

// Makes `detour.before` run ahead of each call. It may change the arguments; the return address stays as it was.
// False if its first instructions cannot be moved.
bool add_detour(uintptr_t function, const Detour& detour);

}  // namespace rankle::runtime
