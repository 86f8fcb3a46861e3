// Hashes of what a thread could be counting in. If one comes back while the thread runs alone, it is in a loop that
// only another actor can end.
#pragma once

#include <cstdint>

namespace rankle::runtime::spin {

struct Context {
  uint64_t hash;
  uintptr_t stack;  // The program uses nothing below this.
};

// Where the program called the runtime, with the registers that survive the call.
Context context_of_caller();

// The program's writable memory. Slow. ThreadSanitizer's own memory changes at every lock, so with it this covers
// what is surely the program's, and counts the program's writes.
uint64_t hash_memory(uintptr_t stack);

}  // namespace rankle::runtime::spin
