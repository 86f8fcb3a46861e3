// What setsockopt() has set: socket(7). Most options change nothing on a perfect network, and are only given back.
#pragma once

#include <sys/socket.h>

#include <cstring>
#include <span>

#include "trace/fixed_vector.h"
#include "trace/op.h"

namespace rankle::os {

struct Option {
  template <class T>
  static Option of(const T& value) {
    Option option{.size = sizeof value};
    std::memcpy(option.bytes, &value, sizeof value);
    return option;
  }
  template <class T>
  T as() const {
    T value{};
    std::memcpy(&value, bytes, sizeof value);
    return value;
  }

  int level = 0;
  int name = 0;
  socklen_t size = 0;
  char bytes[16] = {};
};

class Options {
 public:
  long set(int level, int name, std::span<const char> value);
  Option get(int level, int name) const;

  bool is_on(int level, int name) const { return get(level, name).as<int>() != 0; }
  bool aborts_on_close() const;
  // SO_RCVTIMEO or SO_SNDTIMEO. 0: there is none.
  trace::Nanos timeout(int name) const;
  uint32_t send_buffer() const { return send_buffer_; }
  uint32_t receive_buffer() const { return receive_buffer_; }
  // Those of a connection over the loopback device, or else the largest that a Unix socket may have.
  void use_tcp_buffers(bool as_on_loopback);

 private:
  static constexpr uint32_t kDefaultBuffer = 212'992;  // Linux's net.core.wmem_default and wmem_max.

  uint32_t send_buffer_ = kDefaultBuffer;
  uint32_t receive_buffer_ = kDefaultBuffer;
  trace::FixedVector<Option, 24> kept_;
};

}  // namespace rankle::os
