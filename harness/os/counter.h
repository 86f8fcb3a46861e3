// eventfd(2).
#pragma once

#include <cerrno>

#include "os/channel.h"
#include "os/cursor.h"

namespace rankle::os {

class Counter : public Channel {
 public:
  static constexpr Kind kKind = Kind::kCounter;
  Counter(Io& io, uint64_t count, bool is_semaphore) : Channel(io, kKind), count_(count), is_semaphore_(is_semaphore) {}

  long read(Cursor& bytes) {
    if (bytes.left() < sizeof count_) return -EINVAL;
    if (count_ == 0) return -EAGAIN;
    const uint64_t taken = is_semaphore_ ? 1 : count_;
    count_ -= taken;
    notify(POLLOUT);
    return static_cast<long>(bytes.put(&taken, sizeof taken));
  }

  long write(Cursor& bytes) {
    uint64_t added = 0;
    if (Cursor(bytes).take(&added, sizeof added) < sizeof added || added > kLargest) return -EINVAL;
    if (added > kLargest - count_) return -EAGAIN;
    count_ += added;
    notify(POLLIN);
    bytes.skip(bytes.left());
    return sizeof added;
  }

  uint32_t readiness() const { return (count_ > 0 ? POLLIN : 0) | (count_ < kLargest ? POLLOUT : 0); }

 private:
  static constexpr uint64_t kLargest = UINT64_MAX - 1;
  uint64_t count_;
  bool is_semaphore_;
};

}  // namespace rankle::os
