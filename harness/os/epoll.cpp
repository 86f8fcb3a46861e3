#include "os/epoll.h"

#include <cerrno>

#include "os/io.h"

namespace rankle::os {
namespace {

constexpr uint32_t kModes = EPOLLET | EPOLLONESHOT | EPOLLEXCLUSIVE | EPOLLWAKEUP;

uint32_t events_of(const Watch& watch) { return readiness(*watch.description) & watch.events; }

}  // namespace

void Channel::notify(uint32_t events) {
  for (Watch& watch : watches_) {
    // One end of a pipe does not hear what concerns the other.
    const Description& end = *watch.description;
    const bool hears = (end.reads() || (events & kWritable) != 0) && (end.writes() || (events & kReadable) != 0);
    if (hears && (watch.events & ~kModes & events) != 0) watch.epoll->list(watch);
  }
}

void Epoll::list(Watch& watch) {
  if (!std::exchange(watch.is_listed, true)) listed_.push_back(watch);
  notify(POLLIN);
}

void Epoll::unlist(Watch& watch) {
  if (std::exchange(watch.is_listed, false)) listed_.remove(watch);
}

void Epoll::remove(Watch& watch) {
  unlist(watch);
  entries_.remove(watch);
  watch.description->channel->watches_.remove(watch);
  io_.free(watch);
}

void Epoll::clear() {
  for (Watch& watch : entries_) remove(watch);
}

void Epoll::forget(const Description& description) {
  for (Watch& watch : description.channel->watches_) {
    if (watch.description == &description) watch.epoll->remove(watch);
  }
}

Watch* Epoll::find(int fd, const Description& target) const {
  for (Watch& watch : target.channel->watches_) {
    if (watch.epoll == this && watch.description == &target && watch.fd == fd) return &watch;
  }
  return nullptr;
}

bool Epoll::leads_to(const Epoll& other) const {
  for (const Watch& watch : entries_) {
    const Epoll* inner = watch.description->as<Epoll>();
    if (inner != nullptr && (inner == &other || inner->leads_to(other))) return true;
  }
  return false;
}

long Epoll::change(int operation, int fd, Description& target, epoll_event event) {
  const Epoll* inner = target.as<Epoll>();
  if (inner == this) return -EINVAL;
  Watch* watch = find(fd, target);
  if (operation == EPOLL_CTL_ADD) {
    if (inner != nullptr && inner->leads_to(*this)) return -ELOOP;
    if (watch != nullptr) return -EEXIST;
    watch = &io_.make<Watch>(this, &target, fd);
    entries_.push_back(*watch);
    target.channel->watches_.push_front(*watch);
  } else if (operation != EPOLL_CTL_MOD && operation != EPOLL_CTL_DEL) {
    return -EINVAL;
  } else if (watch == nullptr) {
    return -ENOENT;
  } else if (operation == EPOLL_CTL_DEL) {
    return remove(*watch), 0;
  } else if (((watch->events | event.events) & EPOLLEXCLUSIVE) != 0) {
    return -EINVAL;
  }
  watch->events = event.events | EPOLLERR | EPOLLHUP;
  watch->data = event.data.u64;
  if (!watch->is_listed && events_of(*watch) != 0) list(*watch);
  return 0;
}

long Epoll::take_events(std::span<epoll_event> events) {
  size_t count = 0;
  for (const Watch* last = listed_.back(); last != nullptr && count < events.size();) {
    Watch& watch = *listed_.front();
    if (&watch == last) last = nullptr;
    unlist(watch);
    const uint32_t ready = events_of(watch);
    if (ready == 0) continue;
    events[count++] = {ready, {.u64 = watch.data}};
    if ((watch.events & EPOLLONESHOT) != 0) {
      watch.events &= kModes;
    } else if ((watch.events & EPOLLET) == 0) {
      watch.is_listed = true;
      listed_.push_back(watch);
    }
  }
  return static_cast<long>(count);
}

uint32_t Epoll::readiness() {
  for (Watch& watch : listed_) {
    if (events_of(watch) != 0) return kReadable;
    unlist(watch);
  }
  return 0;
}

}  // namespace rankle::os
