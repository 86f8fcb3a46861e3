// The encodings of rdrand and rdseed, and of the ud1 that takes their place.
#pragma once

#include "runtime/arch/decoder.h"
#include "runtime/base/range.h"

namespace rankle::runtime {

// The first bytes in the range that could be the opcode and operand of one, or 0.
uintptr_t find_random_opcode(AddressRange code);
void make_random_instruction_trap(const Instruction& instruction);
// If the next instruction is such a trap, does what the original would with this number.
bool give_random_number(ucontext_t& context, uint64_t number);

}  // namespace rankle::runtime
