// Programs whose state is hard to snapshot: snapshots NAME. The start-up ends by adding a byte to the file $TALLY.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "behaviours.h"

namespace {

namespace fs = std::filesystem;

const char* tally = std::getenv("TALLY");
std::mutex mutex;

void take_steps(int count) {
  for (int step = 0; step < count; step += 2) const std::lock_guard lock(mutex);
}

void count_start_up() {
  if (tally != nullptr) std::ofstream(std::exchange(tally, nullptr), std::ios::app) << '.';
}

// Two threads take turns, and the search begins.
void work(int steps = 4) {
  count_start_up();
  const std::jthread other(take_steps, steps);
  take_steps(steps);
}

// Each round must find what the round before left, in this schedule and not in an earlier one.
void in_rounds(const std::function<void(char)>& round) {
  for (char number = 1; number < 5; ++number) {
    work();
    round(number);
  }
}

char byte_at(int fd, off_t offset) {
  char byte = 0;
  CHECK(pread(fd, &byte, 1, offset) == 1);
  return byte;
}

struct stat status_of(int fd) {
  struct stat info {};
  CHECK(fstat(fd, &info) == 0);
  return info;
}

void append_in_rounds(int fd, nlink_t links) {
  CHECK(write(fd, "", 1) == 1);
  in_rounds([&](char number) {
    CHECK(status_of(fd).st_size == number && status_of(fd).st_nlink == links && byte_at(fd, number - 1) == number - 1);
    CHECK(write(fd, &number, 1) == 1);
  });
}

void keep_open(const fs::path& path) {
  const int fd = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600);
  append_in_rounds(fd, 1);
  CHECK(fs::file_size(path) == 5 && fs::remove(path));
  CHECK(status_of(fd).st_nlink == 0 && ftruncate(fd, 0) == 0 && fcntl(fd, F_SETFL, O_APPEND) == 0);
}

void count_in(char* memory) {
  CHECK(memory != MAP_FAILED);
  in_rounds([&](char number) { CHECK(std::exchange(*memory, number) == number - 1); });
}

char* map_shared(int fd) {
  return static_cast<char*>(
      mmap(nullptr, 8192, PROT_READ | PROT_WRITE, MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0));
}

void with_children() {
  char* memory = map_shared(-1);
  work();
  for (char child = 0; child < 2; ++child) {
    if (fork() != 0) continue;
    count_in(memory + child);
    _exit(0);
  }
  for (int status = 0; wait(&status) > 0;) CHECK(status == 0);
  CHECK(memory[0] == 4 && memory[1] == 4);
}

void run_what_it_wrote(const fs::path& path) {
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0700);
  work();
  fs::copy_file("/bin/true", path, fs::copy_options::overwrite_existing);
  const auto runs = [&] {
    int status = 0;
    if (fork() == 0) execl(path.c_str(), "true", nullptr), _exit(errno == ETXTBSY ? 1 : 2);
    return wait(&status), WEXITSTATUS(status);
  };
  CHECK(runs() == 1);
  close(fd);
  CHECK(runs() == 0);
}

void overwrite_library(const fs::path& path) {
  Dl_info original{};
  CHECK(dladdr(dlsym(dlopen("libm.so.6", RTLD_NOW), "cos"), &original) != 0);
  fs::copy_file(original.dli_fname, path);
  auto* const logarithm = reinterpret_cast<double (*)(double)>(dlsym(dlopen(path.c_str(), RTLD_NOW), "log"));
  in_rounds([&](char) { CHECK(std::isinf(logarithm(0))); });  // It sets errno, which needs a relocation.
  fs::resize_file(path, 0);
  _exit(0);
}

void listen_at(const fs::path& path) {
  sockaddr_un name{.sun_family = AF_UNIX};
  path.string().copy(name.sun_path, sizeof name.sun_path - 1);
  const auto* address = reinterpret_cast<const sockaddr*>(&name);
  const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  CHECK(bind(listener, address, sizeof name) == 0 && listen(listener, 8) == 0);
  in_rounds([&](char) { CHECK(connect(socket(AF_UNIX, SOCK_STREAM, 0), address, sizeof name) == 0); });
  fs::remove(path);
}

void work_in(const fs::path& folder) {
  fs::create_directory(folder);
  fs::current_path(folder);
  in_rounds([](char number) { CHECK(fs::create_directory(std::to_string(number))); });
  fs::remove_all(folder);
}

void lose_an_update() {
  int count = 0;
  const auto add = [&] {
    const int seen = (std::lock_guard(mutex), count);
    const std::lock_guard lock(mutex);
    count = seen + 1;
  };
  std::jthread other(add);
  add();
  other.join();
  CHECK(count == 2);
}

// It has a long start-up and a long run, as a training job does.
void train() {
  take_steps(30'000);
  for (int phase = 0; phase < 8; ++phase) work(2000);
}

fs::path scratch() { return fs::temp_directory_path() / "kept"; }

}  // namespace

BEHAVIOUR(scratch_file) { keep_open(scratch()); }
BEHAVIOUR(users_file) { keep_open("kept"); }
BEHAVIOUR(nameless_file) { append_in_rounds(fileno(tmpfile()), 0); }
BEHAVIOUR(memory_file) { append_in_rounds(memfd_create("kept", 0), 0); }
BEHAVIOUR(shared_memory) { count_in(map_shared(-1)); }
BEHAVIOUR(children) { with_children(); }
BEHAVIOUR(program) { run_what_it_wrote(scratch()); }
BEHAVIOUR(library) { overwrite_library(scratch()); }
BEHAVIOUR(socket_file) { listen_at(scratch()); }
BEHAVIOUR(folder) { work_in(scratch()); }

BEHAVIOUR(mapped_file) {
  const int fd = shm_open("/kept", O_RDWR | O_CREAT | O_EXCL, 0600);
  CHECK(ftruncate(fd, 1) == 0);
  char* memory = map_shared(fd);
  close(fd);
  count_in(memory);
  CHECK(shm_unlink("/kept") == 0);
}

BEHAVIOUR(start_time) {
  const auto identity = [] {
    std::ifstream line("/proc/" + std::to_string(getpid()) + "/stat");
    const std::vector<std::string> fields(std::istream_iterator<std::string>(line), {});
    CHECK(fields.at(0) == std::to_string(getpid()));
    return fields.at(21);
  };
  const std::string first = identity();
  in_rounds([&](char) { CHECK(identity() == first); });
}

BEHAVIOUR(touched_file) {
  for (const fs::path& path : {scratch(), fs::path("kept")}) std::ofstream{path};
  const std::pair<int, fs::path> files[] = {{open(scratch().c_str(), O_RDWR | O_CLOEXEC), scratch()},
                                            {open("kept", O_RDWR), "kept"}};
  const int twin = dup(files[0].first);
  in_rounds([&](char number) {
    for (const auto& [fd, path] : files) {
      const auto before = fs::last_write_time(path);
      usleep(1000);
      CHECK(futimens(fd, nullptr) == 0 && fs::last_write_time(path) > before);
      CHECK(lseek(fd, 1, SEEK_CUR) == number);
    }
    CHECK(lseek(twin, 0, SEEK_CUR) == number);
    CHECK(fcntl(twin, F_GETFD) == 0 && fcntl(files[0].first, F_GETFD) == FD_CLOEXEC);
  });
  CHECK(fs::remove(scratch()));
  fs::rename("kept", "moved");
}

BEHAVIOUR(touched_shared_file) {
  const int fd = open(scratch().c_str(), O_RDWR | O_CREAT, 0600);
  int ends[2];
  CHECK(pipe(ends) == 0);
  count_start_up();
  if (fork() == 0) _exit(close(ends[1]) + static_cast<int>(read(ends[0], ends, 1)));
  in_rounds([&](char) {
    const auto before = fs::last_write_time(scratch());
    usleep(1000);
    CHECK(futimens(fd, nullptr) == 0 && fs::last_write_time(scratch()) > before);
  });
  CHECK(fs::remove(scratch()) && close(ends[1]) == 0 && wait(nullptr) > 0);
}

BEHAVIOUR(sealed) {
  const int fd = memfd_create("kept", MFD_ALLOW_SEALING);
  append_in_rounds(fd, 0);
  CHECK(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE) == 0);
}

BEHAVIOUR(late_bug) {
  with_children();
  lose_an_update();
}

BEHAVIOUR(long_failure) {
  work(100'000);
  CHECK(!bad);
}

BEHAVIOUR(long_run) {
  train();
  if (bad) lose_an_update();
}
