// Doing a `rep movs` or a `rep stos` in the place of the thread that was about to.
#pragma once

#include "runtime/arch/decoder.h"

namespace rankle::runtime {

bool can_repeat_here(const Instruction& instruction, const ucontext_t& context);
// Does all its laps, and moves the context on to the next instruction.
void repeat_here(const Instruction& instruction, ucontext_t& context);

}  // namespace rankle::runtime
