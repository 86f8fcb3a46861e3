#include "explorer/system.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/futex.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "explorer/explorer.h"

namespace rankle::explorer {
namespace {

std::atomic<int> interrupt_count;

}  // namespace

void fail_to(const std::string& action) {
  throw trace::UsageError(fmt::format("cannot {}: {}", action, std::strerror(errno)));
}

Fd::~Fd() {
  if (fd_ >= 0) close(fd_);
}

SharedMemory::SharedMemory(const char* name, size_t bytes) : fd_(memfd_create(name, MFD_CLOEXEC)), bytes_(bytes) {
  std::signal(SIGXFSZ, SIG_IGN);
  if (fd() < 0 || ftruncate(fd(), static_cast<off_t>(bytes)) != 0)
    fail_to("create shared memory (is `ulimit -f` set?)");
  address_ = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd(), 0);
  if (address_ == MAP_FAILED) fail_to("map shared memory (is `ulimit -v` set?)");
  madvise(address_, bytes, MADV_DONTDUMP);
}

SharedMemory::~SharedMemory() { munmap(address_, bytes_); }

void SharedMemory::zero() { madvise(address_, bytes_, MADV_REMOVE); }

void futex_wait(void* word, uint32_t value, trace::Nanos timeout) {
  const timespec time{timeout / trace::kSecond, timeout % trace::kSecond};
  syscall(SYS_futex, word, FUTEX_WAIT, value, &time);
}

void futex_wake(void* word) { syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX); }

int run_command(const std::vector<std::string>& words, const std::string& log, const std::function<bool()>& must_stop) {
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (const std::string& word : words) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (!log.empty()) {
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (must_stop) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  int status = kCommandNotFound;
  while (error == 0) {
    const pid_t ended = waitpid(pid, &status, must_stop ? WNOHANG : 0);
    if (ended > 0 || (ended < 0 && errno != EINTR)) break;
    if (must_stop && must_stop()) kill(-pid, SIGTERM);
    usleep(20'000);
  }
  return status;
}

trace::Nanos real_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * trace::kSecond + now.tv_nsec;
}

void stop_on_interrupt() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // nohup's choice is respected.
    if (std::signal(signal, [](int) { ++interrupt_count; }) == SIG_IGN && signal == SIGHUP)
      std::signal(signal, SIG_IGN);
  }
}

int interrupts() { return interrupt_count; }
bool interrupted() { return interrupt_count > 0; }

std::string library_folder() {
  namespace fs = std::filesystem;
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" / "rankle";
  if (folder.string().find_first_of(": ") == std::string::npos) return folder;
  // LD_PRELOAD cannot express such a path. The link stays, since processes of other runs may be using it.
  const fs::path links = "/tmp/rankle-links-" + std::to_string(geteuid());
  mkdir(links.c_str(), 0700);
  struct stat about {};
  if (lstat(links.c_str(), &about) != 0 || about.st_uid != geteuid() || about.st_mode != (S_IFDIR | 0700))
    throw trace::UsageError(links.string() +
                            " must be a folder for you alone, since rankle's path has a space or colon");
  const fs::path link = links / std::to_string(trace::hash_text(folder.string()));
  if (symlink(folder.c_str(), link.c_str()) != 0 && errno != EEXIST) fail_to("create " + link.string());
  return link;
}

}  // namespace rankle::explorer
