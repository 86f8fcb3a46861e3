#include "trace/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "trace/schedule.h"

namespace rankle::trace {
namespace {

constexpr size_t kLargestInput = size_t{2} << 30;

[[noreturn]] void fail(const char* verb, const std::string& path, int error) {
  throw UsageError(fmt::format("cannot {} {}: {}", verb, path, std::strerror(error)));
}

// Returns 0 or errno, and closes `fd`.
int write_and_close(int fd, std::string_view content) {
  int error = 0;
  while (error == 0 && !content.empty()) {
    const ssize_t written = write(fd, content.data(), content.size());
    if (written >= 0) {
      content.remove_prefix(written);
    } else if (errno != EINTR) {
      error = errno;
    }
  }
  return close(fd) != 0 && error == 0 ? errno : error;
}

}  // namespace

std::string read_file(const std::string& path) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) fail("read", path, errno);
  std::string content;
  char buffer[1 << 16];
  ssize_t size = 0;
  while (content.size() < kLargestInput && (size = read(fd, buffer, sizeof buffer)) > 0) content.append(buffer, size);
  const int error = size < 0 ? errno : size > 0 ? EFBIG : 0;
  close(fd);
  if (error != 0) fail("read", path, error);
  return content;
}

void write_file(const std::string& path, std::string_view content) {
  std::error_code ignored;  // The open below gives the better message.
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);

  // A device or pipe, such as /dev/stdout, must not be replaced.
  struct stat info {};
  const bool in_place = stat(path.c_str(), &info) == 0 && !S_ISREG(info.st_mode);
  const std::string draft = in_place ? path : fmt::format("{}.{}.part", path, getpid());
  const int fd = open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (fd < 0) fail("write", path, errno);
  int error = write_and_close(fd, content);
  if (!in_place && error == 0 && rename(draft.c_str(), path.c_str()) != 0) error = errno;
  if (error == 0) return;
  if (!in_place) unlink(draft.c_str());
  fail("write", path, error);
}

}  // namespace rankle::trace
