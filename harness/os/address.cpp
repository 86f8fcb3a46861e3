#include "os/address.h"

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstring>

namespace rankle::os {
namespace {

constexpr socklen_t kPathAt = offsetof(sockaddr_un, sun_path);
constexpr int kV4At = 12;
constexpr uint8_t kLoopbackNet = 127;

bool all_zero(const uint8_t* first, const uint8_t* last) {
  return std::all_of(first, last, [](uint8_t byte) { return byte == 0; });
}

long read_address(int family, const void* given, socklen_t size, Address& address) {
  if (size < (family == AF_INET ? sizeof(sockaddr_in) : offsetof(sockaddr_in6, sin6_scope_id))) return -EINVAL;
  if (static_cast<const sockaddr*>(given)->sa_family != family) return -EAFNOSUPPORT;
  address = Address::any(family);
  if (family == AF_INET) {
    const auto* v4 = static_cast<const sockaddr_in*>(given);
    std::memcpy(&address.host[kV4At], &v4->sin_addr, sizeof v4->sin_addr);
    address.port = __builtin_bswap16(v4->sin_port);
  } else {
    const auto* v6 = static_cast<const sockaddr_in6*>(given);
    std::memcpy(address.host.data(), &v6->sin6_addr, sizeof v6->sin6_addr);
    address.port = __builtin_bswap16(v6->sin6_port);
  }
  return 0;
}

void write_address(int family, const Address& address, void* out, socklen_t* size) {
  if (family == AF_INET) {
    sockaddr_in v4{.sin_family = AF_INET, .sin_port = __builtin_bswap16(address.port)};
    std::memcpy(&v4.sin_addr, &address.host[kV4At], sizeof v4.sin_addr);
    copy_out(&v4, sizeof v4, out, size);
  } else {
    sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = __builtin_bswap16(address.port)};
    std::memcpy(&v6.sin6_addr, address.host.data(), sizeof v6.sin6_addr);
    copy_out(&v6, sizeof v6, out, size);
  }
}

}  // namespace

Address Address::any(int family) {
  Address address;
  if (family == AF_INET) address.host[kV4At - 2] = address.host[kV4At - 1] = 0xff;
  return address;
}

bool Address::is_v4() const {
  return all_zero(host.data(), &host[kV4At - 2]) && host[kV4At - 2] == 0xff && host[kV4At - 1] == 0xff;
}

bool Address::is_any() const { return all_zero(&host[is_v4() ? kV4At : 0], host.end()); }

bool Address::is_loopback() const {
  return is_v4() ? host[kV4At] == kLoopbackNet : all_zero(host.data(), &host[15]) && host[15] == 1;
}

Address Address::as_destination() const {
  Address address = *this;
  if (is_any()) {
    if (is_v4()) address.host[kV4At] = kLoopbackNet;
    address.host[15] = 1;
  }
  return address;
}

world::Text<64> Address::text() const {
  if (is_v4()) return world::Text<64>(host[12], ".", host[13], ".", host[14], ".", host[15], ":", port);
  world::Text<64> words("[");
  for (size_t i = 0; i < host.size(); ++i) {
    constexpr const char* kDigits = "0123456789abcdef";
    if (i > 0 && i % 2 == 0) words << ":";
    words << std::string_view(kDigits + host[i] / 16, 1) << std::string_view(kDigits + host[i] % 16, 1);
  }
  return words << "]:" << port;
}

long read_name(int family, const void* given, socklen_t size, Name& name) {
  if (given == nullptr) return -EFAULT;
  if (family != AF_UNIX) return read_address(family, given, size, name.address);
  const auto* address = static_cast<const sockaddr_un*>(given);
  if (size < kPathAt || size > sizeof *address || address->sun_family != AF_UNIX) return -EINVAL;
  std::string_view text(address->sun_path, size - kPathAt);
  if (!text.starts_with('\0')) text = text.substr(0, text.find('\0'));
  name.size = text.copy(name.bytes, sizeof name.bytes);
  return 0;
}

void write_name(int family, const Name& name, void* out, socklen_t* size) {
  if (family != AF_UNIX) return write_address(family, name.address, out, size);
  struct {
    sockaddr_un address{.sun_family = AF_UNIX};
    char end = '\0';
  } shown;
  name.text().copy(shown.address.sun_path, name.size);
  copy_out(&shown, kPathAt + name.size + (name.is_path() ? 1 : 0), out, size);
}

void copy_out(const void* value, socklen_t value_size, void* out, socklen_t* size) {
  if (out == nullptr || size == nullptr) return;
  std::memcpy(out, value, std::min(*size, value_size));
  *size = value_size;
}

}  // namespace rankle::os
