#include "os/notifier.h"

#include <sys/inotify.h>

#include <cerrno>

#include "os/io.h"
#include "os/path_table.h"

namespace rankle::os {

Notifier::PathWatch* Notifier::watch_on(std::string_view path) const {
  const uint64_t hash = trace::hash_text(path);
  for (PathWatch& watch : path_watches_) {
    if (watch.path == hash) return &watch;
  }
  return nullptr;
}

long Notifier::add_watch(std::string_view path, uint32_t mask) {
  if ((mask & IN_ALL_EVENTS) == 0) return -EINVAL;
  PathWatch* watch = watch_on(path);
  if (watch != nullptr && (mask & IN_MASK_CREATE) != 0) return -EEXIST;
  if (watch == nullptr)
    path_watches_.push_back(*(watch = &io_.make<PathWatch>(trace::hash_text(path), next_number_++)));
  watch->mask = mask | ((mask & IN_MASK_ADD) != 0 ? watch->mask : 0);
  return watch->number;
}

void Notifier::drop(PathWatch& watch) {
  queue(watch.number, IN_IGNORED, 0, {});
  path_watches_.remove(watch);
  io_.free(watch);
}

long Notifier::remove_watch(int number) {
  for (PathWatch& watch : path_watches_) {
    if (watch.number == number) return drop(watch), 0;
  }
  return -EINVAL;
}

void Notifier::queue(int number, uint32_t event, uint32_t cookie, std::string_view name) {
  constexpr size_t kMostEvents = 16384;  // The default of fs.inotify.max_queued_events.
  if (events_.count() >= kMostEvents) number = -1, event = IN_Q_OVERFLOW, cookie = 0, name = {};
  constexpr size_t kUnit = sizeof(inotify_event);
  alignas(inotify_event) char bytes[kUnit + 256 + kUnit] = {};
  const uint32_t length = name.empty() ? 0 : (name.copy(bytes + kUnit, 255) / kUnit + 1) * kUnit;
  new (bytes) inotify_event{number, event, cookie, length};
  // An event that repeats the last unread one is merged with it.
  const uint64_t hash = trace::hash_text({bytes, kUnit + length});
  if (std::exchange(last_event_, hash) == hash && events_.count() > 0) return;
  events_.add(io_, 0, {bytes, kUnit + length});
  notify(kReadable);
}

bool Notifier::tell(PathWatch* watch, uint32_t event, uint32_t cookie, std::string_view name) {
  if (watch == nullptr || (watch->mask & event & IN_ALL_EVENTS) == 0) return false;
  queue(watch->number, event, cookie, name);
  if ((watch->mask & IN_ONESHOT) != 0) drop(*watch);
  return true;
}

bool Notifier::hear(std::string_view path, uint32_t event, uint32_t cookie) {
  constexpr uint32_t kOfEntries = IN_CREATE | IN_DELETE | IN_MOVE, kOfSelf = IN_DELETE_SELF | IN_MOVE_SELF;
  bool heard =
      (event & kOfSelf) == 0 && tell(watch_on(folder_of(path)), event, cookie, path.substr(path.rfind('/') + 1));
  if ((event & kOfEntries) == 0) heard |= tell(watch_on(path), event, 0, {});
  if (PathWatch* watch = watch_on(path); watch != nullptr && event == IN_DELETE_SELF) drop(*watch), heard = true;
  return heard;
}

void Notifier::follow_rename(std::string_view from, std::string_view to) {
  if (PathWatch* watch = watch_on(from)) watch->path = trace::hash_text(to);
}

long Notifier::read(Cursor& bytes) {
  long done = 0;
  while (Messages::Message* event = events_.of_type(0, false)) {
    if (event->size > bytes.left()) return done > 0 ? done : -EINVAL;
    done += static_cast<long>(bytes.put(event->bytes().data(), event->size));
    events_.remove(io_, *event);
  }
  return done > 0 ? done : -EAGAIN;
}

void Notifier::clear() {
  for (PathWatch& watch : path_watches_) drop(watch);
  events_.clear(io_);
}

}  // namespace rankle::os
