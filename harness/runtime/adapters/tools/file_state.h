// What is at a path, in enough detail to tell later whether a build tool would see the same.
#pragma once

#include <cstdint>

namespace rankle::runtime::tools {

struct FileState {
  uint32_t mode = 0;  // After following links. 0: nothing is there.
  // It last changed long enough ago that any further change shows in `identity`, although file times are coarse.
  bool settled = false;
  uint64_t link = 0;      // A hash of the target, if the path is a symbolic link.
  uint64_t identity = 0;  // A hash of a regular file's inode, size and times.
  uint64_t content = 0;   // A hash. 0 for a file so old that the program under test cannot have written it.
  int64_t modified = 0;
};

// Without `content`.
FileState look_at(const char* path);
// With `content`, if the file is new.
FileState examine(const char* path);

uint64_t hash_content(const char* path);
uint64_t hash_listing(const char* folder);
void set_modified(const char* path, int64_t time);

}  // namespace rankle::runtime::tools
