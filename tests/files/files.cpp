// Races and hangs through the file system. Most of these run as several ranks.
#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <string>
#include <thread>

#include "behaviours.h"

namespace {

std::string in_tmp(const std::string& name) { return std::string(std::getenv("TMPDIR")) + "/" + name; }
int rank() { return std::atoi(std::getenv("RANK")); }
bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::string read_word(const std::string& path) {
  std::string word;
  std::ifstream(path) >> word;
  return word;
}

void lock_byte(int fd, int byte) {
  struct flock lock {
    .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1
  };
  CHECK(fcntl(fd, F_SETLKW, &lock) == 0);
}

}  // namespace

BEHAVIOUR(offset_shared_by_a_fork) {
  const int fd = open("/proc/self/exe", O_RDONLY);
  const pid_t child = fork();
  const int index = child == 0 ? 1 : 2;
  char byte = 0;
  CHECK((bad ? lseek(fd, index, SEEK_SET), read(fd, &byte, 1) : pread(fd, &byte, 1, index)) == 1);
  CHECK(byte == "\177ELF"[index]);
  int status = 0;
  CHECK(child == 0 || (waitpid(child, &status, 0) == child && status == 0));
}

BEHAVIOUR(umask_read_by_two_threads) {
  const auto look = [] { umask(umask(0)); };
  umask(022);
  std::thread other(look);
  if (bad) look();
  other.join();
  CHECK(umask(0) == 022);
}

BEHAVIOUR(check_then_create) {
  if (exists(in_tmp("cache"))) return;
  CHECK(mkdir(in_tmp("cache").c_str(), 0700) == 0 || (!bad && errno == EEXIST));
}

BEHAVIOUR(half_written) {
  const std::string entry = in_tmp("entry.bin");
  if (rank() == 0) {
    std::ofstream(bad ? entry : entry + ".new") << "whole";
    if (!bad) std::rename((entry + ".new").c_str(), entry.c_str());
  } else if (exists(entry)) {
    CHECK(read_word(entry) == "whole");
  }
}

BEHAVIOUR(lock_file_of_killed_holder) {
  const std::string path = in_tmp("job.lock");
  int fd = -1;
  while ((fd = open(path.c_str(), O_RDWR | O_CREAT | (bad ? O_EXCL : 0), 0600)) < 0) usleep(50'000);
  CHECK(flock(fd, LOCK_EX) == 0);
  std::ofstream(in_tmp("result")) << rank();
  if (bad) unlink(path.c_str());
}

BEHAVIOUR(flock_order) {
  for (const int n : {0, 1}) {
    const int fd = open(in_tmp(bad && rank() != n ? "b.lock"
                               : bad || n == 0    ? "a.lock"
                                                  : "b.lock")
                            .c_str(),
                        O_RDWR | O_CREAT, 0600);
    CHECK(flock(fd, LOCK_EX) == 0);
  }
}

BEHAVIOUR(record_locks) {
  const int fd = open(in_tmp("count").c_str(), O_RDWR | O_CREAT, 0600);
  const pid_t child = fork();
  lock_byte(fd, bad && child == 0 ? 1 : 0);
  char count = 0;
  CHECK(pread(fd, &count, 1, 0) >= 0);
  ++count;
  CHECK(pwrite(fd, &count, 1, 0) == 1);
  close(fd);
  if (child == 0) _exit(0);
  wait(nullptr);
  CHECK(read_word(in_tmp("count")) == "\2");
}

// What start-up wrote is there in every schedule, and what a schedule wrote is not.
BEHAVIOUR(fresh_scratch) {
  CHECK(std::string(std::getenv("TMPDIR")) == std::getenv("XDG_CACHE_HOME"));
  CHECK(mkdir(in_tmp("before").c_str(), 0700) == 0);
  std::ofstream(in_tmp("before/file")) << "first";
  const int program = open("/proc/self/exe", O_RDONLY);
  if (fork() == 0) _exit(0);
  char magic[4];
  CHECK(read(program, magic, 4) == 4 && magic[1] == 'E');
  CHECK(read_word(in_tmp("before/file")) == "first" && !exists(in_tmp("after")));
  std::ofstream(in_tmp("before/file")) << "second";
  CHECK(mkdir(in_tmp("after").c_str(), 0) == 0);
  wait(nullptr);
}

BEHAVIOUR(times_and_order) {
  for (const char* name : {"b", "c", "a"}) std::ofstream(in_tmp(name)) << name;
  sleep(100);
  struct stat info {};
  CHECK(stat(in_tmp("a").c_str(), &info) == 0 && time(nullptr) - info.st_mtime == 100);
  std::string names;
  DIR* folder = opendir(in_tmp("").c_str());
  while (const dirent* entry = readdir(folder)) names += entry->d_name;
  CHECK(names == "...abc");
}

BEHAVIOUR(times_move_with_files) {
  std::ofstream(in_tmp("old")) << 1;
  sleep(100);
  std::ofstream(in_tmp("new")) << 2;
  sleep(10);
  CHECK(renameat2(AT_FDCWD, in_tmp("new").c_str(), AT_FDCWD, in_tmp("old").c_str(), RENAME_EXCHANGE) == 0);
  struct stat info {};
  CHECK(stat(in_tmp("new").c_str(), &info) == 0 && time(nullptr) - info.st_mtime == 110);
  CHECK(stat(in_tmp("old").c_str(), &info) == 0 && time(nullptr) - info.st_mtime == 10);
}

BEHAVIOUR(fifo) {
  const std::string path = in_tmp("fifo");
  mkfifo(path.c_str(), 0600);
  if (rank() == 1) {
    CHECK(read_word(path) == "hello");
  } else if (!bad) {
    std::ofstream(path) << "hello";
  }
}

// Counts its runs in a file outside TMPDIR, and takes one more step each time.
BEHAVIOUR(remembers_runs) {
  if (fork() == 0) _exit(0);
  std::ofstream("runs", std::ios::app) << "x";
  for (size_t n = read_word("runs").size(); n > 0; --n) exists(in_tmp("nothing"));
}
