#include "explorer/scratch.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <map>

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

}  // namespace

void make_empty(const std::string& folder) {
  mkdir(folder.c_str(), 0700);
  clear_out(folder);
}

ScratchCopy::ScratchCopy(std::string folder) : folder_(std::move(folder)) {
  std::map<std::pair<dev_t, ino_t>, std::string> names;
  for (const fs::directory_entry& found : fs::recursive_directory_iterator(folder_)) {
    Entry entry{.path = found.path()};
    if (lstat(entry.path.c_str(), &entry.info) != 0) fail_to("read " + entry.path);
    const auto [name, is_first] = names.try_emplace({entry.info.st_dev, entry.info.st_ino}, entry.path);
    if (!is_first) entry.other_name = name->second;
    if (is_first && S_ISREG(entry.info.st_mode)) entry.content = trace::read_file(entry.path);
    if (S_ISLNK(entry.info.st_mode)) entry.content = fs::read_symlink(found);
    entries_.push_back(std::move(entry));
  }
}

void ScratchCopy::restore() const {
  make_empty(folder_);
  for (const Entry& entry : entries_) {
    if (!entry.other_name.empty()) {
      fs::create_hard_link(entry.other_name, entry.path);
    } else if (S_ISDIR(entry.info.st_mode)) {
      fs::create_directory(entry.path);
    } else if (S_ISLNK(entry.info.st_mode)) {
      fs::create_symlink(entry.content, entry.path);
    } else if (S_ISREG(entry.info.st_mode)) {
      trace::write_file(entry.path, entry.content);
    } else {
      mknod(entry.path.c_str(), entry.info.st_mode, 0);
    }
  }
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    if (!S_ISLNK(entry->info.st_mode)) chmod(entry->path.c_str(), entry->info.st_mode);
    const timespec times[] = {entry->info.st_atim, entry->info.st_mtim};
    utimensat(AT_FDCWD, entry->path.c_str(), times, AT_SYMLINK_NOFOLLOW);
  }
}

}  // namespace rankle::explorer
