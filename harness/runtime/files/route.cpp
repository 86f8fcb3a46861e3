#include "runtime/files/route.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <unistd.h>

#include <cerrno>

#include "runtime/base/words.h"
#include "runtime/core/carrier.h"
#include "runtime/files/copies.h"
#include "runtime/files/listing.h"

namespace rankle::runtime::private_files {
namespace {

using os::Effect;
using os::kNoArgument;
using os::Use;
using Answer = std::optional<long>;

// Only one actor runs at a time, and a thread's stack may be too small for these.
Static<Location> target_place, source_place, parent_place;

bool is_owner(const struct stat& info) {
  const long user = sys(SYS_geteuid);
  return user == 0 || user == static_cast<long>(info.st_uid);
}

// The kernel sees only the private twin of the folder, so the original's rights are checked here.
long check_folder(const Location& at, const struct stat* victim) {
  Location& parent = *parent_place;
  parent.set(os::folder_of(at.path));
  if (!parent.is_users()) return 0;
  if (const long error = sys(SYS_access, parent.on_disk(), W_OK | X_OK)) return error;
  struct stat info {};
  const bool is_sticky = victim != nullptr && parent.look(info) == 0 && (info.st_mode & S_ISVTX) != 0;
  return is_sticky && !is_owner(info) && !is_owner(*victim) ? -EPERM : 0;
}

long as_kernel_says(long error) { return error == kRemovedInPrivate ? -ENOENT : error; }

// Whoever has it open must go on seeing it, with what then happens to it.
bool is_worth_a_copy(const struct stat& info) {
  constexpr off_t kLargest = 16 << 20;
  return S_ISDIR(info.st_mode) || info.st_nlink > 1 || (info.st_size <= kLargest && was_opened(info));
}

Answer failure(long error) { return error != 0 ? Answer(error) : std::nullopt; }

Answer create(Location& at) {
  struct stat info {};
  if (!at.is_users()) return failure(at.real || at.look(info) == 0 ? 0 : check_folder(at, nullptr));
  if (const long found = at.look(info); found != -ENOENT) return found == 0 ? -EEXIST : found;
  if (const long error = check_folder(at, nullptr)) return error;
  take_over(at, false);
  return std::nullopt;
}

Answer open(const Request& request, Location& at, int flags) {
  const bool writes = (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC) != 0;
  if (at.real || (flags & O_PATH) != 0) return std::nullopt;
  if (!writes && (flags & O_CREAT) == 0) {
    os::PathEntry* entry = at.side == Side::kOwn ? table()->find(at.path) : nullptr;
    if (entry != nullptr && entry->use != Use::kNone) entry->use = Use::kOther;
    return std::nullopt;
  }
  struct stat info {};
  const long found = at.look(info);
  if ((flags & O_TMPFILE) == O_TMPFILE) return std::nullopt;  // It has no name, and leaves nothing behind.
  if (found == 0 && (flags & O_CREAT) != 0 && (flags & O_EXCL) != 0) return -EEXIST;
  if (found == 0 && (!S_ISREG(info.st_mode) || !at.ending.empty())) return std::nullopt;  // No content is at stake.
  if (found != 0) {
    if ((flags & O_CREAT) == 0) return found;
    if (const Answer refusal = create(at)) return refusal;
  } else if (writes) {
    if (const long error = sys(SYS_access, at.on_disk(), (flags & O_ACCMODE) == O_WRONLY ? W_OK : R_OK | W_OK))
      return error;
    if (const long error = at.is_users() ? copy_up(at, info, (flags & O_TRUNC) == 0) : 0) return error;
  }
  if (at.side == Side::kOwn)
    entry_for(at.path).note_opened_to_write(flags, found == 0 ? info.st_size : -1, request.by_program,
                                            request.was_looked_at);
  return std::nullopt;
}

Answer alter(const Request& request, Location& at) {
  if (!at.is_users()) return std::nullopt;
  struct stat info {};
  if (const long error = at.look(info)) return error;
  const bool needs_owner = request.number != SYS_utimensat || request.arg[2] != 0;
  if (!is_owner(info) && (needs_owner || sys(SYS_access, at.on_disk(), W_OK) != 0)) return -EPERM;
  if (!S_ISDIR(info.st_mode)) return failure(copy_up(at, info));
  merge(at.path);
  at.side = Side::kMerged;
  at.detoured = true;
  table()->revise();
  if (!std::exchange(entry_for(at.path).own_attributes, true)) sys(SYS_chmod, at.on_disk(), info.st_mode & 07777);
  return std::nullopt;
}

Answer remove(Location& at, bool folder) {
  struct stat info {};
  if (at.real || at.ending == "/.") return std::nullopt;  // The kernel refuses the latter.
  if (const long error = at.look(info)) return error;
  if (!S_ISDIR(info.st_mode) && !at.ending.empty()) return -ENOTDIR;
  if (const long error = check_folder(at, &info)) return error;
  if (S_ISDIR(info.st_mode) != folder) return folder ? -ENOTDIR : -EISDIR;
  if (folder && !is_empty_folder(at)) return -ENOTEMPTY;
  if (os::PathEntry* entry = table() != nullptr ? table()->find(at.path) : nullptr) entry->note_removed();
  if (at.is_users() && !is_worth_a_copy(info)) return take_over(at, true), 0;
  if (const long error = at.is_users() ? copy_up(at, info) : 0) return error;
  if (folder) table()->note_folder_removed(the_world().heap(), at.path);
  return std::nullopt;
}

Answer link(Location& source, Location& target) {
  struct stat info {};
  if (target.look(info) == 0) return -EEXIST;
  if (!target.ending.empty()) return -ENOENT;
  info = {};
  if (!source.opaque) source.look(info);
  if (const Answer refusal = create(target)) return refusal;
  if (S_ISDIR(info.st_mode)) return -EPERM;
  if (const long error = source.is_users() && !source.opaque ? copy_up(source, info) : 0) return error;
  if (!target.real) entry_for(target.path).use = Use::kOther;
  return std::nullopt;
}

long rename(const Request& request, Location& from, Location& to, unsigned flags) {
  if (from.ending == "/." || to.ending == "/.") return -EBUSY;
  struct stat moved {
  }, replaced{};
  if (const long error = from.look(moved)) return error;
  const bool replaces = to.look(replaced) == 0, is_folder = S_ISDIR(moved.st_mode);
  const bool exchanges = (flags & RENAME_EXCHANGE) != 0;
  if (replaces && (flags & RENAME_NOREPLACE) != 0) return -EEXIST;
  if (!replaces && exchanges) return -ENOENT;
  if (!is_folder && !(from.ending.empty() && to.ending.empty())) return -ENOTDIR;
  if (from.path.view() == to.path.view()) return 0;
  if (os::is_under(to.path, from.path)) return -EINVAL;
  if (os::is_under(from.path, to.path)) return exchanges ? -EINVAL : -ENOTEMPTY;
  if (const long error = check_folder(from, &moved)) return error;
  if (const long error = check_folder(to, replaces ? &replaced : nullptr)) return error;
  if (replaces && !exchanges && is_folder != S_ISDIR(replaced.st_mode)) return is_folder ? -ENOTDIR : -EISDIR;
  if (replaces && !exchanges && is_folder && !is_empty_folder(to)) return -ENOTEMPTY;

  if (const long error = from.is_users() ? copy_up(from, moved) : 0) return error;
  const bool keeps_replaced = replaces && (exchanges || is_worth_a_copy(replaced));
  if (const long error = to.is_users() && keeps_replaced ? copy_up(to, replaced) : 0) return error;
  if (to.is_users()) merge(os::folder_of(to.path));
  const char* destination = to.real ? to.on_disk() : to.in_private_tree();
  if (const long error = sys(SYS_renameat2, AT_FDCWD, from.on_disk(), AT_FDCWD, destination, flags)) return error;
  if (to.real) return 0;
  if (to.is_users()) take_over(to, replaces);
  if (replaces && is_folder && !exchanges) table()->note_folder_removed(the_world().heap(), to.path);
  os::PathEntry& entry = entry_for(to.path);
  entry.looked_at |= entry.use == Use::kOther || (entry.use == Use::kNone && request.was_looked_at) || flags != 0;
  if (from.real) {
    entry.use = request.by_program && !is_folder ? Use::kWritten : Use::kOther;
  } else {
    table()->move(the_world().heap(), from.path, to.path, is_folder);
  }
  return 0;
}

bool is_blank(const Request& request, os::PathArgument argument) {
  const char* given =
      argument.path == kNoArgument ? nullptr : reinterpret_cast<const char*>(request.arg[argument.path]);
  return given == nullptr || given[0] == '\0';
}

void locate(const Request& request, os::PathArgument argument, Location::Follows follows, Location& at) {
  const int folder = argument.folder == kNoArgument ? AT_FDCWD : static_cast<int>(request.arg[argument.folder]);
  const char* given =
      argument.path == kNoArgument ? nullptr : reinterpret_cast<const char*>(request.arg[argument.path]);
  at.find(request.caller, folder, given, is_blank(request, argument) ? Location::Follows() : follows);
  if (at.error == 0 && !at.opaque) follow_copy(at);
}

void redirect(Request& request, int index, const Location& at) {
  if (!at.detoured || at.opaque) return;
  request.arg[index] = to_register(at.on_disk(true));
  request.replaced |= 1 << index;
}

}  // namespace

Answer route(Request& request) {
  const os::PathCall* shape = os::find_path_call(request.number);
  if (shape == nullptr) return std::nullopt;
  const Effect effect = shape->effect;
  const int flags = static_cast<int>(effect == Effect::kOpen       ? request.arg[shape->target.path + 1]
                                     : shape->flags != kNoArgument ? request.arg[shape->flags]
                                                                   : 0);
  const bool only_looks =
      effect == Effect::kLook || (effect == Effect::kOpen && (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) == 0);
  if (only_looks && table() == nullptr) return std::nullopt;
  if (is_blank(request, shape->target)) {
    const bool means_descriptor = shape->by_path != 0 || (flags & AT_EMPTY_PATH) != 0 ||
                                  (shape->target.folder != kNoArgument && request.arg[shape->target.path] == 0);
    if (effect != Effect::kAlter || !means_descriptor) return std::nullopt;
  }

  const bool stops_at_link = effect == Effect::kOpen ? (flags & O_NOFOLLOW) != 0 || (~flags & (O_CREAT | O_EXCL)) == 0
                                                     : (flags & AT_SYMLINK_NOFOLLOW) != 0;
  Location &target = *target_place, &source = *source_place;
  const bool has_source = shape->source.path != kNoArgument;
  if (has_source) {
    const bool links = effect == Effect::kLink;
    if (is_blank(request, shape->source) && (flags & AT_EMPTY_PATH) == 0) return -ENOENT;
    locate(request, shape->source, {links && (flags & AT_SYMLINK_FOLLOW) != 0, links}, source);
    if (source.error != 0 && !(source.opaque && links)) return as_kernel_says(source.error);
    if (links && !source.opaque) {
      struct stat info {};
      if (const long error = sys(SYS_lstat, source.on_disk(true), &info)) return error;
    }
  }
  const bool may_create = effect == Effect::kOpen && (flags & O_CREAT) != 0;
  const bool is_about_entry = effect >= Effect::kCreate || may_create;
  locate(request, shape->target, {shape->follows && !stops_at_link, !is_about_entry}, target);
  if (may_create && target.error == 0 && target.ending == "/") return -EISDIR;
  if (target.opaque && !has_source) return std::nullopt;
  // A descriptor on something of the user's that has been removed. Nobody can see the change by a path.
  const bool is_orphan = target.error == kRemovedInPrivate || (target.side == Side::kOwn && !target.starts_private);
  if (is_blank(request, shape->target) && is_orphan) return 0;
  if (target.error != 0) return as_kernel_says(target.error);
  if (target.real && (!has_source || source.real) && !target.detoured && !(has_source && source.detoured)) {
    return std::nullopt;
  }

  if (!only_looks) shared().station.private_files_changed = true;
  const bool removes_folder = request.number == SYS_rmdir || (flags & AT_REMOVEDIR) != 0;
  const Answer answer = effect == Effect::kOpen    ? open(request, target, flags)
                        : effect == Effect::kAlter ? alter(request, target)
                        : effect == Effect::kTruncate
                            ? open(request, target, request.arg[1] == 0 ? O_RDWR | O_TRUNC : O_RDWR)
                        : effect == Effect::kCreate ? create(target)
                        : effect == Effect::kRemove ? remove(target, removes_folder)
                        : effect == Effect::kLink   ? link(source, target)
                        : effect == Effect::kRename ? rename(request, source, target, flags)
                                                    : Answer();
  if (answer) return answer;
  if (has_source) redirect(request, shape->source.path, source);
  if (shape->by_path != 0 && target.detoured) request.number = shape->by_path;
  redirect(request, shape->by_path != 0 ? shape->target.folder : shape->target.path, target);
  return std::nullopt;
}

long run(Request request) {
  if (const Answer answer = route(request)) return *answer;
  const long* arg = request.arg;
  return sys(request.number, arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]);
}

const char* real_path(const char* path) {
  Request request{.number = SYS_stat, .arg = {to_register(path)}};
  return route(request) ? "" : reinterpret_cast<const char*>(request.arg[0]);
}

long open_successor(int fd, int flags, bool is_folder) {
  if (!is_folder) return open_copy(fd, flags);
  Location& at = *target_place;
  at.find(kSelf, fd, nullptr, {});
  const bool has_one = at.error == 0 && at.detoured && (at.starts_private || at.side == Side::kMerged);
  return has_one ? sys(SYS_open, at.on_disk(), flags) : -1;
}

long open_private_twin(int fd, int flags, uint64_t largest) {
  Location& at = *target_place;
  at.find(kSelf, fd, nullptr, {});
  struct stat open {
  }, named{};
  if (at.error != 0 || !at.is_users() || at.path.view().starts_with("/usr/") || sys(SYS_fstat, fd, &open) != 0)
    return -1;
  if (S_ISDIR(open.st_mode)) {
    merge(at.path);
    return sys(SYS_open, at.in_private_tree(), flags);
  }
  const bool is_it = at.look(named) == 0 && named.st_ino == open.st_ino && S_ISREG(named.st_mode);
  return is_it && static_cast<uint64_t>(named.st_size) <= largest && copy_up(at, named) == 0 ? open_copy(fd, flags)
                                                                                             : -1;
}

void start() {
  const world::Settings& settings = the_world().settings();
  struct stat info {};
  sys(SYS_stat, settings.private_folder, &info);
  shared().station.private_device = info.st_dev;
  Location& at = *target_place;
  for (const bool is_folder : {true, false}) {
    for (std::string_view list = is_folder ? settings.empty_folders : settings.absent_paths; !list.empty();) {
      at.set(take_item(list, '\n'));
      if (!at.is_users() || at.look(info) != 0) continue;
      take_over(at, false);
      if (is_folder) sys(SYS_mkdir, at.on_disk(), 0777);
    }
  }
}

}  // namespace rankle::runtime::private_files
