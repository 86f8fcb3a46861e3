// System calls that are not trapped, because they are made from this library's own code.
#pragma once

#include <sys/syscall.h>

#include <cstdint>
#include <type_traits>

namespace rankle::runtime {

// The one place with a `syscall` instruction. Returns the result, or minus errno.
extern "C" long rankle_syscall(long a, long b, long c, long d, long e, long f, long number);

// Set while a schedule runs in memory that will be put back without a fork. The first call that reaches the kernel
// gives that up.
extern void (*before_real_syscall)(long number);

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
  const long values[6] = {to_register(args)...};
  return rankle_syscall(values[0], values[1], values[2], values[3], values[4], values[5], number);
}

template <class... Args>
long sys(long number, Args... args) {
  if (before_real_syscall != nullptr) before_real_syscall(number);
  return traceless_sys(number, args...);
}

}  // namespace rankle::runtime
