#include "runtime/core/restore/shortcut.h"

#include <gnu/libc-version.h>

#include "runtime/arch/context.h"
#include "runtime/arch/syscalls.h"
#include "runtime/base/elf.h"
#include "runtime/core/page_guard.h"

namespace rankle::runtime {

Syscall call_in(ucontext_t& context, long number) {
  const auto [a, b, c, d, e, f] = syscall_arguments(context);
  return {number, {a, b, c, d, e, f}, &context};
}

void Shortcuts::note(const Syscall& call) {
  if (sites_.full() || std::ranges::find(sites_, call.site(), &Site::after) != sites_.end()) return;
  if (Module::at(call.site()) == Module::at(gnu_get_libc_version)) sites_.push_back({call.site(), call.number});
}

void Shortcuts::add() {
  for (; added_ < sites_.size(); ++added_) jump_from_syscall(sites_[added_].after, sites_[added_].number);
}

extern "C" void rankle_shortcut_call(ucontext_t* context) {
  context->uc_mcontext.fpregs = nullptr;
  Syscall call = call_in(*context, syscall_register(*context));
  syscall_register(*context) = dispatch_guarded(call);
}

}  // namespace rankle::runtime
