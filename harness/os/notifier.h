// inotify(7). A watch is on a path, so it does not see a change that is made under another name.
#pragma once

#include <string_view>

#include "os/cursor.h"
#include "os/messages.h"

namespace rankle::os {

class Notifier : public Channel {
 public:
  static constexpr Kind kKind = Kind::kNotifier;
  explicit Notifier(Io& io) : Channel(io, kKind) {}

  // Paths are absolute and plain.
  long add_watch(std::string_view path, uint32_t mask);
  long remove_watch(int number);
  // Something has happened to the file. Returns whether a watch on it, or on its folder, wanted to know.
  bool hear(std::string_view path, uint32_t event, uint32_t cookie);
  void follow_rename(std::string_view from, std::string_view to);

  long read(Cursor& bytes);
  long unread() const { return static_cast<long>(events_.bytes()); }
  uint32_t readiness() const { return events_.count() > 0 ? kReadable : 0; }
  void clear();

  Link<Notifier> link;

 private:
  struct PathWatch {
    uint64_t path;
    int number;
    uint32_t mask;
    Link<PathWatch> link;
  };
  PathWatch* watch_on(std::string_view path) const;
  bool tell(PathWatch* watch, uint32_t event, uint32_t cookie, std::string_view name);
  void queue(int number, uint32_t event, uint32_t cookie, std::string_view name);
  void drop(PathWatch& watch);

  List<PathWatch, &PathWatch::link> path_watches_;
  Messages events_;
  uint64_t last_event_ = 0;  // A hash.
  int next_number_ = 1;
};

}  // namespace rankle::os
