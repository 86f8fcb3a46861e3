// Programs that change the kernel's state after the search has begun: in_place NAME. Each checks that it finds that
// state as it was, and adds a line to the file $TALLY with the addresses and descriptors that it was given.
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <string>
#include <thread>

#include "behaviours.h"

namespace {

namespace fs = std::filesystem;

constexpr size_t kPage = 4096;
constexpr int kOpen = PROT_READ | PROT_WRITE;

// The search begins. The result differs between schedules.
bool race() {
  static std::mutex mutex;
  int last = 0;
  const auto set = [&](int value) {
    const std::lock_guard lock(mutex);
    last = value;
  };
  std::thread other(set, 1);
  set(2);
  other.join();
  return last == 1;
}

char* map(size_t size, int rights = kOpen, void* at = nullptr) {
  void* memory = mmap(at, size, rights, MAP_PRIVATE | MAP_ANONYMOUS | (at != nullptr ? MAP_FIXED : 0), -1, 0);
  CHECK(memory != MAP_FAILED);
  return static_cast<char*>(memory);
}

// Also leaves something else for the next schedule to find.
void expect_filled(char* memory, size_t size, char value) {
  CHECK(std::all_of(memory, memory + size, [&](char byte) { return byte == value; }));
  std::fill_n(memory, size, static_cast<char>(value + 1));
}

char* filled(size_t size, char value) { return static_cast<char*>(std::memset(map(size), value, size)); }

bool can_read(const char* address) {
  static const int sink = memfd_create("sink", 0);
  return pwrite(sink, address, 1, 0) == 1;
}

void tally(bool way) {
  const int fd = open(std::getenv("TALLY"), O_WRONLY | O_APPEND | O_CREAT, 0600);
  CHECK(dprintf(fd, "%d %d %p %p %p\n", way, fd, map(kPage), map(64 << 20), sbrk(0)) > 0);
}

}  // namespace

BEHAVIOUR(new_memory) {
  const bool way = race();
  char* first = map(way ? 3 * kPage : 5 * kPage, PROT_NONE);
  CHECK(!can_read(first));
  CHECK(mprotect(first + (way ? kPage : 0), kPage, kOpen) == 0 && can_read(first) != way);
  expect_filled(first + (way ? kPage : 0), kPage, 0);
  char* second = map(512 << 20);
  expect_filled(second + (size_t{way} << 28), kPage, 0);
  if (way) CHECK(munmap(first, kPage) == 0);
  expect_filled(map(kPage), kPage, 0);
  tally(way);
}

BEHAVIOUR(old_memory) {
  char* memory = filled(16 * kPage, 7);
  char* closed = map(2 * kPage, PROT_NONE);
  const bool way = race();
  CHECK(!can_read(closed) && mprotect(closed, 2 * kPage, kOpen) == 0);
  expect_filled(closed, 2 * kPage, 0);
  if (way) {
    expect_filled(memory, 16 * kPage, 7);
  } else {
    CHECK(madvise(memory, kPage, MADV_DONTNEED) == 0 && munmap(memory + 2 * kPage, kPage) == 0);
    CHECK(mprotect(memory + 4 * kPage, kPage, PROT_NONE) == 0);
    expect_filled(map(kPage, kOpen, memory + 6 * kPage), kPage, 0);
    void* moved = mremap(memory + 8 * kPage, 2 * kPage, 99 * kPage, MREMAP_MAYMOVE);
    expect_filled(static_cast<char*>(moved), 2 * kPage, 7);
  }
  tally(way);
}

BEHAVIOUR(heap) {
  constexpr size_t kSize = 4 << 20;
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TOP_PAD, 0);
  std::thread([] {}).join();
  auto* block = static_cast<char*>(std::memset(std::malloc(kSize), 7, kSize));
  const bool way = race();
  if (way) expect_filled(block, kSize, 7);
  std::free(block);
  malloc_trim(0);
  expect_filled(static_cast<char*>(sbrk(way ? kSize : 2 * kSize)) + kPage, kSize - kPage, 0);
  tally(way);
}

BEHAVIOUR(descriptors) {
  const int old = open("/bin/sh", O_RDONLY | O_CLOEXEC);
  const bool way = race();
  char magic[4] = {};
  CHECK(fcntl(old, F_GETFD) == FD_CLOEXEC && pread(old, magic, 4, 0) == 4 && magic[1] == 'E');
  CHECK(fcntl(700, F_GETFD) < 0);
  int ends[2];
  CHECK(pipe(ends) == 0 && dup2(ends[0], 700) == 700);
  CHECK(way ? close(old) == 0 : dup2(ends[1], old) == old);
  tally(way);
}

BEHAVIOUR(files) {
  const bool way = race();
  for (const fs::path& folder : {fs::temp_directory_path() / "new", fs::path("new")}) {
    CHECK(fs::create_directory(folder));
    CHECK(std::ofstream(folder / "file") << way);
    if (way) fs::rename(folder / "file", folder / "moved");
  }
  tally(way);
}

BEHAVIOUR(library) {
  const bool way = race();
  CHECK(dlopen("libz.so.1", RTLD_NOW | RTLD_NOLOAD) == nullptr);
  void* zlib = dlopen("libz.so.1", RTLD_LAZY | RTLD_GLOBAL);
  CHECK(zlib != nullptr && reinterpret_cast<const char* (*)()>(dlsym(zlib, "zlibVersion"))()[0] == '1');
  if (way) CHECK(dlclose(zlib) == 0);
  tally(way);
}

BEHAVIOUR(child) {
  char* memory = filled(4 * kPage, 7);
  const bool way = race();
  expect_filled(memory + (way ? kPage : 0), kPage, 7);
  const pid_t child = fork();
  if (child == 0) tally(way), _exit(0);
  expect_filled(memory + 2 * kPage, kPage, 7);
  int status = 1;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

// None of this can be undone.
BEHAVIOUR(lasting) {
  const int old = open("/bin/sh", O_RDONLY);
  const mode_t mask = umask(022);
  const bool way = race();
  char byte = 0;
  CHECK(way ? read(old, &byte, 1) == 1 && byte == 0x7f : umask(mask ^ 1) == 022);
  tally(way);
}

BEHAVIOUR(own_descriptors) {
  race();
  for (const fs::path& fd : fs::directory_iterator("/proc/self/fd")) CHECK(std::stoi(fd.filename()) < 1024);
  tally(false);
}
