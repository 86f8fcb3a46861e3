#include "runtime/arch/repeat.h"

#include <cstring>

namespace rankle::runtime {

bool can_repeat_here(const Instruction& instruction, const ucontext_t& context) {
  constexpr greg_t kDirectionFlag = 0x400;
  const auto stores = [](const MemoryOperand& operand) { return operand.repeats && operand.writes; };
  return (context.uc_mcontext.gregs[REG_EFL] & kDirectionFlag) == 0 &&
         std::any_of(instruction.memory.begin(), instruction.memory.end(), stores);
}

void repeat_here(const Instruction& instruction, ucontext_t& context) {
  greg_t* r = context.uc_mcontext.gregs;
  const greg_t element = instruction.memory[0].size;
  greg_t bytes = r[REG_RCX] * element;
  if (instruction.memory.size() == 2) {
    asm volatile("rep movsb" : "+D"(r[REG_RDI]), "+S"(r[REG_RSI]), "+c"(bytes) : : "memory");
  } else if (element == 1) {
    asm volatile("rep stosb" : "+D"(r[REG_RDI]), "+c"(bytes) : "a"(r[REG_RAX]) : "memory");
  } else {
    for (; bytes > 0; bytes -= element, r[REG_RDI] += element)
      std::memcpy(reinterpret_cast<void*>(r[REG_RDI]), &r[REG_RAX], element);
  }
  r[REG_RCX] = 0;
  r[REG_RIP] += instruction.size;
}

}  // namespace rankle::runtime
