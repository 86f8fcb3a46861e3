#include "os/messages.h"

#include <cerrno>
#include <climits>

#include "os/io.h"

namespace rankle::os {

void Messages::add(Io& io, long label, std::span<const char> bytes) {
  auto* message = new (io.heap().allocate(sizeof(Message) + bytes.size())) Message{label, bytes.size()};
  std::ranges::copy(bytes, reinterpret_cast<char*>(message + 1));
  list_.push_back(*message);
  ++count_;
  bytes_ += bytes.size();
}

void Messages::remove(Io& io, Message& message) {
  list_.remove(message);
  --count_;
  bytes_ -= message.size;
  io.heap().release(&message, sizeof message + message.size);
}

void Messages::clear(Io& io) {
  for (Message& message : list_) remove(io, message);
}

Messages::Message* Messages::of_type(long type, bool except) const {
  Message* lowest = nullptr;
  for (Message& message : list_) {
    if (type == 0 || (type > 0 && (message.label == type) != except)) return &message;
    if (type < 0 && -message.label >= type && (lowest == nullptr || message.label < lowest->label)) lowest = &message;
  }
  return lowest;
}

Messages::Message* Messages::most_urgent() const {
  Message* best = list_.front();
  for (Message& message : list_) best = message.label > best->label ? &message : best;
  return best;
}

long NamedQueue::send(std::span<const char> bytes, unsigned priority) {
  if (priority >= MQ_PRIO_MAX) return -EINVAL;
  if (bytes.size() > message_size) return -EMSGSIZE;
  if (count() == most_messages) return -EAGAIN;
  messages_.add(io_, priority, bytes);
  notify(kReadable);
  return 0;
}

long NamedQueue::receive(std::span<char> buffer, unsigned& priority) {
  if (buffer.size() < message_size) return -EMSGSIZE;
  Messages::Message* message = messages_.most_urgent();
  if (message == nullptr) return -EAGAIN;
  const long size = std::ranges::copy(message->bytes(), buffer.begin()).out - buffer.begin();
  priority = message->label;
  messages_.remove(io_, *message);
  notify(kWritable);
  return size;
}

void NamedQueue::let_go() {
  if (--holders_ > 0) return;
  messages_.clear(io_);
  io_.free(*this);
}

}  // namespace rankle::os
