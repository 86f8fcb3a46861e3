#include "runtime/adapters/tools/file_state.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <ctime>

#include "runtime/files/listing.h"
#include "runtime/files/route.h"

namespace rankle::runtime::tools {
namespace {

using private_files::private_sys;

constexpr Nanos kSettlesAfter = 2 * trace::kSecond;  // The coarsest file times in use.
constexpr Nanos kNewFor = 3600 * trace::kSecond;

Nanos to_nanos(const timespec& time) { return time.tv_sec * trace::kSecond + time.tv_nsec; }

FileState state_of(const char* path, struct stat& status) {
  FileState state;
  if (private_sys(SYS_lstat, path, &status) != 0) return state;
  if (S_ISLNK(status.st_mode)) {
    char target[4096];
    const long size = std::max(0L, private_sys(SYS_readlink, path, target, sizeof target));
    state.link = hash_bytes(0, {target, static_cast<size_t>(size)}) | 1;
    if (private_sys(SYS_stat, path, &status) != 0) return state;
  }
  state.mode = status.st_mode;
  if (!S_ISREG(state.mode)) return state;
  state.modified = to_nanos(status.st_mtim);
  const int64_t parts[] = {static_cast<int64_t>(status.st_dev), static_cast<int64_t>(status.st_ino), status.st_size,
                           state.modified, to_nanos(status.st_ctim)};
  state.identity = hash_bytes(0, bytes_of(parts));
  return state;
}

}  // namespace

FileState look_at(const char* path) {
  struct stat status {};
  return state_of(path, status);
}

FileState examine(const char* path) {
  struct stat status {};
  FileState state = state_of(path, status);
  if (!S_ISREG(state.mode)) return state;
  timespec now{};
  sys(SYS_clock_gettime, CLOCK_REALTIME, &now);
  const Nanos age = to_nanos(now) - to_nanos(status.st_ctim);
  state.settled = age > kSettlesAfter;
  if (age < kNewFor) state.content = hash_content(path);
  return state;
}

uint64_t hash_content(const char* path) {
  const File file(private_files::real_path(path), O_RDONLY);
  char chunk[8192];
  uint64_t hash = 0;
  for (;;) {
    const long size = sys(SYS_read, file.fd(), chunk, sizeof chunk);
    if (size <= 0) return size == 0 ? hash | 1 : 0;
    hash = hash_bytes(hash, {chunk, static_cast<size_t>(size)});
  }
}

uint64_t hash_listing(const char* folder) {
  private_files::Location at;
  at.find(private_files::kSelf, AT_FDCWD, folder, {true, true});
  uint64_t sum = 0;  // The order of the entries is the file system's own business.
  private_files::for_each_visible(
      at, [&](const dirent64& entry) { sum += trace::mix(trace::hash_text(entry.d_name), entry.d_type); });
  return sum | 1;
}

void set_modified(const char* path, int64_t time) {
  const timespec times[] = {{0, UTIME_OMIT}, {time / trace::kSecond, time % trace::kSecond}};
  private_sys(SYS_utimensat, AT_FDCWD, path, times, 0);
}

}  // namespace rankle::runtime::tools
