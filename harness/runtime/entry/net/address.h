// IPv4 and IPv6 addresses.
#pragma once

#include <netinet/in.h>

#include <array>

#include "runtime/core/api.h"

namespace rankle::runtime::net {

struct Address {
  std::array<uint8_t, 16> host{};  // An IPv4 address is kept as IPv6 maps it (RFC 4291, 2.5.5.2).
  uint16_t port = 0;

  static Address any(int family);
  bool is_v4() const;
  bool is_any() const;
  // Whether it is one of this machine's. Nothing is sent to find out.
  bool is_local() const;
  // The wildcard stands for the loopback address when it is a destination.
  Address as_destination() const;
  Text<64> text() const;
};

// Returns 0, or minus errno.
long read_address(int family, const void* given, socklen_t size, Address& address);
void write_address(int family, const Address& address, void* out, socklen_t* size);
// As the kernel does: what fits is copied, and `size` becomes the full size. `out` may be null.
void copy_out(const void* value, socklen_t value_size, void* out, socklen_t* size);

}  // namespace rankle::runtime::net
