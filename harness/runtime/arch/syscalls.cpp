#include "runtime/arch/syscalls.h"

#include "runtime/arch/patch.h"
#include "runtime/base/syscall.h"

extern "C" [[gnu::visibility("hidden")]] void rankle_shortcut_entry();

namespace rankle::runtime {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kSyscall = "\x0f\x05"sv;
constexpr std::string_view kIllegal = "\x0f\x0b"sv;  // ud2

// Room for the stubs within this library's code, where a nudge leaves a thread alone. Code is not put back between
// schedules, so the first byte of a free stub is what tells that it is free.
constexpr size_t kStubSize = 32;
constexpr size_t kStubs = 128;
constexpr char kFree = '\xcc';
extern "C" [[gnu::visibility("hidden")]] const char rankle_stubs[kStubs][kStubSize];

// lea disp32(%register), %register, without an index.
constexpr size_t kLeaSize = 7;
bool is_lea(const char* code) {
  const bool is_relative = (code[2] & 0xc7) == 0x05;
  return code[0] == '\x48' && code[1] == '\x8d' && (is_relative || ((code[2] & 0xc0) == 0x80 && (code[2] & 7) != 4));
}

// Where the five bytes of the jump go. They replace one whole instruction, so that other ways into the code still work;
// they cover the syscall itself only for calls that never return.
const char* find_start(long number, const char* syscall) {
  const auto ends_at = [](const char* end, std::string_view code) {
    return std::string_view(end - code.size(), code.size()) == code;
  };
  const char bytes[] = {'\xb8', static_cast<char>(number), static_cast<char>(number >> 8), 0, 0};
  const std::string_view load_number(bytes, sizeof bytes);
  if (ends_at(syscall, load_number)) return syscall - load_number.size();
  if (is_lea(syscall - kLeaSize) && ends_at(syscall - kLeaSize, load_number))
    return syscall - kLeaSize - load_number.size();
  if (ends_at(syscall, "\x4c\x8b\x4c\x24\x08"sv)) return syscall - 5;  // mov 8(%rsp), %r9, in syscall()
  if (number == SYS_exit && ends_at(syscall, "\x31\xff\x89\xd0"sv))
    return syscall - 4;  // xor %edi, %edi; mov %edx, %eax
  if (number == SYS_exit_group && ends_at(syscall + 5, "\x48\x3d\x00"sv)) return syscall;  // Then cmp $-4096, %rax
  return nullptr;
}

}  // namespace

void jump_from_syscall(uintptr_t after, long number) {
  const uintptr_t syscall = after - kSyscall.size();
  const uintptr_t start = to_register(find_start(number, reinterpret_cast<const char*>(syscall)));
  const auto* room = std::find_if(rankle_stubs, rankle_stubs + kStubs,
                                  [](const char* code) { return *static_cast<const volatile char*>(code) == kFree; });
  if (start == 0 || room == rankle_stubs + kStubs) return;
  Code stub(to_register(*room));
  for (uintptr_t next = start; next < syscall;) {
    const Instruction instruction = decode(next);
    stub.moved(instruction);
    next += instruction.size;
  }
  stub.relative("\x48\x8d\x0d"sv, after).jump(to_register(rankle_shortcut_entry));  // lea after(%rip), %rcx
  if (stub.install()) Code(start).relative("\xe9"sv, stub.address()).install();
}

void replace_with_syscall(uintptr_t function, uint32_t number) {
  Code(function).bytes("\xb8"sv).number(number).bytes(kSyscall).bytes("\xc3"sv).install();  // mov to %eax; ret
}

void make_syscalls_illegal(AddressRange code) {
  const std::string_view text(reinterpret_cast<const char*>(code.begin), code.size());
  for (const std::string_view call : {"\x0f\x05\x48\x3d\x00\xf0\xff\xff"sv, "\x0f\x05\x3d\x00\xf0\xff\xff"sv}) {
    for (size_t at = 0; (at = text.find(call, at)) != std::string_view::npos; ++at)
      Code(code.begin + at).bytes(kIllegal).install();
  }
}

void skip_illegal_syscall(ucontext_t& context) { context.uc_mcontext.gregs[REG_RIP] += kIllegal.size(); }

}  // namespace rankle::runtime
