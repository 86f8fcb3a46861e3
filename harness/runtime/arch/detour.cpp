#include "runtime/arch/detour.h"

#include <cstddef>

#include "runtime/arch/patch.h"
#include "runtime/base/syscall.h"

extern "C" [[gnu::visibility("hidden")]] void rankle_detour_entry();

namespace rankle::runtime {

static_assert(offsetof(Detour, original) == 16, "detour_entry.S knows this");

bool add_detour(uintptr_t function, const Detour& detour) {
  using namespace std::string_view_literals;
  if (stub_of(function) != 0) return true;  // It has several names.
  const uintptr_t room = room_near(function);
  if (room == 0) return false;
  // The stub holds the Detour, the way to it, and the instructions that the jump overwrites.
  constexpr uintptr_t kLoadAndFarJump = 7 + 14;
  Detour kept = detour;
  if (detour.original == 0) kept.original = room + sizeof kept + kLoadAndFarJump;
  Code stub(room);
  const uintptr_t entry = stub.number(kept).here();
  stub.relative("\x4c\x8d\x1d"sv, room).jump(to_register(rankle_detour_entry));  // lea room(%rip), %r11
  if (detour.original != 0) return stub.install() && Code(function).jump(entry).install();
  Code original(kept.original);
  uintptr_t next = function;
  while (next < function + kJumpSize) {
    const Instruction instruction = decode(next);
    if (instruction.kind == InstructionKind::kCall && instruction.memory.empty() && instruction.target != 0) {
      // It returns to its own place, which the unwind tables know: lea next(%rip), %r11; push %r11
      original.relative("\x4c\x8d\x1d"sv, next + instruction.size).bytes("\x41\x53"sv).jump(instruction.target);
    } else {
      original.moved(instruction);
    }
    next += std::max<uint8_t>(instruction.size, 1);
  }
  return stub.install() && original.jump(next).install() && Code(function).jump(entry).install();
}

}  // namespace rankle::runtime
