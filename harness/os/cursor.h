#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstring>
#include <span>

namespace rankle::os {

// How far a transfer has come in the caller's buffers.
class Cursor {
 public:
  explicit Cursor(std::span<const iovec> parts) : part_(parts.data()) {
    for (const iovec& part : parts) left_ += part.iov_len;
  }

  size_t left() const { return left_; }
  // Both move `most` bytes, or all that are left, and return how many.
  size_t take(void* to, size_t most) {
    return move(most,
                [&](char* here, size_t done, size_t size) { std::memcpy(static_cast<char*>(to) + done, here, size); });
  }
  size_t put(const void* from, size_t most) {
    return move(most, [&](char* here, size_t done, size_t size) {
      std::memcpy(here, static_cast<const char*>(from) + done, size);
    });
  }
  size_t skip(size_t most) {
    return move(most, [](char*, size_t, size_t) {});
  }

 private:
  template <class Copy>
  size_t move(size_t most, const Copy& copy) {
    const size_t total = std::min(most, left_);
    for (size_t done = 0; done < total;) {
      while (offset_ == part_->iov_len) ++part_, offset_ = 0;
      const size_t size = std::min(total - done, part_->iov_len - offset_);
      copy(static_cast<char*>(part_->iov_base) + offset_, done, size);
      offset_ += size;
      done += size;
    }
    left_ -= total;
    return total;
  }

  const iovec* part_;
  size_t offset_ = 0;
  size_t left_ = 0;
};

}  // namespace rankle::os
