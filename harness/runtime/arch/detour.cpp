#include "runtime/arch/detour.h"

#include <sys/mman.h>

#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <string_view>

#include "runtime/base/syscall.h"

extern "C" [[gnu::visibility("hidden")]] void rankle_detour_entry();

namespace rankle::runtime::sanitizers {
namespace {

using namespace std::string_view_literals;

static_assert(offsetof(Detour, original) == 16, "entry.S knows this");

constexpr uintptr_t kPage = 4096;
constexpr uintptr_t kJumpSize = 5;
constexpr uintptr_t kArenaSize = 1 << 16;
constexpr uintptr_t kLongestStub = 128;

Detour detours[kArenaSize / kLongestStub];
uint32_t detour_count;
uint8_t* arena;  // Within reach of a 32-bit jump from the sanitizer.
uint8_t* next;

struct Instruction {
  uint32_t size = 0;      // 0: not understood.
  uint32_t relative = 0;  // Where in it there is a 32-bit distance from its end, or 0.
};

// Knows what compilers put at the start of a function. See the Intel SDM, volume 2, chapter 2 and appendix A.
Instruction decode(const uint8_t* code) {
  const auto among = [](uint8_t byte, std::string_view set) { return set.find(static_cast<char>(byte)) != set.npos; };
  uint32_t at = 0;
  uint32_t word = 4;
  for (; among(code[at], "\x64\x66\xf2\xf3"sv); ++at) word = code[at] == 0x66 ? 2 : word;
  const bool wide = (code[at] & 0xf8) == 0x48;
  if ((code[at] & 0xf0) == 0x40) ++at;
  const uint8_t opcode = code[at++];
  uint32_t immediate = 0;
  if ((opcode & 0xf8) == 0x50 || opcode == 0x90) return {at};
  if ((opcode & 0xf8) == 0xb8) return {at + (wide ? 8 : word)};
  if (opcode == 0xe9) return {at + 4, at};
  if (opcode == 0x0f && (code[at] & 0xf0) == 0x80) return {at + 5, at + 1};
  if (opcode == 0x0f) {
    if (!among(code[at++], "\x10\x11\x1e\x1f\x28\x29\x57\x6e\x6f\xb6\xb7\xbe\xbf\xd6\xef"sv)) return {};
  } else if (among(opcode, "\x80\x83\xc1\xc6"sv)) {
    immediate = 1;
  } else if (among(opcode, "\x81\xc7"sv)) {
    immediate = word;
  } else if (!among(opcode, "\x01\x03\x09\x0b\x21\x23\x29\x2b\x31\x33\x39\x3b\x63\x84\x85\x88\x89\x8a\x8b\x8d"sv)) {
    return {};
  }
  const uint32_t mode = code[at] >> 6;
  const uint32_t base = code[at++] & 7;
  if (mode == 0 && base == 5) return {at + 4 + immediate, at};
  if (mode != 3 && base == 4) at += mode == 0 && (code[at] & 7) == 5 ? 5 : 1;
  return {at + (mode == 1 ? 1 : mode == 2 ? 4 : 0) + immediate};
}

void emit(std::initializer_list<uint8_t> bytes) {
  for (const uint8_t byte : bytes) *next++ = byte;
}

template <class Number>
void emit_number(Number number) {
  std::memcpy(next, &number, sizeof(Number));
  next += sizeof(Number);
}

uintptr_t here() { return reinterpret_cast<uintptr_t>(next); }

void emit_distance_to(uintptr_t target) { emit_number(static_cast<int32_t>(target - (here() + 4))); }

void emit_far_jump(uintptr_t target) {
  emit({0xff, 0x25, 0, 0, 0, 0});  // jmp *0(%rip)
  emit_number(target);
}

// Copies the instructions that the jump will overwrite, and goes on with the rest of the function.
bool emit_original(uintptr_t function) {
  uintptr_t from = function;
  while (from < function + kJumpSize) {
    const auto* code = reinterpret_cast<const uint8_t*>(from);
    if ((code[0] & 0xf0) == 0x70) {  // A short conditional jump becomes a long one.
      from += 2;
      emit({0x0f, static_cast<uint8_t>(code[0] + 0x10)});
      emit_distance_to(from + static_cast<int8_t>(code[1]));
      continue;
    }
    const Instruction instruction = decode(code);
    if (instruction.size == 0) return false;
    std::memcpy(next, code, instruction.size);
    if (instruction.relative != 0) {
      int32_t distance = 0;
      std::memcpy(&distance, code + instruction.relative, sizeof distance);
      distance = static_cast<int32_t>(distance + (from - here()));
      std::memcpy(next + instruction.relative, &distance, sizeof distance);
    }
    next += instruction.size;
    from += instruction.size;
  }
  emit_far_jump(from);
  return true;
}

bool make_room(uintptr_t near) {
  constexpr uintptr_t kStride = 1 << 20;
  for (uintptr_t back = kStride; arena == nullptr && back < (1 << 30) && back < near; back += kStride) {
    const uintptr_t wanted = (near & -kPage) - back;
    const long got = sys(SYS_mmap, wanted, kArenaSize, PROT_READ | PROT_WRITE | PROT_EXEC,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (got == static_cast<long>(wanted)) next = arena = reinterpret_cast<uint8_t*>(wanted);
  }
  return arena != nullptr && next + kLongestStub <= arena + kArenaSize && detour_count < std::size(detours);
}

bool write_jump(uintptr_t function, uintptr_t target) {
  const uintptr_t page = function & -kPage;
  const uintptr_t size = function + kJumpSize - page;
  if (sys(SYS_mprotect, page, size, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) return false;
  auto* code = reinterpret_cast<uint8_t*>(function);
  const auto distance = static_cast<int32_t>(target - (function + kJumpSize));
  code[0] = 0xe9;
  std::memcpy(code + 1, &distance, sizeof distance);
  return sys(SYS_mprotect, page, size, PROT_READ | PROT_EXEC) == 0;
}

bool jumps_to_arena(uintptr_t function) {
  const auto* code = reinterpret_cast<const uint8_t*>(function);
  int32_t distance = 0;
  std::memcpy(&distance, code + 1, sizeof distance);
  return code[0] == 0xe9 && function + kJumpSize + distance - reinterpret_cast<uintptr_t>(arena) < kArenaSize;
}

}  // namespace

bool add_detour(uintptr_t function, const Detour& detour) {
  if (!make_room(function)) return false;
  if (jumps_to_arena(function)) return true;  // It has several names.
  Detour& kept = detours[detour_count++] = detour;
  kept.original = here();
  if (!emit_original(function)) return false;
  const uintptr_t stub = here();
  emit({0x49, 0xbb});  // movabs $kept, %r11
  emit_number(&kept);
  emit_far_jump(reinterpret_cast<uintptr_t>(rankle_detour_entry));
  return write_jump(function, stub);
}

bool replace_function(uintptr_t function, uintptr_t replacement) {
  if (!make_room(function)) return false;
  const uintptr_t stub = here();
  emit_far_jump(replacement);
  return write_jump(function, stub);
}

}  // namespace rankle::runtime::sanitizers
