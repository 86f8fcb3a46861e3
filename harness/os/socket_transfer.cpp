// How bytes move through sockets.
#include <bit>
#include <cerrno>

#include "os/io.h"

namespace rankle::os {
namespace {

// Linux cuts a stream into packets of at most this size, and charges each for the memory around it too. So a Unix
// socket fills after some 280 writes, however small they are.
constexpr size_t kLargestPiece = 3776 + 32768;
constexpr size_t kLargestUdpMessage = 65'507;
constexpr uint32_t kLeastTcpCharge = 16;  // TCP joins small writes. This only bounds our memory.

uint32_t charge_for(size_t size) {
  constexpr size_t kHeader = 256, kTrailer = 320, kPage = 4096;
  const size_t memory = size + kTrailer;
  return kHeader + (memory <= kPage ? std::bit_ceil(memory) : (memory + kPage - 1) / kPage * kPage);
}

}  // namespace

uint32_t Socket::room() const {
  return options_.send_buffer() + (tcp_rules_ && peer_ != nullptr ? peer_->options_.receive_buffer() : 0);
}

void Socket::deliver(Socket& to, Cursor& bytes, size_t size, Envelope& envelope) {
  auto* packet = new (io_.heap().allocate(sizeof(Packet) + size))
      Packet{.size = static_cast<uint32_t>(size),
             .charge = tcp_rules_ ? std::max<uint32_t>(size, kLeastTcpCharge) : charge_for(size),
             .pid = envelope.pid,
             .parcels = std::exchange(envelope.parcels, nullptr),
             .from = name_};
  packet->from.address =
      name_.address.is_any() ? Address{envelope.name.address.host, name_.address.port} : name_.address;
  bytes.take(packet->bytes(), size);
  to.packets_.push_back(*packet);
  to.charged_ += packet->charge;
  to.notify(kReadable);
}

void Socket::drop(Packet& packet) {
  const bool was_writable = peer_ != nullptr && (peer_->readiness() & POLLOUT) != 0;
  packets_.remove(packet);
  charged_ -= packet.charge;
  if (peer_ != nullptr && !(tcp_rules_ && was_writable) && (peer_->readiness() & POLLOUT) != 0)
    peer_->notify(kWritable);
  Parcels* parcels = packet.parcels;
  io_.heap().release(&packet, sizeof packet + packet.size);
  discard(io_, parcels);
}

long Socket::send(Cursor& bytes, Envelope& envelope) {
  return type_ == SOCK_STREAM ? send_stream(bytes, envelope)
         : is_udp()           ? send_udp(bytes, envelope)
                              : send_message(bytes, envelope);
}

long Socket::send_stream(Cursor& bytes, Envelope& envelope) {
  if (family_ == AF_UNIX && envelope.name.is_set()) return peer_ != nullptr ? -EISCONN : -EOPNOTSUPP;
  if (peer_ == nullptr) return is_tcp() ? -EPIPE : -ENOTCONN;
  if (tcp_rules_ && error_ != 0) return take_error();
  // TCP learns that the peer has gone from the answer to a write, so the first such write succeeds.
  const bool is_unheard =
      peer_->state_ == State::kClosed || (tcp_rules_ && peer_->reading_ended_ && peer_->writing_ended_);
  if (is_tcp() && is_unheard && state_ == State::kConnected && !(tcp_rules_ && writing_ended_) && bytes.left() > 0) {
    reset(!tcp_rules_ ? 0 : peer_has_finished_ ? EPIPE : ECONNRESET);
    if (tcp_rules_ && peer_->state_ == State::kConnected) peer_->reset(ECONNRESET);
    state_ = State::kReset;
    return static_cast<long>(bytes.skip(bytes.left()));
  }
  if (writing_ended_) return -EPIPE;
  const size_t wanted = bytes.left();
  while (bytes.left() > 0 && peer_->charged_ < room()) {
    deliver(*peer_, bytes, std::min({bytes.left(), kLargestPiece, size_t{room() / 2 - 64}}), envelope);
  }
  return wanted > 0 && bytes.left() == wanted ? -EAGAIN : static_cast<long>(wanted - bytes.left());
}

long Socket::send_message(Cursor& bytes, Envelope& envelope) {
  const bool is_addressed = type_ == SOCK_DGRAM && envelope.name.is_set();
  if (error_ != 0) return take_error();
  if (!is_addressed && peer_ == nullptr) return -ENOTCONN;
  const size_t size = bytes.left();
  if (size + 32 > room()) return -EMSGSIZE;
  if (writing_ended_) return -EPIPE;
  Socket* to = is_addressed ? io_.network().find(*this, envelope.name) : peer_;
  if (to == nullptr || to->type_ != type_) return to == nullptr ? -ECONNREFUSED : -EPROTOTYPE;
  if (to->state_ == State::kClosed) return disconnect(), -ECONNREFUSED;
  if (to->peer_ != nullptr && to->peer_ != this) return -EPERM;
  if (to->reading_ended_) return -EPIPE;
  if (to->charged_ >= room()) return -EAGAIN;
  deliver(*to, bytes, size, envelope);
  return static_cast<long>(size);
}

// A datagram that nobody can take is lost. Only a connected sender hears of it, at its next call.
long Socket::send_udp(Cursor& bytes, Envelope& envelope) {
  const size_t size = bytes.left();
  if (!name_.is_set()) bind(name_);
  if (!envelope.name.is_set() && state_ != State::kConnected) return -EDESTADDRREQ;
  if (!envelope.name.is_set()) envelope.name = peer_name_;
  if (size > kLargestUdpMessage) return -EMSGSIZE;
  if (error_ != 0) return take_error();
  if (writing_ended_) return -EPIPE;
  Socket* to = io_.network().find(*this, envelope.name);
  if (to != nullptr && to->charged_ < to->options_.receive_buffer()) deliver(*to, bytes, size, envelope);
  if (to == nullptr && state_ == State::kConnected && envelope.name.address.port == peer_name_.address.port) {
    error_ = ECONNREFUSED;
    notify(POLLERR);
  }
  bytes.skip(bytes.left());
  notify(kWritable);
  return static_cast<long>(size);
}

long Socket::receive(Cursor& bytes, Envelope& envelope) {
  if (type_ != SOCK_DGRAM && peer_ == nullptr) return family_ == AF_UNIX && type_ == SOCK_STREAM ? -EINVAL : -ENOTCONN;
  return type_ == SOCK_STREAM ? receive_stream(bytes, envelope) : receive_message(bytes, envelope);
}

long Socket::receive_stream(Cursor& bytes, Envelope& envelope) {
  if (packets_.empty()) {
    if (tcp_rules_ && peer_has_finished_) return 0;
    return error_ != 0 ? take_error() : reading_ended_ ? 0 : -EAGAIN;
  }
  const bool peeks = (envelope.flags & MSG_PEEK) != 0;
  const bool discards = is_tcp() && (envelope.flags & MSG_TRUNC) != 0;
  if (family_ == AF_UNIX) envelope.name = packets_.front()->from;
  envelope.pid = packets_.front()->pid;
  size_t done = 0;
  for (Packet& packet : packets_) {
    if (bytes.left() == 0 || (packet.pid != envelope.pid && options_.is_on(SOL_SOCKET, SO_PASSCRED))) break;
    const size_t rest = packet.size - packet.begin;
    const size_t size = discards ? bytes.skip(rest) : bytes.put(packet.bytes() + packet.begin, rest);
    const bool has_parcels = packet.parcels != nullptr;
    done += size;
    if (!peeks) {
      envelope.parcels = std::exchange(packet.parcels, nullptr);
      packet.begin += size;
      if (size == rest) drop(packet);
    }
    if (has_parcels) break;
  }
  return static_cast<long>(done);
}

long Socket::receive_message(Cursor& bytes, Envelope& envelope) {
  if (error_ != 0) return take_error();
  if (packets_.empty()) {
    return reading_ended_ && (type_ == SOCK_SEQPACKET || (envelope.flags & MSG_DONTWAIT) == 0) ? 0 : -EAGAIN;
  }
  Packet& packet = *packets_.front();
  const size_t whole = packet.size, size = bytes.put(packet.bytes(), whole);
  envelope.name = packet.from;
  envelope.pid = packet.pid;
  envelope.was_cut = size < whole;
  if ((envelope.flags & MSG_PEEK) == 0) {
    envelope.parcels = std::exchange(packet.parcels, nullptr);
    drop(packet);
  }
  return static_cast<long>((envelope.flags & MSG_TRUNC) != 0 ? whole : size);
}

long Socket::unread() const {
  if (is_listening()) return -EINVAL;
  long size = 0;
  for (const Packet& packet : packets_) {
    size += packet.size - packet.begin;
    if (type_ == SOCK_DGRAM) break;
  }
  return size;
}

}  // namespace rankle::os
