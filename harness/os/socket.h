// Unix, TCP and UDP sockets, on a network that loses nothing and on which all that is sent has arrived at once.
#pragma once

#include <sys/socket.h>

#include "os/address.h"
#include "os/channel.h"
#include "os/cursor.h"
#include "os/socket_options.h"
#include "trace/fixed_vector.h"

namespace rankle::os {

// A descriptor on its way through a Unix socket. It holds a reference to its description, if it has one.
struct Parcel {
  Description* description;
  uint64_t ticket;
};
using Parcels = trace::FixedVector<Parcel, 253>;  // SCM_MAX_FD
void discard(Io& io, Parcels* parcels);

// What goes with the bytes of a transfer.
struct Envelope {
  int flags = 0;               // MSG_ flags.
  Name name;                   // Where it goes, if set, or where it came from.
  int32_t pid = 0;             // The sender's.
  Parcels* parcels = nullptr;  // Whoever takes them sets this to null.
  bool was_cut = false;
};

class Socket : public Channel {
 public:
  static constexpr Kind kKind = Kind::kSocket;
  // Without `tcp_rules`, a TCP connection fills and ends as a Unix one does, as in the first edition of the rules.
  Socket(Io& io, int family, int type, bool tcp_rules = true);
  // socketpair().
  static void join(Socket& a, Socket& b, int32_t pid);

  int family() const { return family_; }
  int type() const { return type_; }
  bool is_udp() const { return family_ != AF_UNIX && type_ == SOCK_DGRAM; }
  bool is_listening() const { return state_ == State::kListening; }
  const Name& name() const { return name_; }
  const Name* peer_name() const;  // Null unless it is connected.
  const Name& last_peer_name() const { return family_ == AF_UNIX ? peer_->name_ : peer_name_; }
  bool has_client() const { return !clients_.empty(); }
  const Options& options() const { return options_; }

  // A name that is not set asks for a free one.
  long bind(const Name& name);
  long listen(int backlog, int32_t pid);
  long connect(const Name& to, int32_t pid);
  void disconnect();  // Of a datagram socket.
  Socket* accept();   // Null if no client waits.
  long shut_down(int how);
  void close();

  long send(Cursor& bytes, Envelope& envelope);
  long receive(Cursor& bytes, Envelope& envelope);
  uint32_t readiness() const;
  long unread() const;

  long set_option(int level, int name, std::span<const char> value) { return options_.set(level, name, value); }
  // Of SO_PEERCRED, only the process id is filled in.
  Option get_option(int level, int name);

 private:
  friend class Network;
  enum class State : uint8_t { kNew, kListening, kConnected, kReset, kClosed };
  struct Packet {
    uint32_t size;
    uint32_t begin;
    uint32_t charge;
    int32_t pid;
    Parcels* parcels;
    Name from;
    Link<Packet> link;
    char* bytes() { return reinterpret_cast<char*>(this + 1); }
  };

  bool is_tcp() const { return family_ != AF_UNIX && type_ == SOCK_STREAM; }
  void set_peer(Socket* peer);
  void let_go();
  long connect_stream(const Name& to, int32_t pid);
  void stop_listening();
  void end_connection(bool abruptly);
  void reset(int error);
  long take_error();

  uint32_t room() const;
  void deliver(Socket& to, Cursor& bytes, size_t size, Envelope& envelope);
  void drop(Packet& packet);
  long send_stream(Cursor& bytes, Envelope& envelope);
  long send_message(Cursor& bytes, Envelope& envelope);
  long send_udp(Cursor& bytes, Envelope& envelope);
  long receive_stream(Cursor& bytes, Envelope& envelope);
  long receive_message(Cursor& bytes, Envelope& envelope);

  int family_;
  int type_;
  bool tcp_rules_;
  State state_ = State::kNew;
  bool reading_ended_ = false;
  bool writing_ended_ = false;
  bool peer_has_finished_ = false;  // Its FIN has come.
  bool is_bound_ = false;
  int error_ = 0;
  int32_t peer_pid_ = 0;  // Of a listener: its own.
  uint32_t holders_ = 1;  // Its description, and the sockets whose peer it is.
  Name name_;
  Name peer_name_;  // Of an internet socket.
  Socket* peer_ = nullptr;
  Options options_;
  List<Packet, &Packet::link> packets_;
  uint32_t charged_ = 0;  // For those packets, against their senders' room.
  Link<Socket> in_network_, in_backlog_;
  List<Socket, &Socket::in_backlog_> clients_;
  uint32_t client_count_ = 0;
  uint32_t backlog_ = 0;
};

}  // namespace rankle::os
