// How sockets connect and part.
#include "os/socket.h"

#include <cerrno>

#include "os/io.h"

namespace rankle::os {

void discard(Io& io, Parcels* parcels) {
  if (parcels == nullptr) return;
  for (const Parcel& parcel : *parcels) {
    if (parcel.description != nullptr) io.release(*parcel.description);
  }
  io.free(*parcels);
}

Socket::Socket(Io& io, int family, int type, bool tcp_rules)
    : Channel(io, kKind), family_(family), type_(type), tcp_rules_(tcp_rules && is_tcp()) {
  name_.address = Address::any(family);
  if (is_tcp()) options_.use_tcp_buffers(tcp_rules);
}

void Socket::join(Socket& a, Socket& b, int32_t pid) {
  a.set_peer(&b);
  b.set_peer(&a);
  a.state_ = b.state_ = State::kConnected;
  a.peer_pid_ = b.peer_pid_ = pid;
}

void Socket::set_peer(Socket* peer) {
  if (peer != nullptr) ++peer->holders_;
  if (Socket* before = std::exchange(peer_, peer)) before->let_go();
}

void Socket::let_go() {
  if (--holders_ == 0) io_.free(*this);
}

const Name* Socket::peer_name() const {
  if (family_ == AF_UNIX) return peer_ == nullptr ? nullptr : &peer_->name_;
  const bool is_over = tcp_rules_ && writing_ended_ && peer_has_finished_;
  return state_ == State::kConnected && !is_over ? &peer_name_ : nullptr;
}

long Socket::bind(const Name& name) {
  if (name_.is_set()) return family_ == AF_UNIX && !name.is_set() ? 0 : -EINVAL;
  return io_.network().bind(*this, name);
}

long Socket::listen(int backlog, int32_t pid) {
  if (type_ == SOCK_DGRAM) return -EOPNOTSUPP;
  if ((state_ != State::kNew && !is_listening()) || (family_ == AF_UNIX && !name_.is_set())) return -EINVAL;
  if (!name_.is_set()) bind(name_);
  if (is_tcp() && !io_.network().may_listen(*this)) return -EADDRINUSE;
  state_ = State::kListening;
  peer_pid_ = pid;
  // A TCP client that finds the backlog full tries again by itself, which looks the same as a longer backlog.
  backlog_ = is_tcp() ? SOMAXCONN : std::min<uint32_t>(backlog, SOMAXCONN);
  return 0;
}

long Socket::connect(const Name& to, int32_t pid) {
  if (family_ != AF_UNIX) {
    if (is_tcp() && state_ != State::kNew) return -EISCONN;
    if (!name_.is_set()) bind({.address = {.host = to.address.host}});
    if (name_.address.is_any()) name_.address.host = to.address.host;
    peer_name_ = to;
  }
  if (type_ != SOCK_DGRAM) return connect_stream(to, pid);
  if (family_ == AF_UNIX) {
    Socket* other = io_.network().find(*this, to);
    if (other == nullptr || other->type_ != type_) return other == nullptr ? -ECONNREFUSED : -EPROTOTYPE;
    if (other->peer_ != nullptr && other->peer_ != this) return -EPERM;
    if (other != peer_) disconnect();
    set_peer(other);
  }
  state_ = State::kConnected;
  return 0;
}

long Socket::connect_stream(const Name& to, int32_t pid) {
  Socket* listener = io_.network().find(*this, to);
  if (listener != nullptr && listener->type_ != type_) return -EPROTOTYPE;
  if (listener == nullptr || !listener->is_listening() || listener->reading_ended_) return -ECONNREFUSED;
  if (listener->client_count_ > listener->backlog_) return -EAGAIN;
  if (state_ != State::kNew) return state_ == State::kConnected ? -EISCONN : -EINVAL;
  Socket& server = io_.make<Socket>(io_, listener->family_, type_, tcp_rules_);
  join(*this, server, pid);
  peer_pid_ = listener->peer_pid_;
  server.name_ = is_tcp() ? to : listener->name_;
  server.peer_name_ = name_;
  if (is_tcp()) server.options_ = listener->options_;
  listener->clients_.push_back(server);
  ++listener->client_count_;
  listener->notify(kReadable);
  if (is_tcp()) notify(kAnyEvent);
  return 0;
}

void Socket::disconnect() {
  if (peer_ != nullptr) {
    // What the old peer sent must not pass for the new one's.
    if (!packets_.empty() && peer_->peer_ == this && peer_ != this) {
      peer_->error_ = ECONNRESET;
      peer_->notify(POLLERR);
    }
    for (Packet& packet : packets_) drop(packet);
  }
  set_peer(nullptr);
  state_ = State::kNew;
}

Socket* Socket::accept() {
  Socket* server = clients_.front();
  if (server == nullptr) return nullptr;
  clients_.remove(*server);
  --client_count_;
  return server;
}

void Socket::stop_listening() {
  while (Socket* server = accept()) {
    server->end_connection(true);
    server->close();
  }
  state_ = State::kNew;
}

void Socket::reset(int error) {
  reading_ended_ = writing_ended_ = true;
  if (error != 0) error_ = error;
  if (tcp_rules_) state_ = State::kReset;
  notify(kAnyEvent);
}

void Socket::end_connection(bool abruptly) {
  if (type_ == SOCK_DGRAM || state_ != State::kConnected) return;
  state_ = State::kClosed;
  if (!tcp_rules_) return peer_->reset(abruptly ? ECONNRESET : 0);
  const bool both_have_finished = writing_ended_ && peer_has_finished_;
  if (peer_->state_ != State::kConnected || both_have_finished) return;
  if (abruptly) return peer_->reset(peer_->peer_has_finished_ && !peer_->writing_ended_ ? EPIPE : ECONNRESET);
  peer_->reading_ended_ = true;
  if (!std::exchange(peer_->peer_has_finished_, true)) peer_->notify(kAnyEvent);
}

long Socket::shut_down(int how) {
  if (how != SHUT_RD && how != SHUT_WR && how != SHUT_RDWR) return -EINVAL;
  const bool reading = how != SHUT_WR, writing = how != SHUT_RD;
  if (is_tcp() && is_listening()) {
    if (reading) stop_listening(), notify(kAnyEvent);
    return 0;
  }
  const bool was_connected = family_ == AF_UNIX || peer_name() != nullptr;
  if (is_tcp() && state_ == State::kNew) return notify(kAnyEvent), -ENOTCONN;
  reading_ended_ |= reading;
  writing_ended_ |= writing;
  notify(kAnyEvent);
  if (type_ != SOCK_DGRAM && state_ == State::kConnected) {
    // TCP does not tell the peer that nobody reads.
    const bool is_news = !tcp_rules_ || (writing && !peer_->peer_has_finished_);
    peer_->writing_ended_ |= reading && !tcp_rules_;
    peer_->reading_ended_ |= writing;
    peer_->peer_has_finished_ |= writing;
    if (is_news) peer_->notify(kAnyEvent);
  }
  return was_connected ? 0 : -ENOTCONN;
}

void Socket::close() {
  if (is_bound_) io_.network().unbind(*this);
  if (is_listening()) stop_listening();
  end_connection(!packets_.empty() || (tcp_rules_ && options_.aborts_on_close()));
  state_ = State::kClosed;
  while (!packets_.empty()) drop(*packets_.front());
  set_peer(nullptr);
  let_go();
}

long Socket::take_error() { return -std::exchange(error_, 0); }

uint32_t Socket::readiness() const {
  uint32_t events = error_ != 0 ? POLLERR : 0;
  if (!packets_.empty() || !clients_.empty()) events |= kReadable;
  if (reading_ended_) events |= kReadable | POLLRDHUP;
  if ((reading_ended_ && writing_ended_) || (type_ != SOCK_DGRAM && state_ == State::kNew)) events |= POLLHUP;
  if (is_listening()) return events;
  // Linux waits until a good part of the buffer is free again.
  const uint32_t used = peer_ == nullptr ? 0 : peer_->charged_;
  const bool has_room = tcp_rules_ ? writing_ended_ || used + used / 2 <= room() : used * 4 <= room();
  return events | (has_room ? kWritable | (is_tcp() ? 0 : POLLWRBAND) : 0);
}

Option Socket::get_option(int level, int name) {
  switch (level == SOL_SOCKET ? name : -1) {
    case SO_DOMAIN:
      return Option::of(family_);
    case SO_TYPE:
      return Option::of(type_);
    case SO_PROTOCOL:
      return Option::of<int>(family_ == AF_UNIX ? 0 : is_tcp() ? IPPROTO_TCP : IPPROTO_UDP);
    case SO_ACCEPTCONN:
      return Option::of(is_listening() ? 1 : 0);
    case SO_ERROR:
      return Option::of(static_cast<int>(-take_error()));
    case SO_PEERCRED:
      return Option::of(ucred{.pid = family_ == AF_UNIX ? peer_pid_ : 0});
    default:
      return options_.get(level, name);
  }
}

}  // namespace rankle::os
