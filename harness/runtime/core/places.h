// Instructions of the program that trap, so that the runtime sees what memory they are about to use.
//
// The first byte is made illegal. That fits the shortest instruction, and is safe wherever the program jumps.
#pragma once

#include "runtime/arch/decoder.h"
#include "runtime/base/elf.h"

namespace rankle::runtime {

struct Place {
  Instruction instruction;
  uint64_t site = 0;      // Its site_name.
  uintptr_t stub = 0;     // Does what the instruction does, and goes on after it.
  bool is_point = false;  // It is a scheduling point. Otherwise only a survey watches it.
  uint32_t uses = 0;
};

// Names an address in a way that holds in another run, and in another folder.
uint64_t site_name(const Module& module, uintptr_t address);
uint64_t site_name(uintptr_t address);

// One of the stand-in GPU libraries, or the runtime.
bool is_rankles(const Module& module);
// Whether its instructions may be places. rankle knows what libc does from its calls.
bool is_programs(const Module& module);

Place* find_place(uintptr_t address);
// Only enters it in the table. Null if that is full.
Place* add_place(const Instruction& instruction, uint64_t site);
// The place whose stub starts here, or null.
const Place* place_of_stub(uintptr_t address);

// Calls `visit(instruction, is_place)` for each instruction of the function, as it was before it became a place.
template <class Visit>
void for_each_instruction(AddressRange function, Visit visit) {
  for (uintptr_t next = function.begin; next < function.end;) {
    const Place* known = find_place(next);
    const Instruction instruction = known != nullptr ? known->instruction : decode(next);
    if (instruction.size == 0) return;
    visit(instruction, known != nullptr);
    next += instruction.size;
  }
}

// Calls `visit(instruction)` for each instruction that starts in `range`, uses memory and is not yet a place. Only code
// in the unwind tables is decoded, since anything else may be data.
template <class Visit>
void for_each_access(const Module& module, AddressRange range, Visit visit) {
  module.for_each_function_in(range, [&](AddressRange function) {
    function.end = std::min(function.end, range.end);
    for_each_instruction(function, [&](const Instruction& instruction, bool is_place) {
      const bool is_access = instruction.kind == InstructionKind::kPlain && !instruction.memory.empty();
      if (!is_place && is_access && range.holds(instruction.address)) visit(instruction);
    });
  });
}

}  // namespace rankle::runtime
