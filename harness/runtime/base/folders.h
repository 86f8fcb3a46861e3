#pragma once

#include <dirent.h>

#include <cerrno>

#include "runtime/base/buffer.h"

namespace rankle::runtime {

inline bool is_dots(std::string_view name) { return name == "." || name == ".."; }

// Calls `visit` with each dirent64 of an open folder.
template <class Visit>
void for_each_entry(long folder, Visit visit) {
  alignas(dirent64) char entries[1024];
  for (long size = 0; (size = sys(SYS_getdents64, folder, entries, sizeof entries)) > 0 || size == -EINTR;) {
    for (long at = 0; at < size; at += reinterpret_cast<const dirent64*>(entries + at)->d_reclen) {
      visit(*reinterpret_cast<const dirent64*>(entries + at));
    }
  }
}

}  // namespace rankle::runtime
