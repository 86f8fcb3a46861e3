// System calls that are not trapped, because they are made from this library's own code.
#pragma once

#include <sys/syscall.h>

#include <cstdint>
#include <type_traits>

namespace rankle::runtime {

// The one place with a `syscall` instruction. Returns the result, or minus errno.
extern "C" long rankle_syscall(long a, long b, long c, long d, long e, long f, long number);

struct RealCall {
  long run() const { return rankle_syscall(arg[0], arg[1], arg[2], arg[3], arg[4], arg[5], number); }

  long number;
  long arg[6];
};

// Set while a schedule runs in a process that will be put back without a fork. It makes each call, and keeps track of
// what must be undone.
extern long (*tracked_syscall)(const RealCall& call);

template <class T>
long to_register(T value) {
  if constexpr (std::is_null_pointer_v<T>) {
    return 0;
  } else if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<long>(value);
  } else {
    return static_cast<long>(value);
  }
}

// For calls that leave nothing behind in the kernel.
template <class... Args>
long traceless_sys(long number, Args... args) {
  return RealCall{number, {to_register(args)...}}.run();
}

template <class... Args>
long sys(long number, Args... args) {
  const RealCall call{number, {to_register(args)...}};
  return tracked_syscall != nullptr ? tracked_syscall(call) : call.run();
}

}  // namespace rankle::runtime
