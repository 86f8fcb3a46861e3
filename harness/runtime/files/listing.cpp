#include "runtime/files/listing.h"

#include <fcntl.h>

#include <cerrno>
#include <cstring>

namespace rankle::runtime::private_files {

bool needs_merged_listing(Caller caller, int fd, Location& at) {
  if (table() == nullptr || path_of(caller, fd, at.path) != 0) return false;
  at.set(at.path.view() == "/" ? "" : at.path.view());
  return at.side != Side::kUser;
}

// Entries come in the order of their names' hashes, and the cursor is the last one.
long list(const Location& at, uint64_t& cursor, std::span<char> out) {
  Buffer entries, order;
  for_each_visible(at, [&](const dirent64& entry) {
    const auto position = static_cast<off64_t>(trace::hash_text(entry.d_name) >> 2) + 1;
    if (static_cast<uint64_t>(position) <= cursor) return;
    auto* kept = static_cast<dirent64*>(std::memcpy(entries.grow(entry.d_reclen), &entry, entry.d_reclen));
    kept->d_off = position;
    order.append(bytes_of(reinterpret_cast<uintptr_t>(kept)));
  });
  const std::span sorted(reinterpret_cast<const dirent64**>(order.data()), order.size() / sizeof(uintptr_t));
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): they are compared by what they point to.
  std::sort(sorted.begin(), sorted.end(), [](const dirent64* a, const dirent64* b) { return a->d_off < b->d_off; });
  size_t size = 0;
  for (const dirent64* entry : sorted) {
    if (entry->d_reclen > out.size() - size) return size == 0 ? -EINVAL : static_cast<long>(size);
    std::memcpy(&out[size], entry, entry->d_reclen);
    size += entry->d_reclen;
    cursor = entry->d_off;
  }
  return static_cast<long>(size);
}

bool is_empty_folder(const Location& at) {
  bool empty = true;
  for_each_visible(at, [&](const dirent64& entry) { empty &= is_dots(entry.d_name); });
  return empty;
}

}  // namespace rankle::runtime::private_files
