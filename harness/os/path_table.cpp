#include "os/path_table.h"

#include <fcntl.h>

#include <algorithm>

#include "trace/op.h"

namespace rankle::os {

bool is_under(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

std::string_view folder_of(std::string_view path) { return path.substr(0, path.rfind('/')); }

int32_t PathTable::allocate(world::Heap& heap, size_t bytes) {
  return static_cast<int32_t>((static_cast<char*>(heap.allocate(bytes)) - reinterpret_cast<char*>(this)) / kUnit);
}

int32_t PathTable::keep(world::Heap& heap, std::string_view first, std::string_view second) {
  const int32_t at = allocate(heap, first.size() + second.size() + 1);
  *std::copy(second.begin(), second.end(), std::copy(first.begin(), first.end(), &part<char>(at))) = '\0';
  return at;
}

void PathEntry::note_opened_to_write(int flags, int64_t size_before, bool by_program, bool was_asked_about) {
  const bool is_new = size_before < 0, starts_empty = (flags & (O_TRUNC | O_EXCL)) != 0;
  const bool only_writes = (flags & O_ACCMODE) == O_WRONLY || ((flags & O_ACCMODE) == O_RDWR && starts_empty && is_new);
  looked_at |= (use == Use::kNone && was_asked_about) || (flags & O_EXCL) != 0;
  if (!by_program || !only_writes || use == Use::kOther) {
    use = Use::kOther;
  } else if (is_new || starts_empty) {
    use = (flags & O_APPEND) != 0 && !starts_empty && !was_there ? Use::kAppended : Use::kWritten;
  } else if (use == Use::kNone) {
    use = (flags & O_APPEND) != 0 ? Use::kAppended : Use::kOther;
    old_size = size_before;
  }
}

void PathEntry::note_removed() {
  looked_at |= use == Use::kOther;
  use = Use::kNone;
  old_size = 0;
}

const PathEntry* PathTable::find(std::string_view path) const {
  for (int32_t at = buckets_[trace::hash_text(path) % std::size(buckets_)]; at != 0; at = entry(at).same_bucket_) {
    if (text(entry(at).name_) == path) return &entry(at);
  }
  return nullptr;
}

PathEntry& PathTable::add(world::Heap& heap, std::string_view path) {
  if (PathEntry* known = find(path)) return *known;
  const int32_t at = allocate(heap, sizeof(PathEntry));
  PathEntry& added = *new (&entry(at)) PathEntry;
  added.name_ = keep(heap, path);
  added.same_bucket_ = std::exchange(buckets_[trace::hash_text(path) % std::size(buckets_)], at);
  added.older_ = std::exchange(newest_, at);
  return added;
}

Side PathTable::side_of(std::string_view path) const {
  for (std::string_view above = path; !above.empty(); above = folder_of(above)) {
    const PathEntry* found = find(above);
    if (found != nullptr && found->side == Side::kOwn) return Side::kOwn;
  }
  const PathEntry* found = find(path);
  return found != nullptr ? found->side : Side::kUser;
}

void PathTable::move(world::Heap& heap, std::string_view from, std::string_view to, bool is_folder) {
  const auto carry = [&](PathEntry& source, std::string_view below) {
    const Use use = std::exchange(source.use, Use::kNone);
    source.looked_at |= source.was_there;  // It may be put back later.
    add(heap, text(keep(heap, to, below))).use = use == Use::kWritten ? use : Use::kOther;
  };
  PathEntry& top = add(heap, from);
  if (!is_folder) return carry(top, "");
  for (int32_t at = newest_; at != 0; at = entry(at).older_) {
    PathEntry& other = entry(at);
    if (other.moved_to_ != 0 && is_under(text(other.moved_to_), from)) {
      other.moved_to_ = keep(heap, to, text(other.moved_to_).substr(from.size()));
    }
    const std::string_view name = text(other.name_);
    if (other.use != Use::kNone && is_under(name, from)) carry(other, name.substr(from.size()));
  }
  if (top.was_there && top.moved_to_ == 0) top.moved_to_ = keep(heap, to);
  any_moved_ |= top.was_there;
  revise();
}

void PathTable::note_folder_removed(world::Heap& heap, std::string_view folder) {
  for (int32_t at = any_moved_ ? newest_ : 0; at != 0; at = entry(at).older_) {
    if (entry(at).moved_to_ != 0 && text(entry(at).moved_to_) == folder) entry(at).moved_to_ = keep(heap, kRemoved);
  }
  PathEntry* found = find(folder);
  if (found != nullptr && found->was_there && found->moved_to_ == 0) found->moved_to_ = keep(heap, kRemoved);
}

std::string_view PathTable::moved_to(std::string_view folder) const {
  const PathEntry* found = find(folder);
  return found != nullptr && found->moved_to_ != 0 ? text(found->moved_to_) : std::string_view();
}

Copy& PathTable::add_copy(world::Heap& heap, const Copy& copy) {
  const int32_t at = allocate(heap, sizeof copy);
  Copy& added = *new (&part<Copy>(at)) Copy(copy);
  added.older = std::exchange(newest_copy_, at);
  revise();
  return added;
}

}  // namespace rankle::os
