// The filter traps calls by the address that they come from. It cannot be removed, and after an exec the dynamic loader
// runs before any handler exists. So the filter spares the loader, whose calls are made illegal instructions instead.
#include "runtime/core/trap_filter.h"

#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/personality.h>
#include <sys/prctl.h>

#include <cstddef>
#include <ctime>

#include "runtime/arch/context.h"
#include "runtime/arch/syscalls.h"
#include "runtime/base/elf.h"
#include "runtime/base/syscall.h"
#include "runtime/core/api.h"

namespace rankle::runtime {
namespace {

// Libraries lie below the loader. With random addresses, Linux leaves 16 GiB more room for the stack above them.
constexpr uintptr_t kLibrarySpace = uintptr_t{15} << 30;
constexpr uintptr_t kVdsoSpace = 1 << 30;

AddressRange loader_code;

AddressRange pages_of(const Module& module) {
  return {page_of(module.range().begin), round_up_to_page(module.range().end)};
}

class Filter {
 public:
  void decide_within(AddressRange range, uint32_t verdict) {
    constexpr uint32_t kLow = offsetof(seccomp_data, instruction_pointer);
    // The filter compares 32 bits at a time.
    for (uintptr_t begin = range.begin; begin < range.end; begin = (begin | UINT32_MAX) + 1) {
      const uintptr_t last = std::min<uintptr_t>(range.end - 1, begin | UINT32_MAX);
      load(kLow + 4);
      add(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(begin >> 32), 0, 4));
      load(kLow);
      add(BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, static_cast<uint32_t>(begin), 0, 2));
      add(BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, static_cast<uint32_t>(last), 1, 0));
      decide(verdict);
    }
  }

  void allow(uint32_t number, uint32_t first_argument) {
    load(offsetof(seccomp_data, nr));
    add(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 3));
    load(offsetof(seccomp_data, args));
    add(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, first_argument, 0, 1));
    decide(SECCOMP_RET_ALLOW);
  }

  bool install() {
    decide(SECCOMP_RET_ALLOW);
    const sock_fprog program{static_cast<uint16_t>(code_.size()), code_.begin()};
    return sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           sys(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
  }

 private:
  void add(const sock_filter& instruction) { code_.push_back(instruction); }
  void load(uint32_t offset) { add(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)); }
  void decide(uint32_t verdict) { add(BPF_STMT(BPF_RET | BPF_K, verdict)); }

  trace::FixedVector<sock_filter, 128> code_;
};

}  // namespace

bool install_trap_filter() {
  const Module loader = Module::at(_r_debug.r_ldbase);
  Filter filter;
  // The vDSO hands these to the kernel, and a build tool's vDSO may lie among the trapped addresses.
  filter.allow(SYS_clock_gettime, CLOCK_PROCESS_CPUTIME_ID);
  filter.allow(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID);
  filter.allow(SYS_prlimit64, 0);  // libc reads the stack's limit before any constructor runs.
  filter.decide_within(pages_of(Module::at(&loader_code)), SECCOMP_RET_ALLOW);
  filter.decide_within(pages_of(loader), SECCOMP_RET_ALLOW);
  filter.decide_within({loader.range().begin - kLibrarySpace, loader.range().end + kVdsoSpace}, SECCOMP_RET_TRAP);
  filter.decide_within(pages_of(Module::at(_r_debug.r_map->l_ld)), SECCOMP_RET_TRAP);
  if (!loader || !filter.install()) return false;
  loader_code = loader.range(PF_X);
  make_syscalls_illegal(loader_code);
  return true;
}

bool is_loader_call(const ucontext_t& context) { return loader_code.holds(instruction_pointer(context)); }

void escape_trap_filter() {
  if (loader_code.begin != 0) sys(SYS_personality, PER_LINUX);
}

}  // namespace rankle::runtime
