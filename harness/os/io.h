// Every process's descriptors, and all that they lead to.
#pragma once

#include <span>
#include <utility>

#include "os/file_locks.h"
#include "os/network.h"
#include "os/notifier.h"
#include "os/pipe.h"
#include "os/system_v.h"
#include "os/timer.h"
#include "trace/op.h"
#include "world/heap.h"

namespace rankle::os {

using trace::ProcessId;

class Io {
 public:
  explicit Io(world::Heap& heap) : heap_(heap) {}

  // The description is freed, and its channel told, when the last descriptor for it is closed.
  Description& open(Channel* channel, int flags);
  void release(Description& description);

  // Null if the descriptor is closed, or is one about which nothing need be kept.
  Description* find(ProcessId process, int fd) const;
  std::span<Description* const> descriptors(ProcessId process) const;
  // The caller picks the number. What was there is closed.
  void install(ProcessId process, int fd, Description* description);
  void close(ProcessId process, int fd) { install(process, fd, nullptr); }
  // Keeps the description open during a call, unless the process ends or execs first.
  size_t hold(ProcessId process, Description& description);
  void let_go(ProcessId process, size_t hold);

  void fork(ProcessId parent, ProcessId child);
  // The caller closes the descriptors that do not outlive it.
  void exec(ProcessId process);
  void exit(ProcessId process);

  // The pipe with this identity, made if nobody has it open.
  Pipe& pipe(uint64_t identity);
  Timer& make_timer(int clock);
  // Makes the timers that have expired readable, and returns when the next one expires.
  trace::Nanos fire_timers(trace::Nanos now);
  Notifier& make_notifier();
  const List<Notifier, &Notifier::link>& notifiers() const { return notifiers_; }
  NamedQueue* find_queue(std::string_view name) const;  // Null if there is none.
  NamedQueue& make_queue(std::string_view name, size_t most_messages, size_t message_size);
  void unlink_queue(NamedQueue& queue);
  SystemV& system_v() { return system_v_; }
  Network& network();
  FileLocks& locks() { return locks_; }
  // Numbers the descriptors that are sent through sockets, from 1.
  uint64_t next_ticket() { return ++tickets_; }

  world::Heap& heap() { return heap_; }
  template <class T, class... Args>
  T& make(Args&&... args) {
    return *new (heap_.allocate(sizeof(T))) T{std::forward<Args>(args)...};
  }
  template <class T>
  void free(T& object) {
    heap_.release(&object, sizeof(T));
  }

 private:
  template <class T>
  T& grow_to(std::span<T>& array, size_t index);
  void close_channel(Description& description);

  world::Heap& heap_;
  std::span<std::span<Description*>> tables_, holds_;
  List<Pipe, &Pipe::link> pipes_;
  List<Timer, &Timer::link> timers_;
  List<Notifier, &Notifier::link> notifiers_;
  List<NamedQueue, &NamedQueue::link> queues_;
  SystemV system_v_{*this};
  Network* network_ = nullptr;
  FileLocks locks_{*this};
  uint64_t tickets_ = 0;
};

}  // namespace rankle::os
