#include "runtime/core/restore/open_files.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <charconv>
#include <utility>

#include "protocol/station.h"
#include "runtime/base/folders.h"

namespace rankle::runtime {
namespace {

constexpr int kFirstAside = protocol::kSharedFd + 1;
// A program that gets near those would have other numbers than after a plain fork.
constexpr int kHighestTracked = protocol::kParcelFd - 8;

long copy_aside(long fd) { return traceless_sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, kFirstAside); }

bool close_between(int first, int last) { return first > last || traceless_sys(SYS_close_range, first, last, 0) == 0; }

}  // namespace

bool OpenFiles::start() {
  const long folder = traceless_sys(SYS_open, "/proc/self/fd", O_RDONLY | O_DIRECTORY);
  bool fits = folder >= 0;
  for_each_entry(folder, [&](const dirent64& entry) {
    const std::string_view name = entry.d_name;
    int fd = -1;
    std::from_chars(name.begin(), name.end(), fd);
    if (fd < 0 || fd == folder || !(fits &= !old_.full() && fd < kFirstAside)) return;
    old_.push_back({fd, static_cast<int>(traceless_sys(SYS_fcntl, fd, F_GETFD)), -1, false});
  });
  traceless_sys(SYS_close, folder);
  return fits;
}

long OpenFiles::open_aside(const char* path) {
  const long fd = traceless_sys(SYS_open, path, O_RDONLY);
  const long aside = copy_aside(fd);
  traceless_sys(SYS_close, fd);
  return aside;
}

void OpenFiles::close_those_aside() {
  for (long fd = kFirstAside; traceless_sys(SYS_close, fd) == 0;) ++fd;
}

bool OpenFiles::is_old(long fd) const {
  const Old* old = std::ranges::find(old_, static_cast<int>(fd), &Old::fd);
  return old != old_.end() && !old->is_closed;
}

bool OpenFiles::prepare_to_close(long fd) {
  if (static_cast<int>(fd) >= kHighestTracked) return false;
  Old* old = std::ranges::find(old_, static_cast<int>(fd), &Old::fd);
  if (old == old_.end()) return true;
  if (old->spare < 0) old->spare = static_cast<int>(copy_aside(fd));
  has_changed_ = true;
  return old->is_closed = old->spare >= 0;
}

std::optional<long> OpenFiles::open(const RealCall& call) {
  if (highest_ >= kHighestTracked) return std::nullopt;
  const long result = call.run();
  const int* pair = reinterpret_cast<const int*>(call.number == SYS_socketpair ? call.arg[3] : call.arg[0]);
  const bool gives_pair = result == 0 && (call.number == SYS_socketpair || call.number == SYS_pipe2);
  highest_ = std::max(highest_, gives_pair ? pair[1] : static_cast<int>(result));
  has_changed_ = true;
  return result;
}

std::optional<long> OpenFiles::replace(const RealCall& call) {
  const bool was_old = is_old(call.arg[1]);
  if (is_old(call.arg[0]) || !prepare_to_close(call.arg[1])) return std::nullopt;
  const std::optional<long> result = open(call);
  // If it failed, the old descriptor is still there. A call that fails can be made again.
  return was_old && result < 0 ? std::nullopt : result;
}

std::optional<long> OpenFiles::control(const RealCall& call) {
  const auto command = static_cast<unsigned>(call.arg[1]);
  const bool only_asks = call.number == SYS_fcntl   ? command == F_GETFD || command == F_GETFL
                         : call.number == SYS_ioctl ? command == TCGETS || command == TIOCGWINSZ
                                                    : call.arg[1] == 0 && call.arg[2] == SEEK_CUR;
  if (only_asks) return call.run();
  if (is_old(call.arg[0])) return std::nullopt;
  if (call.number == SYS_lseek) return call.run();
  if (call.number == SYS_ioctl) {
    return command == FIOCLEX || command == FIONCLEX || command == FIONBIO || command == FIONREAD
               ? std::optional(call.run())
               : std::nullopt;
  }
  if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
    return call.arg[2] < kHighestTracked ? open(call) : std::nullopt;
  return command == F_SETFD || command == F_SETFL ? std::optional(call.run()) : std::nullopt;
}

std::optional<long> OpenFiles::use(const RealCall& call) {
  switch (call.number) {
    case SYS_eventfd2:
    case SYS_memfd_create:
    case SYS_open:
    case SYS_openat:
    case SYS_pipe2:
    case SYS_socket:
    case SYS_socketpair:
      return open(call);
    case SYS_dup:
      return is_old(call.arg[0]) ? std::nullopt : open(call);
    case SYS_dup2:
    case SYS_dup3:
      return replace(call);
    case SYS_close:
      return prepare_to_close(call.arg[0]) ? std::optional(call.run()) : std::nullopt;
    case SYS_fcntl:
    case SYS_ioctl:
    case SYS_lseek:
      return control(call);
    case SYS_sendfile:
      return is_old(call.arg[0]) || is_old(call.arg[1]) ? std::nullopt : std::optional(call.run());
    case SYS_fallocate:
    case SYS_fchmod:
    case SYS_fchown:
    case SYS_fdatasync:
    case SYS_flock:
    case SYS_fsync:
    case SYS_ftruncate:
    case SYS_getdents64:
    case SYS_pwrite64:
    case SYS_pwritev:
    case SYS_read:
    case SYS_readv:
    case SYS_write:
    case SYS_writev:
      return is_old(call.arg[0]) ? std::nullopt : std::optional(call.run());
    default:
      return std::nullopt;
  }
}

bool OpenFiles::undo() {
  if (!std::exchange(has_changed_, false)) return true;
  int next = 0;
  for (Old& old : old_) {
    if (next <= highest_ && !close_between(next, old.fd - 1)) return false;
    next = old.fd + 1;
    if (std::exchange(old.is_closed, false) &&
        traceless_sys(SYS_dup3, old.spare, old.fd, old.flags != 0 ? O_CLOEXEC : 0) < 0)
      return false;
  }
  highest_ = 0;
  return true;
}

}  // namespace rankle::runtime
