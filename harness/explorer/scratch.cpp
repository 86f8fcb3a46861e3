#include "explorer/scratch.h"

#include <fcntl.h>
#include <unistd.h>

#include <fstream>
#include <ranges>

#include "explorer/system.h"
#include "trace/files.h"

namespace rankle::explorer {
namespace {

namespace fs = std::filesystem;

// The program may have taken away the right to list or change a folder.
void clear_out(const fs::path& folder) {
  chmod(folder.c_str(), 0700);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!entry.is_symlink() && entry.is_directory()) clear_out(entry);
    fs::remove(entry);
  }
}

struct stat look_at(const fs::path& path) {
  struct stat info {};
  if (lstat(path.c_str(), &info) != 0) fail_to("read " + path.string());
  return info;
}

void allow(const fs::path& path, const struct stat& info, mode_t rights) {
  if ((info.st_mode & rights) != rights) chmod(path.c_str(), info.st_mode | rights);
}

void set_attributes(const fs::path& path, const struct stat& info) {
  if (!S_ISLNK(info.st_mode)) chmod(path.c_str(), info.st_mode);
  const timespec times[] = {info.st_atim, info.st_mtim};
  utimensat(AT_FDCWD, path.c_str(), times, AT_SYMLINK_NOFOLLOW);
}

void set_content(const fs::path& path, const std::string& content) {
  const struct stat info = look_at(path);
  allow(path, info, S_IRUSR | S_IWUSR);
  if (static_cast<size_t>(info.st_size) == content.size() && (content.empty() || trace::read_file(path) == content))
    return;
  // It is not emptied first, which would take away what frozen processes have mapped of it.
  if (std::fstream file(path); file << content << std::flush) return fs::resize_file(path, content.size());
  // A frozen process runs it as its program.
  fs::remove(path);
  trace::write_file(path, content);
}

}  // namespace

void make_empty(const std::string& folder) {
  mkdir(folder.c_str(), 0700);
  clear_out(folder);
}

Attic::Link::~Link() { unlink(path.c_str()); }

std::shared_ptr<Attic::Link> Attic::keep(const fs::path& file, ino_t inode) {
  if (std::shared_ptr<Link> known = links_[inode].lock()) return known;
  auto link = std::make_shared<Link>();
  link->path = folder_ / std::to_string(inode);
  fs::create_hard_link(file, link->path);
  links_[inode] = link;
  return link;
}

FolderCopy::FolderCopy(fs::path folder, std::set<fs::path> left_out, Attic& attic)
    : folder_(std::move(folder)), left_out_(std::move(left_out)) {
  add(folder_, attic);
}

void FolderCopy::add(const fs::path& folder, Attic& attic) {
  for (const fs::path& path : fs::directory_iterator(folder)) {
    if (left_out_.contains(path)) continue;
    Entry& entry = entries_[path] = {look_at(path)};
    if (S_ISDIR(entry.info.st_mode)) {
      allow(path, entry.info, S_IRUSR | S_IXUSR);
      add(path, attic);
    } else {
      entry.link = attic.keep(path, entry.info.st_ino);
      has_files_ = true;
    }
    if (S_ISREG(entry.info.st_mode)) {
      allow(path, entry.info, S_IRUSR);
      std::string content = trace::read_file(path);
      entry.content = entry.link->content.lock();
      if (entry.content == nullptr || *entry.content != content) {
        new_bytes_ += content.size();
        entry.link->content = entry.content = std::make_shared<const std::string>(std::move(content));
      }
    }
    set_attributes(path, entry.info);
  }
}

void FolderCopy::remove_others(const fs::path& folder) const {
  for (const fs::path& path : fs::directory_iterator(folder)) {
    if (left_out_.contains(path)) continue;
    const struct stat now = look_at(path);
    const auto then = entries_.find(path);
    if (then != entries_.end() && S_ISDIR(now.st_mode) && S_ISDIR(then->second.info.st_mode)) {
      allow(path, now, S_IRWXU);
      remove_others(path);
    } else if (then == entries_.end() || S_ISDIR(now.st_mode) || now.st_ino != then->second.info.st_ino) {
      if (S_ISDIR(now.st_mode)) clear_out(path);
      fs::remove(path);
    }
  }
}

void FolderCopy::restore() const {
  chmod(folder_.c_str(), 0700);
  remove_others(folder_);
  for (const auto& [path, entry] : entries_) {
    const int result = entry.link == nullptr ? mkdir(path.c_str(), 0700) : link(entry.link->path.c_str(), path.c_str());
    if (result != 0 && errno != EEXIST) fail_to("put back " + path.string());
    if (entry.content != nullptr) set_content(path, *entry.content);
  }
  for (const auto& [path, entry] : entries_ | std::views::reverse) set_attributes(path, entry.info);
}

}  // namespace rankle::explorer
