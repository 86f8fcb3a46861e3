// A system call of the program, caught by the trap.
#pragma once

#include <ucontext.h>

#include <optional>

#include "runtime/base/syscall.h"
#include "runtime/core/api.h"

namespace rankle::runtime {

struct Syscall {
  long number;
  long arg[6];
  ucontext_t* context;  // The program's registers.

  template <class T>
  T* pointer(int index) const {
    return reinterpret_cast<T*>(arg[index]);
  }
  int integer(int index) const { return static_cast<int>(arg[index]); }
  uint64_t site() const { return context->uc_mcontext.gregs[REG_RIP]; }
  const char* name() const;

  // Lets the kernel do it.
  long run() const { return sys(number, arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]); }
};

constexpr bool changes_mappings(long number) {
  return number == SYS_mmap || number == SYS_munmap || number == SYS_mremap || number == SYS_mprotect ||
         number == SYS_madvise;
}

// The result, or minus errno. Empty: the call belongs to another family.
using Answer = std::optional<long>;

// Makes the call again after the signal handlers have run, if they all have SA_RESTART; otherwise gives EINTR.
constexpr long kRestart = -512;

// Does what the call asks, and runs the signal handlers that are then due.
long dispatch(Syscall& call);

// The families of calls.
Answer on_socket_call(Syscall& call);  // All but moving bytes.
Answer on_poll_call(Syscall& call);    // poll, select, epoll.
Answer on_timer_call(Syscall& call);
Answer on_alarm_call(Syscall& call);
Answer on_signal_reader_call(Syscall& call);
Answer on_queue_call(Syscall& call);
Answer on_system_v_call(Syscall& call);
Answer on_notification_call(Syscall& call);
Answer on_path_call(Syscall call);
Answer on_descriptor_call(Syscall& call);
Answer on_process_call(Syscall& call);
Answer on_identity_call(Syscall& call);
Answer on_signal_call(Syscall& call);
Answer on_time_call(Syscall& call);
Answer on_futex_call(Syscall& call);
Answer on_memory_call(Syscall& call);

}  // namespace rankle::runtime
