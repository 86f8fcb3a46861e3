#include "os/network.h"

#include <cerrno>

#include "os/io.h"

namespace rankle::os {
namespace {

// An IPv6 wildcard takes IPv4 too, unless IPV6_V6ONLY is on: ipv6(7).
bool covers(const Socket& socket, const Address& bound, const Address& address) {
  if (!bound.is_any()) return bound.host == address.host;
  return bound.is_v4() ? address.is_v4() : !address.is_v4() || !socket.options().is_on(IPPROTO_IPV6, IPV6_V6ONLY);
}

bool both_have(const Socket& a, const Socket& b, int option) {
  return a.options().is_on(SOL_SOCKET, option) && b.options().is_on(SOL_SOCKET, option);
}

// Each type of socket has ports and abstract names of its own.
bool is_named(const Socket& bound, const Socket& asker, const Name& name) {
  if ((bound.family() == AF_UNIX) != (asker.family() == AF_UNIX)) return false;
  if (name.is_path()) return bound.name().file == name.file;
  return bound.type() == asker.type() && bound.name().address.port == name.address.port &&
         bound.name().text() == name.text();
}

}  // namespace

size_t Network::bucket_of(const Name& name) {
  const uint64_t key = name.is_path() ? name.file : trace::hash_text(name.text()) + name.address.port;
  return key % std::extent_v<decltype(buckets_)>;
}

bool Network::is_free(const Socket& socket, const Name& name, bool may_share) const {
  for (const Socket& other : buckets_[bucket_of(name)]) {
    if (&other == &socket || !is_named(other, socket, name)) continue;
    if (socket.family() == AF_UNIX) return false;
    if (!covers(other, other.name().address, name.address) && !covers(socket, name.address, other.name().address))
      continue;
    const bool shares =
        both_have(socket, other, SO_REUSEPORT) || (both_have(socket, other, SO_REUSEADDR) && !other.is_listening());
    if (!shares || !may_share) return false;
  }
  return true;
}

long Network::bind(Socket& socket, Name name) {
  const bool picks = !name.is_set();
  for (int tries = picks ? kLastFreePort - kFirstFreePort + 1 : 1; tries > 0; --tries) {
    if (picks && socket.family() == AF_UNIX) {
      name.size = 6;  // A null byte and five hexadecimal digits.
      for (uint32_t at = 5, number = next_name_++; at > 0; --at, number /= 16)
        name.bytes[at] = "0123456789abcdef"[number % 16];
    } else if (picks) {
      name.address.port = std::exchange(next_port_, next_port_ == kLastFreePort ? kFirstFreePort : next_port_ + 1);
    }
    if (!name.is_path() && !is_free(socket, name, !picks)) continue;
    if (name.is_path()) files_ = &io_.make<SocketFile>(name.file, files_);
    socket.name_ = name;
    socket.is_bound_ = true;
    // The newest comes first, since a removed socket file's identity may be used again.
    buckets_[bucket_of(name)].push_front(socket);
    return 0;
  }
  return -EADDRINUSE;
}

void Network::unbind(Socket& socket) { buckets_[bucket_of(socket.name_)].remove(socket); }

Socket* Network::find(const Socket& sender, const Name& name) const {
  Socket* wildcard = nullptr;
  for (Socket& socket : buckets_[bucket_of(name)]) {
    if (!is_named(socket, sender, name)) continue;
    if (socket.family() == AF_UNIX) return &socket;
    const Name* peer = socket.peer_name();
    const bool hears =
        socket.is_udp() ? peer == nullptr || peer->address.port == sender.name().address.port : socket.is_listening();
    if (!hears || !covers(socket, socket.name().address, name.address)) continue;
    if (!socket.name().address.is_any()) return &socket;
    if (wildcard == nullptr) wildcard = &socket;
  }
  return wildcard;
}

bool Network::has_ever_bound(uint64_t file) const {
  const SocketFile* known = files_;
  while (known != nullptr && known->file != file) known = known->next;
  return known != nullptr;
}

}  // namespace rankle::os
