// Message queues: System V's, msgop(2), and POSIX's, mq_overview(7).
#pragma once

#include <span>

#include "os/channel.h"

namespace rankle::os {

// Messages in the order of their arrival. The label is a type or a priority.
class Messages {
 public:
  struct Message {
    long label;
    size_t size;
    Link<Message> link;
    std::span<const char> bytes() const { return {reinterpret_cast<const char*>(this + 1), size}; }
  };

  size_t count() const { return count_; }
  size_t bytes() const { return bytes_; }
  void add(Io& io, long label, std::span<const char> bytes);
  void remove(Io& io, Message& message);
  void clear(Io& io);
  // As msgrcv() picks by `type`. Null if none fits.
  Message* of_type(long type, bool except) const;
  Message* most_urgent() const;

 private:
  List<Message, &Message::link> list_;
  size_t count_ = 0;
  size_t bytes_ = 0;
};

class NamedQueue : public Channel {
 public:
  static constexpr Kind kKind = Kind::kQueue;
  NamedQueue(Io& io, uint64_t name_hash, size_t most, size_t size)
      : Channel(io, kKind), name(name_hash), most_messages(most), message_size(size) {}

  size_t count() const { return messages_.count(); }
  long send(std::span<const char> bytes, unsigned priority);
  long receive(std::span<char> buffer, unsigned& priority);
  uint32_t readiness() const { return (count() > 0 ? kReadable : 0) | (count() < most_messages ? kWritable : 0); }

  // Its name and each description hold it.
  void hold() { ++holders_; }
  void let_go();

  const uint64_t name;
  const size_t most_messages;
  const size_t message_size;
  Link<NamedQueue> link;

 private:
  Messages messages_;
  uint32_t holders_ = 1;
};

}  // namespace rankle::os
