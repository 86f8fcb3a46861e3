#include "runtime/arch/random.h"

#include "runtime/arch/context.h"
#include "runtime/arch/patch.h"

namespace rankle::runtime {
namespace {

constexpr uint8_t kRandom = 0xc7;
constexpr uint8_t kUndefined = 0xb9;

// The last byte names a register, and has 6 for rdrand or 7 for rdseed. Compilers give their ud1 an operand in memory.
bool has_opcode(const uint8_t* bytes, uint8_t opcode) {
  return (bytes[0] == 0x0f) & (bytes[1] == opcode) & (bytes[2] >= 0xf0);
}

}  // namespace

uintptr_t find_random_opcode(AddressRange code) {
  constexpr uintptr_t kBlock = 64;  // The inner loop has no branch, so that it becomes vector instructions.
  uintptr_t at = code.begin;
  for (; at + kBlock + 2 <= code.end; at += kBlock) {
    uint8_t any = 0;
    for (uintptr_t i = 0; i < kBlock; ++i) any |= has_opcode(reinterpret_cast<const uint8_t*>(at) + i, kRandom);
    if (any != 0) break;
  }
  for (; at + 2 < code.end; ++at) {
    if (has_opcode(reinterpret_cast<const uint8_t*>(at), kRandom)) return at;
  }
  return 0;
}

void make_random_instruction_trap(const Instruction& instruction) {
  Code(instruction.end() - 2).number(kUndefined).install();
}

bool give_random_number(ucontext_t& context, uint64_t number) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(instruction_pointer(context));
  const bool is_16_bits = bytes[0] == 0x66;
  bytes += is_16_bits;
  const uint8_t rex = (bytes[0] & 0xf0) == 0x40 ? *bytes++ : 0;
  if (bytes[0] != 0x0f || bytes[1] != kUndefined || !has_opcode(bytes, kUndefined)) return false;
  greg_t& target = context.uc_mcontext.gregs[kRegisterByNumber[(rex & 1) << 3 | (bytes[2] & 7)]];
  if ((rex & 8) == 0) number = is_16_bits ? (target & ~0xffffUL) | (number & 0xffff) : static_cast<uint32_t>(number);
  target = static_cast<greg_t>(number);
  greg_t& flags = context.uc_mcontext.gregs[REG_EFL];
  flags = (flags & ~kArithmeticFlags) | 1;  // The carry flag says that there was a number.
  set_instruction_pointer(context, reinterpret_cast<uintptr_t>(bytes + 3));
  return true;
}

}  // namespace rankle::runtime
