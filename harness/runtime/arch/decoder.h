// What an x86-64 instruction is, and what memory it uses.
#pragma once

#include <ucontext.h>

#include <cstdint>

#include "runtime/base/export.h"
#include "trace/fixed_vector.h"

namespace rankle::runtime {

enum class InstructionKind : uint8_t {
  kPlain,
  kJump,
  kBranch,  // A conditional jump that has a form with a 32-bit distance.
  kLoop,    // One that has none.
  kCall,
  kReturn,
  kSyscall,
  kTimestamp,
  kTimestampAndProcessor,
  kRandom,
};

// How an instruction finds one of its operands in memory. It holds for any values of the registers.
struct MemoryOperand {
  static constexpr int8_t kNoRegister = -1;

  int64_t displacement = 0;   // Includes the instruction's own address, if it is relative to that.
  int8_t base = kNoRegister;  // Indexes of gregset_t.
  int8_t index = kNoRegister;
  uint8_t scale = 0;
  uint8_t mask = 0;  // The AVX-512 register that picks its elements, or 0.
  uint16_t size = 0;
  uint16_t element_size = 0;
  bool reads = false;
  bool writes = false;
  bool thread_local_storage = false;
  bool repeats = false;  // A string instruction, as often as %rcx says.
  bool exact = true;     // False where a vector register picks the bytes.
};

struct Instruction {
  uintptr_t end() const { return address + size; }

  uintptr_t address = 0;
  char first_byte = 0;  // It may have been patched since.
  uint8_t size = 0;     // 0: it is no instruction.
  InstructionKind kind = InstructionKind::kPlain;
  bool locked = false;        // An atomic read-modify-write.
  uint8_t distance_at = 0;    // Where in it there is a distance from its end to `target`, or 0.
  uint8_t distance_size = 0;  // In bytes.
  uintptr_t target = 0;
  // Without the stack slot of a push, a pop, a call or a return.
  trace::FixedVector<MemoryOperand, 2> memory;
};

RANKLE_EXPORT Instruction decode(uintptr_t address);

struct MemoryUse {
  uintptr_t address;
  uint64_t size;
  bool reads;
  bool writes;
  bool locked;
  bool exact;  // If not, the address and the size are a guess: a gather, a scatter, or a move under a vector's mask.
};
using MemoryUses = trace::FixedVector<MemoryUse, 2>;

// What the instruction would use with these registers. A string instruction counts with all the laps that it has left.
RANKLE_EXPORT MemoryUses memory_uses(const Instruction& instruction, const ucontext_t& context);
// The same for the instruction that runs next, or that has just faulted.
RANKLE_EXPORT MemoryUses memory_uses(const ucontext_t& context);

}  // namespace rankle::runtime
