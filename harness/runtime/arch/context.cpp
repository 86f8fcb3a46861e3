#include "runtime/arch/context.h"

#include "runtime/arch/decoder.h"

namespace rankle::runtime {

bool reads_timestamp(const ucontext_t& context) {
  const InstructionKind kind = decode(instruction_pointer(context)).kind;
  return kind == InstructionKind::kTimestamp || kind == InstructionKind::kTimestampAndProcessor;
}

void give_timestamp(ucontext_t& context, uint64_t cycles) {
  const Instruction instruction = decode(instruction_pointer(context));
  greg_t* r = context.uc_mcontext.gregs;
  r[REG_RAX] = static_cast<uint32_t>(cycles);
  r[REG_RDX] = static_cast<uint32_t>(cycles >> 32);
  if (instruction.kind == InstructionKind::kTimestampAndProcessor) r[REG_RCX] = 0;
  r[REG_RIP] += instruction.size;
}

}  // namespace rankle::runtime
