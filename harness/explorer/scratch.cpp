#include "explorer/scratch.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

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

ScratchCopy::ScratchCopy(std::vector<std::string> folders) : folders_(std::move(folders)) {
  for (const std::string& folder : folders_) {
    for (const fs::directory_entry& found : fs::recursive_directory_iterator(folder)) {
      Entry entry{.path = found.path()};
      if (lstat(entry.path.c_str(), &entry.info) != 0) fail_to("read " + entry.path);
      if (S_ISREG(entry.info.st_mode)) entry.content = trace::read_file(entry.path);
      if (S_ISLNK(entry.info.st_mode)) entry.content = fs::read_symlink(found);
      entries_.push_back(std::move(entry));
    }
  }
}

void ScratchCopy::restore() const {
  for (const std::string& folder : folders_) {
    mkdir(folder.c_str(), 0700);
    clear_out(folder);
  }
  for (const Entry& entry : entries_) {
    if (S_ISDIR(entry.info.st_mode)) {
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
