// Creates the ring, and runs the one thread that the watcher adds to a process.
#include "watch/recorder/recorder.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "watch/recorder/python_stacks.h"

namespace rankle::watch {
namespace {

constexpr Time kSecond = 1'000'000'000;
constexpr int kTicksPerBusyCopy = 15;
constexpr int kTicksPerQuietCopy = 4;

struct Storage {
  Ring* ring = nullptr;
  bool mapped = false;  // Otherwise the ring is in plain memory, and the watcher's thread copies it to the file.
  char path[PATH_MAX] = {};
};

Ring* ring = nullptr;
Storage storage;
bool unwatched = false;
bool has_unseen_calls = false;
Time clock_offset = 0;

Time read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

int64_t number_in(const char* variable, int64_t otherwise) {
  const char* text = std::getenv(variable);
  return text && *text ? std::strtoll(text, nullptr, 10) : otherwise;
}

// The innermost launcher counts: srun may start mpirun, and either may start torchrun.
void read_rank(RingHeader& header) {
  constexpr const char* kVariables[][2] = {{"RANK", "WORLD_SIZE"},
                                           {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                           {"PMI_RANK", "PMI_SIZE"},
                                           {"SLURM_PROCID", "SLURM_NTASKS"}};
  for (const auto& names : kVariables) {
    header.rank = number_in(names[0], -1);
    header.world_size = number_in(names[1], 0);
    if (header.rank >= 0) return;
  }
}

// A store to a mapped file can wait for a server, or raise SIGBUS where the file system copies on write and is full.
// These file systems are local and write in place; a container's overlay is taken to lie on one of them.
bool safe_to_map(const char* folder) {
  struct statfs info {};
  if (std::getenv(kCopyVariable) || statfs(folder, &info) != 0) return false;
  return info.f_type == EXT4_SUPER_MAGIC || info.f_type == XFS_SUPER_MAGIC || info.f_type == TMPFS_MAGIC ||
         info.f_type == OVERLAYFS_SUPER_MAGIC;
}

// Growing a file past the limit would raise SIGXFSZ.
bool within_file_size_limit() {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur >= sizeof(Ring);
}

void* map_file(const char* path) {
  const int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
  if (fd < 0) return MAP_FAILED;
  const bool reserved = fallocate(fd, 0, 0, sizeof(Ring)) == 0;
  void* memory = reserved ? mmap(nullptr, sizeof(Ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : MAP_FAILED;
  close(fd);
  if (memory == MAP_FAILED) unlink(path);
  return memory;
}

// A failure leaves the last good copy in place.
void copy_to_file() {
  char draft[PATH_MAX + 32];
  std::snprintf(draft, sizeof draft, "%s.%d.part", storage.path, gettid());
  const int fd = within_file_size_limit() ? open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644) : -1;
  if (fd < 0) return;
  const bool written = write(fd, ring, sizeof(Ring)) == sizeof(Ring);
  if (close(fd) != 0 || !written || rename(draft, storage.path) != 0) unlink(draft);
}

Storage create_storage(const char* folder) {
  RingHeader header{kRingMagic, sizeof(Ring), number_in(kSessionVariable, 0), now(), now()};
  header.stall_limit = number_in(kLimitVariable, 60 * kSecond);
  header.pid = getpid();
  header.overflowed = load(has_unseen_calls);
  read_rank(header);
  gethostname(header.host, sizeof header.host - 1);

  Storage made;
  std::snprintf(made.path, sizeof made.path, "%s/%s-%d-%lx.%lx.ring", folder, header.host, gettid(),
                header.started / 1000 & 0xffffff, header.session);
  void* memory = safe_to_map(folder) && within_file_size_limit() ? map_file(made.path) : MAP_FAILED;
  made.mapped = memory != MAP_FAILED;
  if (!made.mapped) memory = mmap(nullptr, sizeof(Ring), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return made;
  made.ring = static_cast<Ring*>(memory);
  made.ring->header = header;
  return made;
}

void* keep_time(void* /*unused*/) {
  pthread_setname_np(pthread_self(), "rankle-watch");
  const Time tick = tick_for(ring->header.stall_limit);
  const timespec pause{tick / kSecond, tick % kSecond};
  uint64_t calls[kMaxThreads] = {};
  uint64_t operations = 0;
  for (int since_copy = kTicksPerBusyCopy;; ++since_copy) {
    const bool quiet = operations == load(ring->operations.count);
    operations = load(ring->operations.count);
    for (uint32_t i = 0; i < kMaxThreads; ++i) {
      ThreadRecord& thread = ring->threads[i];
      if (calls[i] != 0 && calls[i] == load(thread.calls) && !load(thread.ended)) record_python_stack(thread, i);
      calls[i] = load(thread.calls);
    }
    store(ring->header.heartbeat, now());
    if (!storage.mapped && since_copy >= (quiet ? kTicksPerQuietCopy : kTicksPerBusyCopy)) {
      copy_to_file();
      since_copy = 0;
    }
    nanosleep(&pause, nullptr);
  }
}

// The thread takes none of the job's signals.
void start_thread() {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  if (pthread_t thread{}; pthread_create(&thread, nullptr, keep_time, nullptr) == 0) pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

// Threads that get here together each make a ring, and one wins: none waits for another.
[[gnu::noinline]] void create_ring() {
  const char* folder = std::getenv(kOutVariable);
  if (!folder) return store(unwatched, true);
  replace(clock_offset, 0, read_clock(CLOCK_REALTIME) - read_clock(CLOCK_MONOTONIC));
  const int saved_errno = errno;
  const Storage made = create_storage(folder);
  if (!made.ring) {
    store(unwatched, true);
  } else if (replace(ring, nullptr, made.ring)) {
    storage = made;
    // CUDA cannot be used in the child of a process that has used it.
    pthread_atfork(nullptr, nullptr, [] { unwatched = true; });
    find_python();
    start_thread();
  } else {
    munmap(made.ring, sizeof(Ring));
    if (made.mapped) unlink(made.path);
  }
  errno = saved_errno;
}

[[gnu::destructor]] void note_exit() {
  if (!storage.ring || unwatched) return;
  store(ring->header.heartbeat, now());
  store(ring->header.exited, 1);
  if (!storage.mapped) copy_to_file();
}

}  // namespace

Ring* the_ring() {
  if (load(unwatched)) return nullptr;
  if (!load(ring)) create_ring();
  return load(ring);
}

void note_unseen_calls() {
  store(has_unseen_calls, true);
  if (load(ring) && !load(unwatched)) store(ring->header.overflowed, 1);
}

// Comparable between hosts, yet not moved when the system's time is set.
Time now() { return read_clock(CLOCK_MONOTONIC) + clock_offset; }

}  // namespace rankle::watch
