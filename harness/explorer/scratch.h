#pragma once

#include <sys/stat.h>

#include <string>
#include <vector>

namespace rankle::explorer {

// Makes the folder, or removes all that is in it.
void make_empty(const std::string& folder);

// What a folder held at the checkpoint, so that each schedule finds it as it was.
class ScratchCopy {
 public:
  explicit ScratchCopy(std::string folder);
  void restore() const;

 private:
  struct Entry {
    std::string path;
    struct stat info;
    std::string content;     // Or a link's target.
    std::string other_name;  // An earlier one of the same file.
  };

  std::string folder_;
  std::vector<Entry> entries_;  // A folder comes before what it holds.
};

}  // namespace rankle::explorer
