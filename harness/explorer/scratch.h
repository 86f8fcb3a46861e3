// The folders that a schedule changes, and copies from which they are put back.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>

namespace rankle::explorer {

// Makes the folder, or removes all that is in it.
void make_empty(const std::string& folder);

// Frozen processes have files open or mapped, so a file that a schedule removes must come back as the same inode. The
// attic has a link to each, on the same mount, for as long as a copy needs it.
class Attic {
 public:
  explicit Attic(std::filesystem::path folder) : folder_(std::move(folder)) {}

  struct Link {
    ~Link();
    std::filesystem::path path;
    std::weak_ptr<const std::string> content;  // The latest, which copies share while it stays the same.
  };
  std::shared_ptr<Link> keep(const std::filesystem::path& file, ino_t inode);

 private:
  std::filesystem::path folder_;
  std::map<ino_t, std::weak_ptr<Link>> links_;
};

class FolderCopy {
 public:
  FolderCopy(std::filesystem::path folder, std::set<std::filesystem::path> left_out, Attic& attic);
  // Changes only what differs.
  void restore() const;
  bool has_files() const { return has_files_; }
  // Those that no earlier copy has.
  uint64_t new_bytes() const { return new_bytes_; }

 private:
  struct Entry {
    struct stat info;
    std::shared_ptr<Attic::Link> link;           // Null for a folder.
    std::shared_ptr<const std::string> content;  // Of a regular file.
  };

  void add(const std::filesystem::path& folder, Attic& attic);
  void remove_others(const std::filesystem::path& folder) const;

  std::filesystem::path folder_;
  std::set<std::filesystem::path> left_out_;
  std::map<std::filesystem::path, Entry> entries_;  // A folder comes before what it holds.
  uint64_t new_bytes_ = 0;
  bool has_files_ = false;
};

}  // namespace rankle::explorer
