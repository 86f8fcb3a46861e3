#include "os/io.h"

#include <bit>

#include "os/counter.h"
#include "os/epoll.h"
#include "os/signal_reader.h"

namespace rankle::os {

uint32_t readiness(const Description& description) {
  switch (description.channel->kind()) {
    case Channel::Kind::kPipe:
      return description.as<Pipe>()->readiness(description);
    case Channel::Kind::kSocket:
      return description.as<Socket>()->readiness();
    case Channel::Kind::kCounter:
      return description.as<Counter>()->readiness();
    case Channel::Kind::kTimer:
      return description.as<Timer>()->readiness();
    case Channel::Kind::kEpoll:
      return description.as<Epoll>()->readiness();
    case Channel::Kind::kQueue:
      return description.as<NamedQueue>()->readiness();
    case Channel::Kind::kNotifier:
      return description.as<Notifier>()->readiness();
    case Channel::Kind::kSignalReader:
      return description.as<SignalReader>()->readiness();
    case Channel::Kind::kOutside:
      return description.as<Outside>()->readiness();
  }
  return 0;
}

template <class T>
T& Io::grow_to(std::span<T>& array, size_t index) {
  if (index < array.size()) return array[index];
  const size_t size = std::bit_ceil(index + 1);
  const std::span<T> larger(static_cast<T*>(heap_.allocate(size * sizeof(T))), size);
  std::fill(std::copy(array.begin(), array.end(), larger.begin()), larger.end(), T{});
  if (!array.empty()) heap_.release(array.data(), array.size_bytes());
  return (array = larger)[index];
}

Description& Io::open(Channel* channel, int flags) {
  Description& description = make<Description>(channel, flags);
  if (Pipe* pipe = description.as<Pipe>()) pipe->open(description);
  return description;
}

void Io::close_channel(Description& description) {
  Epoll::forget(description);
  switch (description.channel->kind()) {
    case Channel::Kind::kPipe:
      if (Pipe& pipe = *description.as<Pipe>(); pipe.close(description)) {
        pipes_.remove(pipe);
        free(pipe);
      }
      return;
    case Channel::Kind::kSocket:
      return description.as<Socket>()->close();
    case Channel::Kind::kCounter:
      return free(*description.as<Counter>());
    case Channel::Kind::kTimer:
      timers_.remove(*description.as<Timer>());
      return free(*description.as<Timer>());
    case Channel::Kind::kEpoll:
      description.as<Epoll>()->clear();
      return free(*description.as<Epoll>());
    case Channel::Kind::kQueue:
      return description.as<NamedQueue>()->let_go();
    case Channel::Kind::kNotifier:
      description.as<Notifier>()->clear();
      notifiers_.remove(*description.as<Notifier>());
      return free(*description.as<Notifier>());
    case Channel::Kind::kSignalReader:
      return free(*description.as<SignalReader>());
    case Channel::Kind::kOutside:
      return free(*description.as<Outside>());
  }
}

void Io::release(Description& description) {
  if (--description.references > 0) return;
  description.channel != nullptr ? close_channel(description) : locks_.drop_all(description);
  free(description);
}

std::span<Description* const> Io::descriptors(ProcessId process) const {
  return process < tables_.size() ? tables_[process] : std::span<Description*>();
}

Description* Io::find(ProcessId process, int fd) const {
  const auto table = descriptors(process);
  return static_cast<size_t>(fd) < table.size() ? table[fd] : nullptr;
}

void Io::install(ProcessId process, int fd, Description* description) {
  Description* before = find(process, fd);
  if (before == nullptr && description == nullptr) return;
  if (description != nullptr) ++description->references;
  grow_to(grow_to(tables_, process), fd) = description;
  if (before == nullptr) return;
  // Closing any descriptor for a file drops the process's locks on it: fcntl(2).
  if (before->channel == nullptr) locks_.drop_all(process, before->file);
  release(*before);
}

size_t Io::hold(ProcessId process, Description& description) {
  std::span<Description*>& holds = grow_to(holds_, process);
  const size_t index = std::ranges::find(holds, nullptr) - holds.begin();
  grow_to(holds, index) = &description;
  ++description.references;
  return index;
}

void Io::let_go(ProcessId process, size_t hold) {
  if (Description* description = std::exchange(holds_[process][hold], nullptr)) release(*description);
}

void Io::exec(ProcessId process) {
  for (size_t hold = 0; hold < grow_to(holds_, process).size(); ++hold) let_go(process, hold);
  locks_.stop_waiting(process);
  system_v_.detach_all(process);
}

void Io::fork(ProcessId parent, ProcessId child) {
  const auto table = descriptors(parent);
  for (int fd = static_cast<int>(table.size()) - 1; fd >= 0; --fd) install(child, fd, table[fd]);
  system_v_.fork(parent, child);
}

void Io::exit(ProcessId process) {
  for (size_t fd = 0; fd < descriptors(process).size(); ++fd) close(process, static_cast<int>(fd));
  exec(process);
  system_v_.undo_all(process);
}

Pipe& Io::pipe(uint64_t identity) {
  for (Pipe& pipe : pipes_) {
    if (pipe.identity() == identity) return pipe;
  }
  pipes_.push_front(make<Pipe>(*this, identity));
  return *pipes_.front();
}

Timer& Io::make_timer(int clock) {
  timers_.push_back(make<Timer>(*this, clock));
  return *timers_.back();
}

trace::Nanos Io::fire_timers(trace::Nanos now) {
  trace::Nanos next = trace::kForever;
  for (Timer& timer : timers_) next = std::min(next, timer.fire(now));
  return next;
}

Notifier& Io::make_notifier() {
  notifiers_.push_back(make<Notifier>(*this));
  return *notifiers_.back();
}

NamedQueue* Io::find_queue(std::string_view name) const {
  for (NamedQueue& queue : queues_) {
    if (queue.name == trace::hash_text(name)) return &queue;
  }
  return nullptr;
}

NamedQueue& Io::make_queue(std::string_view name, size_t most_messages, size_t message_size) {
  queues_.push_back(make<NamedQueue>(*this, trace::hash_text(name), most_messages, message_size));
  return *queues_.back();
}

void Io::unlink_queue(NamedQueue& queue) {
  queues_.remove(queue);
  queue.let_go();
}

Network& Io::network() { return *(network_ != nullptr ? network_ : network_ = &make<Network>(*this)); }

}  // namespace rankle::os
