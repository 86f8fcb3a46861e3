#include "runtime/files/copies.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "runtime/base/folders.h"
#include "runtime/core/carrier.h"

namespace rankle::runtime::private_files {
namespace {

constexpr uint64_t kLargestCopy = uint64_t{1} << 30;
constexpr uint64_t kCostOfAnEntry = 1 << 14;

Static<LongText> twin;
Static<Text<1024>> complaint;
char target[4096];
uint64_t bytes_copied;  // For one call.

[[noreturn]] void cannot_copy(std::string_view path, std::string_view why) {
  lose_control(*complaint << "rankle cannot make a private copy of " << path << " (" << why
                          << "); --real-path lets the program change the real one");
}

void require(long result, std::string_view path) {
  if (result < 0) cannot_copy(path, strerrordesc_np(static_cast<int>(-result)));
}

// Each copy also has a name of its own, which lasts however the program renames or removes it.
Text<1200> name_of(const os::Copy& copy) {
  return Text<1200>(the_world().settings().private_folder, world::kPrivateCopies, "/", copy.device, "-", copy.inode);
}

os::Copy* copy_of(const struct stat& info) {
  if (table() == nullptr || !S_ISREG(info.st_mode)) return nullptr;
  return table()->find_copy(
      [&](const os::Copy& copy) { return copy.device == info.st_dev && copy.inode == info.st_ino; });
}

void copy_attributes(const char* to, const struct stat& info) {
  sys(SYS_lchown, to, info.st_uid, info.st_gid);  // Only root may.
  if (!S_ISLNK(info.st_mode)) sys(SYS_chmod, to, info.st_mode & 07777);
  const timespec times[] = {info.st_atim, info.st_mtim};
  sys(SYS_utimensat, AT_FDCWD, to, times, AT_SYMLINK_NOFOLLOW);
}

long copy_bytes(const Location& at, const char* to, bool with_content) {
  const File source(with_content ? sys(SYS_open, at.path.c_str(), O_RDONLY | O_CLOEXEC) : -1);
  if (with_content && !source.is_open()) return source.fd();
  const File copy(to, O_WRONLY | O_CREAT | O_EXCL);
  require(copy.fd(), at.path);
  for (long sent = with_content ? 1 : 0; sent != 0;) {
    sent = sys(SYS_sendfile, copy.fd(), source.fd(), nullptr, kLargestCopy);
    if (sent != -EINTR) require(sent, at.path);
  }
  return 0;
}

long copy_file(Location& at, const struct stat& info, bool with_content) {
  os::Copy* copy = copy_of(info);
  if (copy == nullptr) {
    const os::Copy fresh{.device = info.st_dev, .inode = info.st_ino, .links = info.st_nlink};
    if (const long error = copy_bytes(at, name_of(fresh).c_str(), with_content)) return error;
    copy_attributes(name_of(fresh).c_str(), info);
    copy = &table()->add_copy(the_world().heap(), fresh);
  }
  ++copy->links_copied;
  require(sys(SYS_link, name_of(*copy).c_str(), at.in_private_tree()), at.path);
  return 0;
}

long copy_entry(Location& at, const struct stat& info, bool with_content, bool is_top);

long copy_folder(Location& at) {
  merge(at.path);
  const uint32_t size = at.path.size();
  const File folder(at.path.c_str(), O_RDONLY | O_DIRECTORY);
  require(folder.fd(), at.path);
  for_each_entry(folder.fd(), [&](const dirent64& entry) {
    if (is_dots(entry.d_name)) return;
    at.set(at.path << "/" << entry.d_name);
    struct stat info {};
    if (at.side != Side::kOwn && sys(SYS_lstat, at.path.c_str(), &info) == 0) {
      require(copy_entry(at, info, true, false), at.path);
    }
    at.set(at.path.view().substr(0, size));
  });
  return 0;
}

long copy_entry(Location& at, const struct stat& info, bool with_content, bool is_top) {
  bytes_copied += kCostOfAnEntry + (with_content && copy_of(info) == nullptr ? info.st_size : 0);
  if (bytes_copied > kLargestCopy) cannot_copy(at.path, "that would take over 1 GiB");
  const bool is_shared_file = S_ISREG(info.st_mode) && (is_top || info.st_nlink > 1 || was_opened(info));
  const bool keeps_attributes = at.side == Side::kMerged && entry_for(at.path).own_attributes;
  long error = 0;
  if (is_shared_file) {
    error = copy_file(at, info, with_content);
  } else if (S_ISREG(info.st_mode)) {
    error = copy_bytes(at, at.in_private_tree(), with_content);
  } else if (S_ISDIR(info.st_mode)) {
    error = copy_folder(at);
  } else if (S_ISLNK(info.st_mode)) {
    target[std::max(0L, sys(SYS_readlink, at.path.c_str(), target, sizeof target - 1))] = '\0';
    require(sys(SYS_symlink, target, at.in_private_tree()), at.path);
  } else {
    require(sys(SYS_mknod, at.in_private_tree(), info.st_mode, info.st_rdev), at.path);
  }
  if (S_ISDIR(info.st_mode)) entry_for(at.path).was_there = true;
  if (error == 0 && !is_shared_file && !keeps_attributes) copy_attributes(at.in_private_tree(), info);
  return error;
}

}  // namespace

void merge(std::string_view folder) {
  shared().station.private_files_changed = true;
  for (size_t end = 0; end != folder.npos;
       end = end == folder.size() ? folder.npos : std::min(folder.find('/', end + 1), folder.size())) {
    const std::string_view above = folder.substr(0, end);
    os::PathEntry& entry = entry_for(above);
    if (entry.side == Side::kOwn) return;
    if (std::exchange(entry.side, Side::kMerged) == Side::kMerged || above.empty()) continue;
    entry.was_there = true;
    twin->truncate(0);
    require(sys(SYS_mkdir, (*twin << private_tree() << above).c_str(), 0700), above);
    struct stat original {};
    sys(SYS_stat, twin->c_str() + private_tree().size(), &original);
    sys(SYS_chmod, twin->c_str(), (original.st_mode & 07777) | S_IRWXU);
  }
}

void take_over(Location& at, bool was_there) {
  merge(os::folder_of(at.path));
  os::PathEntry& entry = entry_for(at.path);
  entry.side = at.side = Side::kOwn;
  entry.was_there = was_there;
  at.detoured = true;
}

long copy_up(Location& at, const struct stat& info, bool with_content) {
  merge(os::folder_of(at.path));
  bytes_copied = 0;
  if (const long error = copy_entry(at, info, with_content, true)) return error;
  take_over(at, true);
  return 0;
}

void follow_copy(Location& at) {
  const auto has_other_names = [](const os::Copy& copy) { return copy.links_copied < copy.links; };
  if (!at.is_users() || table() == nullptr || table()->find_copy(has_other_names) == nullptr) return;
  if (struct stat info{}; at.look(info) == 0 && copy_of(info) != nullptr) copy_up(at, info);
}

void note_opened(const struct stat& info) { shared().station.lookups.insert(trace::mix(info.st_dev, info.st_ino)); }
bool was_opened(const struct stat& info) {
  return shared().station.lookups.contains(trace::mix(info.st_dev, info.st_ino));
}

long open_copy(int fd, int flags) {
  struct stat info {};
  const os::Copy* copy = sys(SYS_fstat, fd, &info) == 0 ? copy_of(info) : nullptr;
  return copy != nullptr ? sys(SYS_open, name_of(*copy).c_str(), flags) : -ENOENT;
}

void hide_attic(struct stat& info) {
  if (!shared().station.has_attic || info.st_dev != shared().station.private_device || S_ISDIR(info.st_mode)) return;
  const Text<1200> link(the_world().settings().private_folder, world::kAttic, "/", info.st_ino);
  if (struct stat kept{}; info.st_nlink > 0 && sys(SYS_lstat, link.c_str(), &kept) == 0) --info.st_nlink;
}

void show_original(struct stat& info) {
  hide_attic(info);
  if (table() == nullptr || !S_ISREG(info.st_mode) || info.st_dev != shared().station.private_device) return;
  const uint64_t now = shared().station.forks + 1;
  const os::Copy* found = table()->find_copy([&](os::Copy& copy) {
    if (struct stat own{}; std::exchange(copy.seen_in, now) != now && sys(SYS_stat, name_of(copy).c_str(), &own) == 0) {
      copy.private_inode = own.st_ino;
    }
    return copy.private_inode == info.st_ino;
  });
  if (found == nullptr) return;
  info.st_dev = found->device;
  info.st_ino = found->inode;
  info.st_nlink += found->links - found->links_copied - 1;
}

}  // namespace rankle::runtime::private_files
