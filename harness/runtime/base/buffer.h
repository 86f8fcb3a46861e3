// Memory and whole-file input and output.
#pragma once

#include <string_view>

#include "runtime/base/syscall.h"
#include "trace/op.h"

namespace rankle::runtime {

// Ends the schedule as inconclusive. The core defines it.
[[noreturn]] void run_out(std::string_view why);

// Bytes that grow in place, so pointers into them stay good. Fresh ones are zero.
class Buffer {
 public:
  Buffer();
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  char* grow(size_t bytes);
  void append(std::string_view bytes);
  // Appends up to `most` bytes from the descriptor. False on an error, or if they do not fit.
  bool read_from(long fd, size_t most = SIZE_MAX);
  void clear() { size_ = 0; }

  char* data() const { return data_; }
  size_t size() const { return size_; }
  std::string_view view() const { return {data_, size_}; }

 private:
  char* data_;
  size_t size_ = 0;
};

// Owns a descriptor, or holds the error that came in its place.
class File {
 public:
  explicit File(long fd) : fd_(fd) {}
  File(const char* path, int flags, unsigned mode = 0600);
  ~File() {
    if (is_open()) sys(SYS_close, fd_);
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  bool is_open() const { return fd_ >= 0; }
  long fd() const { return fd_; }
  bool write(std::string_view bytes) const;

 private:
  long fd_;
};

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

using trace::hash_bytes;

}  // namespace rankle::runtime
