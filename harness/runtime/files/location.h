// Where a path leads, when the schedule's private tree lies over the user's files.
#pragma once

#include <sys/stat.h>

#include <cerrno>

#include "os/path_table.h"
#include "runtime/base/static.h"
#include "runtime/core/api.h"

namespace rankle::runtime::private_files {

using os::Side;
using LongText = Text<4352>;  // A path, and room for the private tree's before it.

// The process whose working folder and descriptors count. A build tool's is not the calling one.
using Caller = long;
constexpr Caller kSelf = 0;

// Null until the schedule has changed one of the user's paths.
os::PathTable* table();
os::PathEntry& entry_for(std::string_view path);

// The scratch folder, devices, /proc, /sys and what --real-path names are changed in place.
bool stays_real(std::string_view path);
std::string_view private_tree();
// Takes the private tree's path off the front, if it is there.
std::string_view as_program_knows(std::string_view real);
// For a folder of the user's that is open, and that the kernel still has.
constexpr long kRemovedInPrivate = -ESTALE;
// The path of a descriptor, or of the working folder for AT_FDCWD. Returns an error if it has none any more.
long path_of(Caller caller, int fd, LongText& path, bool* is_private = nullptr);

struct Location {
  // Whether a link at the end of the path is followed, without a final slash and with one.
  struct Follows {
    bool plain = false, with_slash = false;
  };
  // Follows links and "..". `given` may be null or empty, for the descriptor itself.
  void find(Caller caller, int folder, const char* given, Follows follows);
  void set(std::string_view canonical);

  bool is_users() const { return !real && side != Side::kOwn; }
  // These two hold until the next call of either.
  const char* in_private_tree() const;
  const char* on_disk(bool as_given = false) const;
  long look(struct stat& info) const;

  LongText path;  // Empty for the root.
  Side side = Side::kUser;
  bool real = false;
  bool opaque = false;          // It leads to something that has no path, such as a pipe.
  bool detoured = false;        // The kernel would not get here from the given path.
  bool starts_private = false;  // The descriptor or working folder is on a private copy.
  std::string_view ending;      // "/" or "/.", if the given path ended so.
  long error = 0;

 private:
  bool visit(Caller caller, bool is_last);
  mutable LongText scratch_;
};

}  // namespace rankle::runtime::private_files
