// rdrand and rdseed, which no processor can be told to trap.
//
// Each becomes an illegal instruction of the same length and operand, which is then given a number from the seed.
#pragma once

#include <ucontext.h>

#include "runtime/base/range.h"

namespace rankle::runtime {

// In the program and the libraries that it starts with.
void take_over_random_instructions();
// In a library that is being loaded, if this is the range that the loader makes read-only before it runs constructors.
void take_over_random_instructions(AddressRange made_read_only);

// For SIGILL. Whether it stood for one of them, which has then been done.
bool emulate_random_instruction(ucontext_t& context);

}  // namespace rankle::runtime
