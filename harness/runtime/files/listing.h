// The entries of a folder that is partly the user's and partly private.
#pragma once

#include <fcntl.h>

#include <span>

#include "runtime/base/folders.h"
#include "runtime/files/location.h"

namespace rankle::runtime::private_files {

template <class Visit>
void for_each_visible(const Location& at, Visit visit) {
  static Static<LongText> child;
  const auto is_own = [&](const dirent64& entry) {
    child->truncate(0);
    const os::PathEntry* known = table() != nullptr ? table()->find(*child << at.path << "/" << entry.d_name) : nullptr;
    return at.side == Side::kOwn || (known != nullptr && known->side == Side::kOwn);
  };
  for (const bool own : {false, true}) {
    if (at.side == (own ? Side::kUser : Side::kOwn)) continue;
    const File folder(own ? at.in_private_tree() : at.path.size() == 0 ? "/" : at.path.c_str(), O_RDONLY | O_DIRECTORY);
    for_each_entry(folder.fd(), [&](const dirent64& entry) {
      if (is_own(entry) == own) visit(entry);
    });
  }
}

// Whether the kernel's listing of the descriptor would be wrong. If so, `at` is its folder.
bool needs_merged_listing(Caller caller, int fd, Location& at);
// getdents64. `cursor` starts at 0, and stays good while entries come and go.
long list(const Location& at, uint64_t& cursor, std::span<char> out);
bool is_empty_folder(const Location& at);

}  // namespace rankle::runtime::private_files
