#include "os/socket_options.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <cerrno>

namespace rankle::os {
namespace {

socklen_t size_of(int level, int name) {
  if (level == SOL_SOCKET && (name == SO_RCVTIMEO || name == SO_SNDTIMEO)) return sizeof(timeval);
  return level == SOL_SOCKET && name == SO_LINGER ? sizeof(linger) : sizeof(int);
}

bool is_switch(int level, int name) {
  if (level == IPPROTO_TCP) return name == TCP_NODELAY || name == TCP_CORK;
  if (level == IPPROTO_IPV6) return name == IPV6_V6ONLY;
  return level == SOL_SOCKET && (name == SO_REUSEADDR || name == SO_REUSEPORT || name == SO_KEEPALIVE ||
                                 name == SO_BROADCAST || name == SO_PASSCRED || name == SO_OOBINLINE);
}

bool is_read_only(int name) {
  return name == SO_TYPE || name == SO_DOMAIN || name == SO_PROTOCOL || name == SO_ERROR || name == SO_ACCEPTCONN;
}

}  // namespace

void Options::use_tcp_buffers(bool as_on_loopback) {
  send_buffer_ = as_on_loopback ? 2'626'560 : 2 * kDefaultBuffer;
  if (as_on_loopback) receive_buffer_ = 131'072;
}

long Options::set(int level, int name, std::span<const char> value) {
  Option option{level, name, size_of(level, name)};
  if (level == SOL_SOCKET && name != SO_BINDTODEVICE && value.size() < option.size) return -EINVAL;
  if (level == SOL_SOCKET && is_read_only(name)) return -ENOPROTOOPT;
  std::copy_n(value.begin(), std::min<size_t>(value.size(), option.size), option.bytes);
  if (level == SOL_SOCKET && (name == SO_SNDBUF || name == SO_RCVBUF)) {
    // Linux doubles it, for its own books.
    const uint32_t size = 2 * std::min(option.as<uint32_t>(), kDefaultBuffer);
    name == SO_SNDBUF ? send_buffer_ = std::max(size, 4608U) : receive_buffer_ = std::max(size, 2304U);
    return 0;
  }
  if (option.size == sizeof(timeval) && static_cast<uint64_t>(option.as<timeval>().tv_usec) >= 1'000'000) return -EDOM;
  if (is_switch(level, name) && option.as<int>() != 0) std::memcpy(option.bytes, Option::of(1).bytes, sizeof(int));
  for (Option& kept : kept_) {
    if (kept.level == level && kept.name == name) return kept = option, 0;
  }
  if (kept_.full()) return -ENOMEM;
  kept_.push_back(option);
  return 0;
}

Option Options::get(int level, int name) const {
  if (level == SOL_SOCKET && name == SO_SNDBUF) return Option::of(send_buffer_);
  if (level == SOL_SOCKET && name == SO_RCVBUF) return Option::of(receive_buffer_);
  for (const Option& kept : kept_) {
    if (kept.level == level && kept.name == name) return kept;
  }
  return {level, name, size_of(level, name)};
}

bool Options::aborts_on_close() const {
  const auto value = get(SOL_SOCKET, SO_LINGER).as<linger>();
  return value.l_onoff != 0 && value.l_linger == 0;
}

trace::Nanos Options::timeout(int name) const {
  const auto limit = get(SOL_SOCKET, name).as<timeval>();
  if (limit.tv_sec >= trace::kForever / trace::kSecond / 2) return 0;
  return limit.tv_sec * trace::kSecond + limit.tv_usec * trace::kMicrosecond;
}

}  // namespace rankle::os
