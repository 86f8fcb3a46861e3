// epoll(7). Entries are reported in the order in which they became ready, and level-triggered ones take turns.
#pragma once

#include <sys/epoll.h>

#include <span>

#include "os/channel.h"

namespace rankle::os {

class Epoll : public Channel {
 public:
  static constexpr Kind kKind = Kind::kEpoll;
  explicit Epoll(Io& io) : Channel(io, kKind) {}

  // epoll_ctl(), for a description that is open on a channel.
  long change(int operation, int fd, Description& target, epoll_event event);
  long take_events(std::span<epoll_event> events);
  uint32_t readiness();

  // The watch's channel has changed.
  void list(Watch& watch);
  void clear();
  // Removes a description that is being freed from every epoll.
  static void forget(const Description& description);

 private:
  Watch* find(int fd, const Description& target) const;
  bool leads_to(const Epoll& other) const;
  void unlist(Watch& watch);
  void remove(Watch& watch);

  List<Watch, &Watch::in_epoll> entries_;
  List<Watch, &Watch::in_listed> listed_;
};

}  // namespace rankle::os
