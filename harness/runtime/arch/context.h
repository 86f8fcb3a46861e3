// The program's registers, as a signal handler gets them.
#pragma once

#include <ucontext.h>

#include <array>
#include <cstdint>

namespace rankle::runtime {

// A function may use this much below its stack pointer.
constexpr uintptr_t kRedZone = 128;

// Indexes of gregset_t, by the numbers that instructions use.
constexpr int8_t kRegisterByNumber[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                        REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
constexpr greg_t kArithmeticFlags = 0x8d5;

inline uintptr_t instruction_pointer(const ucontext_t& context) { return context.uc_mcontext.gregs[REG_RIP]; }
inline uintptr_t stack_pointer(const ucontext_t& context) { return context.uc_mcontext.gregs[REG_RSP]; }
inline void set_instruction_pointer(ucontext_t& context, uintptr_t address) {
  context.uc_mcontext.gregs[REG_RIP] = static_cast<greg_t>(address);
}
inline void set_stack_pointer(ucontext_t& context, uintptr_t address) {
  context.uc_mcontext.gregs[REG_RSP] = static_cast<greg_t>(address);
}

inline uintptr_t first_argument(const ucontext_t& context) { return context.uc_mcontext.gregs[REG_RDI]; }

// Of all that a program can compute with.
uint64_t hash_registers(const ucontext_t& context);

// It holds a system call's number, and then its result.
inline greg_t& syscall_register(ucontext_t& context) { return context.uc_mcontext.gregs[REG_RAX]; }
inline std::array<long, 6> syscall_arguments(const ucontext_t& context) {
  const greg_t* r = context.uc_mcontext.gregs;
  return {r[REG_RDI], r[REG_RSI], r[REG_RDX], r[REG_R10], r[REG_R8], r[REG_R9]};
}

// With the trap flag set, each instruction is followed by SIGTRAP.
constexpr greg_t kTrapFlag = 0x100;
inline bool is_single_stepping(const ucontext_t& context) {
  return (context.uc_mcontext.gregs[REG_EFL] & kTrapFlag) != 0;
}
inline void set_single_stepping(ucontext_t& context, bool on) {
  greg_t& flags = context.uc_mcontext.gregs[REG_EFL];
  flags = on ? flags | kTrapFlag : flags & ~kTrapFlag;
}

// Whether the instruction does the same with the trap flag set, and depends only on the registers and memory.
bool can_single_step(uintptr_t address);

// Whether the next instruction reads the timestamp counter, and doing it in its place.
bool reads_timestamp(const ucontext_t& context);
void give_timestamp(ucontext_t& context, uint64_t cycles);

}  // namespace rankle::runtime
