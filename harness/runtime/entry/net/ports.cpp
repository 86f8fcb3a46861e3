// Ports as abstract names. All of the machine's addresses count as one, but IPv4 and IPv6 have separate ports unless a
// socket listens on both (ipv6(7), IPV6_V6ONLY).

#include <cerrno>

#include "runtime/entry/net/network.h"

namespace rankle::runtime::net {
namespace {

constexpr std::string_view kV4 = "4";
constexpr std::string_view kV6 = "6";
constexpr std::string_view kBoth = "b";

Name port_name(int type, std::string_view versions, uint16_t port) {
  return Name(Text<16>(type == SOCK_STREAM ? "t" : "u", versions, port));
}

bool is_taken(int type, const Name& name) {
  const long probe = sys(SYS_socket, AF_UNIX, type | SOCK_CLOEXEC, 0);
  const bool taken = sys(SYS_bind, probe, &name.address, name.size) == -EADDRINUSE;
  sys(SYS_close, probe);
  return taken;
}

long claim(int fd, Socket& socket, const Address& address) {
  const Option* only_v6 = socket.option(IPPROTO_IPV6, IPV6_V6ONLY);
  const bool both = !address.is_v4() && address.is_any() && (only_v6 == nullptr || only_v6->value == 0);
  const auto taken = [&](std::string_view versions) {
    return is_taken(socket.type, port_name(socket.type, versions, address.port));
  };
  if (both ? taken(kV4) || taken(kV6) : taken(kBoth)) return -EADDRINUSE;
  const Name name = port_name(socket.type, both ? kBoth : address.is_v4() ? kV4 : kV6, address.port);
  const long result = sys(SYS_bind, fd, &name.address, name.size);
  if (result != 0) return result;
  socket.local = address;
  socket.name = trace::hash_text(name.suffix());
  socket.bound_before = network().last_bound;
  network().last_bound = &socket;
  return 0;
}

}  // namespace

long bind_port(int fd, Socket& socket, Address address) {
  if (socket.local.port != 0) return -EINVAL;
  if (address.port != 0) return claim(fd, socket, address);
  for (int tries = kFirstFreePort; tries <= kLastFreePort; ++tries) {
    uint16_t& next = network().next_port;
    address.port = next;
    next = next == kLastFreePort ? kFirstFreePort : next + 1;
    if (const long result = claim(fd, socket, address); result != -EADDRINUSE) return result;
  }
  return -EADDRINUSE;
}

std::array<Name, 2> names_of(int type, const Address& address) {
  return {port_name(type, address.is_v4() ? kV4 : kV6, address.port), port_name(type, kBoth, address.port)};
}

const Socket* socket_named(const Name& name) {
  const uint64_t wanted = trace::hash_text(name.suffix());
  const Socket* socket = network().last_bound;
  while (socket != nullptr && socket->name != wanted) socket = socket->bound_before;
  return socket;
}

}  // namespace rankle::runtime::net
