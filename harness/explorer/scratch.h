#pragma once

#include <sys/stat.h>

#include <string>
#include <vector>

namespace rankle::explorer {

// What some folders held at the checkpoint, so that each schedule finds them as they were.
class ScratchCopy {
 public:
  explicit ScratchCopy(std::vector<std::string> folders);
  void restore() const;

 private:
  struct Entry {
    std::string path;
    struct stat info;
    std::string content;  // Or a link's target.
  };

  std::vector<std::string> folders_;
  std::vector<Entry> entries_;  // A folder comes before what it holds.
};

}  // namespace rankle::explorer
