#include "runtime/snapshot/shortcut.h"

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
constexpr size_t kJumpSize = 5;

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
  return _dl_find_object(reinterpret_cast<void*>(gnu_get_libc_version), &libc) == 0 &&
         address >= libc.dlfo_map_start && address < libc.dlfo_map_end &&
         std::abs(address - rankle_stubs[0]) < INT32_MAX / 2;
}

}  // namespace

void add_shortcut(const Syscall& call) {
  const char* const after = reinterpret_cast<const char*>(call.site());
  const char* const syscall = after - kSyscall.size();
  const auto preceded_by = [&](std::string_view code) { return std::string_view(syscall - code.size(), code.size()) == code; };
  const char load_number[] = {'\xb8', static_cast<char>(call.number), static_cast<char>(call.number >> 8), 0, 0};
  // The jump replaces the instructions from `start`. It covers the syscall itself only for calls that never return.
  const char* start = nullptr;
  if (preceded_by({load_number, sizeof load_number})) {
    start = syscall - sizeof load_number;
  } else if (call.number == SYS_exit && preceded_by("\x31\xff\x89\xd0"sv)) {  // xor %edi, %edi; mov %edx, %eax
    start = syscall - 4;
  } else if (call.number == SYS_exit_group && std::string_view(after, 3) == "\x48\x3d\x00"sv) {  // Then cmp $-4096, %rax
    start = syscall;
  }
  if (start == nullptr || !is_in_libc(start)) return;
  const auto* stub = std::find_if(rankle_stubs, rankle_stubs + kStubs, [](const char* code) {
    return *static_cast<const volatile char*>(code) == kFree;
  });
  if (stub == rankle_stubs + kStubs) return;

  Code body(*stub);
  body << std::string_view(start, syscall - start);
  body.add_relative("\x48\x8d\x0d"sv, after);  // lea after(%rip), %rcx
  body.add_relative("\xe9"sv, reinterpret_cast<void*>(rankle_shortcut_entry));
  Code jump(start);
  jump.add_relative("\xe9"sv, *stub);
  static_assert(sizeof load_number == kJumpSize);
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
