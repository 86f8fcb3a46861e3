// Bugs in the use of files.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "scenarios/corpus/corpus.h"

namespace corpus {

static std::string new_folder() {
  const char* parent = std::getenv("TMPDIR");
  std::string folder = std::string(parent == nullptr ? "/tmp" : parent) + "/corpus-XXXXXX";
  REQUIRE(mkdtemp(folder.data()) != nullptr);
  return folder;
}

// An entry is written under its final name, so a reader can find it empty.
BUG(half_written, failure) {
  const std::string entry = new_folder() + "/entry";
  const auto publish = [&] {
    const std::string draft = fixed ? entry + ".draft" : entry;
    const int file = open(draft.c_str(), O_CREAT | O_WRONLY, 0600);
    REQUIRE(write(file, "x", 1) == 1 && close(file) == 0);
    if (fixed) REQUIRE(std::rename(draft.c_str(), entry.c_str()) == 0);
  };
  const auto look = [&] {
    struct stat status {};
    REQUIRE(stat(entry.c_str(), &status) != 0 || status.st_size == 1);
  };
  together({publish, look});
}

// A lock file is removed after use, so one thread can lock the old file while another locks a new one.
BUG(unlinked_lock, failure) {
  const std::string path = new_folder() + "/lock";
  Cell inside;
  const auto work = [&](int) {
    const int file = open(path.c_str(), O_CREAT | O_RDWR, 0600);
    REQUIRE(file >= 0 && flock(file, LOCK_EX) == 0);
    REQUIRE(inside.fetch_add(1) == 0);
    inside.fetch_add(-1);
    if (!fixed) unlink(path.c_str());
    close(file);
  };
  together({{3, work}});
}

}  // namespace corpus
