// Which socket has which name. A port is free again as soon as the socket that bound it is closed.
#pragma once

#include "os/socket.h"

namespace rankle::os {

class Network {
 public:
  explicit Network(Io& io) : io_(io) {}

  long bind(Socket& socket, Name name);
  void unbind(Socket& socket);
  bool may_listen(const Socket& socket) const { return is_free(socket, socket.name_, true); }
  // Who hears what `sender` sends to that name. Null if nobody does.
  Socket* find(const Socket& sender, const Name& name) const;
  // Whether the program made this socket file, and not a process outside it.
  bool has_ever_bound(uint64_t file) const;

 private:
  static constexpr uint16_t kFirstFreePort = 32768, kLastFreePort = 60999;  // Linux's default range.
  using Bucket = List<Socket, &Socket::in_network_>;
  struct SocketFile {
    uint64_t file;
    const SocketFile* next;
  };

  static size_t bucket_of(const Name& name);
  bool is_free(const Socket& socket, const Name& name, bool may_share) const;

  Io& io_;
  Bucket buckets_[256];
  const SocketFile* files_ = nullptr;
  uint16_t next_port_ = kFirstFreePort;
  uint32_t next_name_ = 0;
};

}  // namespace rankle::os
