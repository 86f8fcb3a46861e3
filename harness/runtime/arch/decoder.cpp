#include "runtime/arch/decoder.h"

#include <cpuid.h>

#include <bit>
#include <cstring>

#include "runtime/arch/context.h"
#include "runtime/arch/zydis.h"

namespace rankle::runtime {
namespace {

InstructionKind kind_of(const ZydisDecodedInstruction& decoded) {
  if (decoded.mnemonic == ZYDIS_MNEMONIC_RDTSC) return InstructionKind::kTimestamp;
  if (decoded.mnemonic == ZYDIS_MNEMONIC_RDTSCP) return InstructionKind::kTimestampAndProcessor;
  if (decoded.mnemonic == ZYDIS_MNEMONIC_RDRAND || decoded.mnemonic == ZYDIS_MNEMONIC_RDSEED)
    return InstructionKind::kRandom;
  switch (decoded.meta.category) {
    case ZYDIS_CATEGORY_UNCOND_BR:
      return InstructionKind::kJump;
    case ZYDIS_CATEGORY_COND_BR:
      return decoded.opcode >= 0x70 && decoded.opcode < 0x90 ? InstructionKind::kBranch : InstructionKind::kLoop;
    case ZYDIS_CATEGORY_CALL:
      return InstructionKind::kCall;
    case ZYDIS_CATEGORY_RET:
      return InstructionKind::kReturn;
    case ZYDIS_CATEGORY_SYSCALL:
      return InstructionKind::kSyscall;
    default:
      return InstructionKind::kPlain;
  }
}

int8_t context_index(ZydisRegister name) {
  const ZydisRegisterClass kind = zydis.register_class(name);
  if (kind != ZYDIS_REGCLASS_GPR64 && kind != ZYDIS_REGCLASS_GPR32) return MemoryOperand::kNoRegister;
  return kRegisterByNumber[static_cast<uint8_t>(zydis.register_id(name))];
}

bool is_masked_by_vector(ZydisMnemonic mnemonic) {
  return mnemonic == ZYDIS_MNEMONIC_VMASKMOVPS || mnemonic == ZYDIS_MNEMONIC_VMASKMOVPD ||
         mnemonic == ZYDIS_MNEMONIC_VPMASKMOVD || mnemonic == ZYDIS_MNEMONIC_VPMASKMOVQ ||
         mnemonic == ZYDIS_MNEMONIC_MASKMOVDQU || mnemonic == ZYDIS_MNEMONIC_VMASKMOVDQU;
}

bool only_names_memory(const ZydisDecodedInstruction& decoded) {
  const ZydisInstructionCategory category = decoded.meta.category;
  return category == ZYDIS_CATEGORY_NOP || category == ZYDIS_CATEGORY_WIDENOP || category == ZYDIS_CATEGORY_PREFETCH;
}

// Operands cost as much to decode as the rest. It is false only for common instructions that name no memory.
bool may_use_memory(const ZydisDecodedInstruction& decoded) {
  constexpr int kRegisters = 3;
  const bool has_modrm = (decoded.attributes & ZYDIS_ATTRIB_HAS_MODRM) != 0;
  if (has_modrm && decoded.raw.modrm.mod != kRegisters) return true;
  switch (decoded.meta.category) {
    case ZYDIS_CATEGORY_BINARY:
    case ZYDIS_CATEGORY_CALL:
    case ZYDIS_CATEGORY_COND_BR:
    case ZYDIS_CATEGORY_LOGICAL:
    case ZYDIS_CATEGORY_POP:
    case ZYDIS_CATEGORY_PUSH:
    case ZYDIS_CATEGORY_RET:
    case ZYDIS_CATEGORY_UNCOND_BR:
      return false;
    default:
      return decoded.mnemonic != ZYDIS_MNEMONIC_MOV || !has_modrm;  // The others may hold a whole address.
  }
}

void add_memory(const ZydisDecodedInstruction& decoded, const ZydisDecodedOperand& operand, Instruction& instruction) {
  MemoryOperand memory{.displacement = operand.mem.disp.value,
                       .base = context_index(operand.mem.base),
                       .index = context_index(operand.mem.index),
                       .scale = operand.mem.scale,
                       .size = static_cast<uint16_t>(operand.size / 8),
                       .element_size = static_cast<uint16_t>(operand.element_size / 8),
                       .reads = (operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0,
                       .writes = (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0,
                       .thread_local_storage = operand.mem.segment == ZYDIS_REGISTER_FS,
                       .exact = operand.mem.type == ZYDIS_MEMOP_TYPE_MEM && !is_masked_by_vector(decoded.mnemonic)};
  if (operand.mem.base == ZYDIS_REGISTER_RIP) {
    memory.displacement += static_cast<int64_t>(instruction.address + instruction.size);
    instruction.distance_at = decoded.raw.disp.offset;
    instruction.distance_size = decoded.raw.disp.size / 8;
    instruction.target = memory.displacement;
  }
  const bool is_stack_slot =
      operand.visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN && (memory.base == REG_RSP || memory.base == REG_RBP);
  if (is_stack_slot || !(memory.reads || memory.writes) || only_names_memory(decoded) || instruction.memory.full())
    return;
  memory.repeats = (decoded.attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)) != 0;
  if (decoded.avx.mask.reg > ZYDIS_REGISTER_K0 && decoded.avx.broadcast.mode == ZYDIS_BROADCAST_MODE_INVALID)
    memory.mask = decoded.avx.mask.reg - ZYDIS_REGISTER_K0;
  instruction.memory.push_back(memory);
}

// From the XSAVE area of a signal's frame: see the Intel SDM, volume 1, section 13.4.
uint64_t mask_register(const ucontext_t& context, int number) {
  constexpr int kMaskState = 5;
  constexpr size_t kPresentStates = 512;
  static unsigned offset;
  if (unsigned unused = 0; offset == 0) __cpuid_count(0xd, kMaskState, unused, offset, unused, unused);
  const auto* area = reinterpret_cast<const uint64_t*>(context.uc_mcontext.fpregs);
  if (area == nullptr) return ~uint64_t{0};
  return (area[kPresentStates / 8] >> kMaskState) % 2 == 0 ? 0 : area[offset / 8 + number];
}

// From the first element that the mask picks to the last.
void apply_mask(uint64_t mask, const MemoryOperand& operand, MemoryUse& use) {
  const uint32_t elements = operand.size / operand.element_size;
  if (elements < 64) mask &= (uint64_t{1} << elements) - 1;
  const uint64_t first = mask == 0 ? 0 : std::countr_zero(mask);
  const uint64_t count = std::bit_width(mask) - first;
  use.address += first * operand.element_size;
  use.size = count * operand.element_size;
  use.exact &= count == static_cast<uint64_t>(std::popcount(mask));
}

}  // namespace

Instruction decode(uintptr_t address) {
  ZydisDecoderContext state;
  ZydisDecodedInstruction decoded;
  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
  Instruction instruction{.address = address};
  // Zydis reads no byte past the instruction's end.
  if (!ZYAN_SUCCESS(zydis.decode_instruction(&zydis.decoder, &state, reinterpret_cast<const void*>(address),
                                             ZYDIS_MAX_INSTRUCTION_LENGTH, &decoded)))
    return instruction;
  const uint8_t count = may_use_memory(decoded) ? decoded.operand_count : 0;
  if (count > 0 && !ZYAN_SUCCESS(zydis.decode_operands(&zydis.decoder, &state, &decoded, operands, count)))
    return instruction;
  instruction.first_byte = *reinterpret_cast<const char*>(address);
  instruction.size = decoded.length;
  instruction.kind = kind_of(decoded);
  for (const ZydisDecodedOperand& operand : std::span(operands, count)) {
    if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) add_memory(decoded, operand, instruction);
  }
  instruction.locked = (decoded.attributes & ZYDIS_ATTRIB_HAS_LOCK) != 0 ||
                       (decoded.mnemonic == ZYDIS_MNEMONIC_XCHG && !instruction.memory.empty());
  if (const auto& immediate = decoded.raw.imm[0]; immediate.is_relative) {
    instruction.distance_at = immediate.offset;
    instruction.distance_size = immediate.size / 8;
    instruction.target = address + instruction.size + immediate.value.s;
  }
  return instruction;
}

MemoryUses memory_uses(const Instruction& instruction, const ucontext_t& context) {
  constexpr greg_t kBackwards = 0x400;  // The direction flag.
  const greg_t* r = context.uc_mcontext.gregs;
  MemoryUses uses;
  for (const MemoryOperand& operand : instruction.memory) {
    MemoryUse use{static_cast<uintptr_t>(operand.displacement),
                  operand.size,
                  operand.reads,
                  operand.writes,
                  instruction.locked,
                  operand.exact};
    if (operand.base != MemoryOperand::kNoRegister) use.address += r[operand.base];
    if (operand.index != MemoryOperand::kNoRegister) use.address += r[operand.index] * operand.scale;
    if (operand.thread_local_storage) use.address += reinterpret_cast<uintptr_t>(__builtin_thread_pointer());
    if (operand.mask != 0 && operand.element_size != 0) apply_mask(mask_register(context, operand.mask), operand, use);
    if (operand.repeats) {
      use.size *= r[REG_RCX];
      if ((r[REG_EFL] & kBackwards) != 0) use.address -= use.size - operand.size;
    }
    if (use.size != 0) uses.push_back(use);
  }
  return uses;
}

MemoryUses memory_uses(const ucontext_t& context) { return memory_uses(decode(instruction_pointer(context)), context); }

}  // namespace rankle::runtime
