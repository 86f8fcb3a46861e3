// The addresses of sockets.
#pragma once

#include <netinet/in.h>
#include <sys/un.h>

#include <array>

#include "world/text.h"

namespace rankle::os {

struct Address {
  std::array<uint8_t, 16> host{};  // An IPv4 address is kept as IPv6 maps it (RFC 4291, 2.5.5.2).
  uint16_t port = 0;

  static Address any(int family);
  bool is_v4() const;
  bool is_any() const;
  bool is_loopback() const;
  // The wildcard stands for the loopback address when it is a destination.
  Address as_destination() const;
  world::Text<64> text() const;
};

// An internet address, or else a Unix socket's path or abstract name: unix(7).
struct Name {
  Address address;
  uint8_t size = 0;
  char bytes[sizeof(sockaddr_un::sun_path)] = {};
  uint64_t file = 0;  // The identity of the socket file at that path.

  std::string_view text() const { return {bytes, size}; }
  bool is_path() const { return size > 0 && bytes[0] != '\0'; }
  bool is_set() const { return size > 0 || address.port != 0; }
};

// Returns 0, or minus errno.
long read_name(int family, const void* given, socklen_t size, Name& name);
void write_name(int family, const Name& name, void* out, socklen_t* size);
// As the kernel does: what fits is copied, and `size` becomes the full size. `out` may be null.
void copy_out(const void* value, socklen_t value_size, void* out, socklen_t* size);

}  // namespace rankle::os
