// Small owners of kernel resources.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "trace/op.h"

namespace rankle::explorer {

// Throws trace::UsageError with errno's text.
[[noreturn]] void fail_to(const std::string& action);

class Fd {
 public:
  explicit Fd(int fd = -1) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();
  int get() const { return fd_; }

 private:
  int fd_;
};

// Zeroed memory that other processes can map. Pages cost nothing until they are touched.
class SharedMemory {
 public:
  SharedMemory(const char* name, size_t bytes);
  ~SharedMemory();
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;

  template <class T>
  T& as() const {
    return *static_cast<T*>(address_);
  }
  int fd() const { return fd_.get(); }
  void zero();

 private:
  Fd fd_;
  size_t bytes_;
  void* address_;
};

void futex_wait(void* word, uint32_t value, trace::Nanos timeout);
void futex_wake(void* word);

constexpr int kCommandNotFound = -1;
// Returns the wait status, or kCommandNotFound. With a `log`, the output goes there in place of rankle's. With
// `must_stop`, the command gets a process group of its own, which is killed once that is true.
int run_command(const std::vector<std::string>& words, const std::string& log = "",
                const std::function<bool()>& must_stop = nullptr);

trace::Nanos real_now();

// How many times the user has interrupted.
int interrupts();

}  // namespace rankle::explorer
