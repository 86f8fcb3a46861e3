// Rewriting the places in libc that make system calls so that they jump to the runtime. A trap costs as much as fifty
// steps, and starting and ending a thread makes nine calls. Only known sequences of instructions are rewritten.
#pragma once

#include "runtime/core/call.h"

namespace rankle::runtime {

// The call whose arguments are in these registers.
Syscall call_in(ucontext_t& context, long number);

class Shortcuts {
 public:
  void note(const Syscall& call);
  // For the places noted since the last time.
  void add();

 private:
  struct Site {
    uintptr_t after;
    long number;
  };
  uint32_t added_;
  trace::FixedVector<Site, 256> sites_;
};

}  // namespace rankle::runtime
