#include "runtime/core/shortcut.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <sys/mman.h>

#include <cstring>

extern "C" [[gnu::visibility("hidden")]] void rankle_shortcut_entry();

namespace rankle::runtime {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kSyscall = "\x0f\x05"sv;

// Room for the stubs within this library's code, which is within a jump's reach of libc. Code is not put back between
// schedules, so the first byte of a free stub is what tells that it is free.
constexpr size_t kStubSize = 32;
constexpr size_t kStubs = 128;
constexpr char kFree = '\xcc';
extern "C" [[gnu::visibility("hidden")]] const char rankle_stubs[kStubs][kStubSize];

class Code : public Text<kStubSize + 1> {
 public:
  explicit Code(const char* address) : address_(address) {}
  // An instruction whose last four bytes are the distance to `target`.
  void add_relative(std::string_view opcode, const void* target) {
    *this << opcode;
    const auto distance = static_cast<int32_t>(static_cast<const char*>(target) - (address_ + size() + 4));
    *this << std::string_view(reinterpret_cast<const char*>(&distance), sizeof distance);
  }
  bool install(long memory) const { return traceless_sys(SYS_pwrite64, memory, c_str(), size(), address_) == size(); }

 private:
  const char* address_;
};

bool is_in_libc(const char* address) {
  dl_find_object libc;
  return _dl_find_object(reinterpret_cast<void*>(gnu_get_libc_version), &libc) == 0 && address >= libc.dlfo_map_start &&
         address < libc.dlfo_map_end && std::abs(address - rankle_stubs[0]) < INT32_MAX / 2;
}

// lea disp32(%register), %register, without an index.
constexpr size_t kLeaSize = 7;
bool is_relative_lea(const char* code) { return code[0] == '\x48' && code[1] == '\x8d' && (code[2] & 0xc7) == 0x05; }
bool is_lea(const char* code) {
  return is_relative_lea(code) ||
         (code[0] == '\x48' && code[1] == '\x8d' && (code[2] & 0xc0) == 0x80 && (code[2] & 7) != 4);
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

void add_shortcut(const Syscall& call) {
  const char* const after = reinterpret_cast<const char*>(call.site());
  const char* const syscall = after - kSyscall.size();
  const char* const start = find_start(call.number, syscall);
  if (start == nullptr || !is_in_libc(start)) return;
  const auto* stub = std::find_if(rankle_stubs, rankle_stubs + kStubs,
                                  [](const char* code) { return *static_cast<const volatile char*>(code) == kFree; });
  if (stub == rankle_stubs + kStubs) return;

  Code body(*stub);
  const char* const lea = syscall - kLeaSize;
  if (lea > start && is_relative_lea(lea)) {
    int32_t distance = 0;
    std::memcpy(&distance, syscall - sizeof distance, sizeof distance);
    body.add_relative({start, syscall - sizeof distance}, syscall + distance);
  } else {
    body << std::string_view(start, syscall);
  }
  body.add_relative("\x48\x8d\x0d"sv, after);  // lea after(%rip), %rcx
  body.add_relative("\xe9"sv, reinterpret_cast<void*>(rankle_shortcut_entry));
  Code jump(start);
  jump.add_relative("\xe9"sv, *stub);
  const long memory = traceless_sys(SYS_open, "/proc/self/mem", O_WRONLY);
  if (body.install(memory)) jump.install(memory);
  traceless_sys(SYS_close, memory);
}

// rankle_shortcut_entry has filled in the registers, and nothing else of the context.
extern "C" void rankle_shortcut_call(ucontext_t* context) {
  greg_t* r = context->uc_mcontext.gregs;
  context->uc_mcontext.fpregs = nullptr;
  Syscall call{r[REG_RAX], {r[REG_RDI], r[REG_RSI], r[REG_RDX], r[REG_R10], r[REG_R8], r[REG_R9]}, context};
  r[REG_RAX] = dispatch(call);
}

}  // namespace rankle::runtime
