#include "runtime/arch/context.h"

#include <cstddef>
#include <cstring>

#include "runtime/arch/decoder.h"
#include "trace/op.h"

namespace rankle::runtime {

uint64_t hash_registers(const ucontext_t& context) {
  const greg_t* r = context.uc_mcontext.gregs;
  uint64_t hash = r[REG_EFL] & kArithmeticFlags;
  for (int i = 0; i <= REG_RIP; ++i) hash = trace::mix(hash, r[i]);
  uint64_t words[(sizeof context.uc_mcontext.fpregs->_st + sizeof context.uc_mcontext.fpregs->_xmm) / 8];
  std::memcpy(words, reinterpret_cast<const char*>(context.uc_mcontext.fpregs) + offsetof(_libc_fpstate, _st),
              sizeof words);
  for (const uint64_t word : words) hash = trace::mix(hash, word);
  return hash;
}

// A system call, the clock, the processor's number and its random numbers; pushf, which shows the flag; traps.
bool can_single_step(uintptr_t address) {
  const auto* code = reinterpret_cast<const uint8_t*>(address);
  const bool leaves = code[0] == 0x0f && (code[1] == 0x05 || code[1] == 0x31 || code[1] == 0x01 || code[1] == 0xc7);
  return !leaves && code[0] != 0x9c && code[0] != 0xcc && code[0] != 0x06;
}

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
