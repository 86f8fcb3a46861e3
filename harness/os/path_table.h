// Which paths a schedule has changed. What they now hold lies in a private tree that mirrors the real one.
//
// Paths are absolute, with no link, "." or ".." in them. The table is plain data in the world's heap. It links its
// parts by offsets, since the explorer sees that heap at another address.
#pragma once

#include <string_view>
#include <utility>

#include "world/heap.h"

namespace rankle::os {

bool is_under(std::string_view path, std::string_view folder);
// Empty for an entry of the root.
std::string_view folder_of(std::string_view path);

enum class Side : uint8_t {
  kUser,    // The user's own file, or nothing. It is never changed.
  kMerged,  // The user's folder, with some entries that are private.
  kOwn,     // The private tree alone says what is here and below. If that is nothing, it has been removed.
};

// What the program has done with the file at a path. Only one that it has just written is an output.
enum class Use : uint8_t { kNone, kWritten, kAppended, kOther };

struct PathEntry {
  bool is_output() const { return !looked_at && (use == Use::kWritten || use == Use::kAppended); }
  // `size_before` is negative if the file is new. `was_asked_about`: the program has looked for it before.
  void note_opened_to_write(int flags, int64_t size_before, bool by_program, bool was_asked_about);
  void note_removed();

  Side side = Side::kUser;
  Use use = Use::kNone;
  bool was_there = false;
  bool looked_at = false;       // What the program does may depend on what was here.
  bool own_attributes = false;  // A merged folder's mode and times are those of its private twin.
  uint64_t old_size = 0;        // Of a file that is appended to.

 private:
  friend class PathTable;
  int32_t name_ = 0;
  int32_t moved_to_ = 0;
  int32_t same_bucket_ = 0;
  int32_t older_ = 0;
};

// A user's file that has a private copy. Its other names, and descriptors that are open on it, lead to that copy.
struct Copy {
  uint64_t device, inode, links;
  uint64_t links_copied;
  uint64_t private_inode;
  uint64_t seen_in;  // `private_inode` changes whenever the private tree is put back.
  int32_t older;
};

class PathTable {
 public:
  const PathEntry* find(std::string_view path) const;
  PathEntry* find(std::string_view path) { return const_cast<PathEntry*>(std::as_const(*this).find(path)); }
  PathEntry& add(world::Heap& heap, std::string_view path);
  Side side_of(std::string_view path) const;

  // After a rename in the private tree. What is known of the files goes with them.
  void move(world::Heap& heap, std::string_view from, std::string_view to, bool is_folder);
  void note_folder_removed(world::Heap& heap, std::string_view folder);
  // Where a folder of the user's has been moved, for those who still have the original open. Empty if it has not, and
  // kRemoved if it is gone.
  static constexpr std::string_view kRemoved = "removed";
  std::string_view moved_to(std::string_view folder) const;

  // Calls `visit(path, entry)`, newest first.
  template <class Visit>
  void for_each(Visit visit) const {
    for (int32_t at = newest_; at != 0; at = entry(at).older_) visit(text(entry(at).name_), entry(at));
  }

  // It changes whenever a descriptor on one of the user's files or folders may have to follow it.
  uint32_t revision() const { return revision_; }
  void revise() { ++revision_; }
  Copy& add_copy(world::Heap& heap, const Copy& copy);
  template <class Test>
  Copy* find_copy(Test test) {
    for (int32_t at = newest_copy_; at != 0; at = part<Copy>(at).older) {
      if (test(part<Copy>(at))) return &part<Copy>(at);
    }
    return nullptr;
  }

 private:
  static constexpr int64_t kUnit = 16;

  template <class T>
  T& part(int32_t at) const {
    return *reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(this) + at * kUnit);
  }
  PathEntry& entry(int32_t at) const { return part<PathEntry>(at); }
  std::string_view text(int32_t at) const { return &part<char>(at); }
  int32_t allocate(world::Heap& heap, size_t bytes);
  int32_t keep(world::Heap& heap, std::string_view first, std::string_view second = {});

  int32_t newest_ = 0;
  int32_t newest_copy_ = 0;
  uint32_t revision_ = 0;
  bool any_moved_ = false;
  int32_t buckets_[8000] = {};
};

}  // namespace rankle::os
