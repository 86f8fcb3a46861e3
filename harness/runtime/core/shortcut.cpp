#include "runtime/core/shortcut.h"

#include <gnu/libc-version.h>

#include "runtime/arch/context.h"
#include "runtime/arch/syscalls.h"
#include "runtime/base/elf.h"

namespace rankle::runtime {

Syscall call_in(ucontext_t& context, long number) {
  const auto [a, b, c, d, e, f] = syscall_arguments(context);
  return {number, {a, b, c, d, e, f}, &context};
}

void add_shortcut(const Syscall& call) {
  if (Module::at(call.site()) == Module::at(gnu_get_libc_version)) jump_from_syscall(call.site(), call.number);
}

extern "C" void rankle_shortcut_call(ucontext_t* context) {
  context->uc_mcontext.fpregs = nullptr;
  Syscall call = call_in(*context, syscall_register(*context));
  syscall_register(*context) = dispatch(call);
}

}  // namespace rankle::runtime
