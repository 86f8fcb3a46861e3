#include "runtime/entry/syscalls/proc.h"

#include <fcntl.h>

#include <charconv>

#include "os/path_table.h"
#include "runtime/base/buffer.h"
#include "runtime/base/words.h"
#include "runtime/core/carrier.h"

namespace rankle::runtime {

bool translate_proc_path(std::string_view path, Text<256>& real) {
  if (!path.starts_with("/proc/")) return false;
  path.remove_prefix(6);
  int pid = 0;
  const char* end = std::from_chars(path.begin(), path.end(), pid).ptr;
  const ProcessId process = path.starts_with("self/task/") ? local.process : the_world().find_process(pid);
  if (process == kNone) return false;
  path.remove_prefix(pid == 0 ? 4 : end - path.begin());
  if (path.starts_with("/task/")) path.remove_prefix(std::min(path.find('/', 6), path.size()));
  real << "/proc/" << the_world().processes()[process].real_pid << path;
  return true;
}

bool shows_this_process(std::string_view path) {
  if (os::is_under(path, "/dev/fd") || path.starts_with("/dev/std") || path == "/proc") return true;
  if (!path.starts_with("/proc/")) return false;
  path.remove_prefix(6);
  return path.starts_with("self") || path.starts_with("thread-self") || (path[0] >= '0' && path[0] <= '9');
}

void disguise_stat(int fd, std::string_view path) {
  auto& world = the_world();
  if (!path.starts_with("/proc/") || !path.ends_with("/stat") || world.settings().first_edition()) return;
  path.remove_prefix(6);
  const std::string_view name = take_item(path, '/');
  int pid = world.my_process().pid;
  if (name != "self" && std::from_chars(name.begin(), name.end(), pid).ptr != name.end()) return;
  if (path != "stat" || world.find_process(pid) == kNone) return;

  // The fields are those of proc_pid_stat(5). The second is a name in parentheses, which may hold any character.
  constexpr int kStartTime = 22;
  static char bytes[2048];
  const std::string_view line(bytes, std::max(0L, sys(SYS_pread64, fd, bytes, sizeof bytes, 0)));
  const size_t opening = line.find(" ("), closing = line.rfind(") ");
  if (opening == line.npos || closing == line.npos || closing < opening) return;
  const File copy(sys(SYS_memfd_create, "stat", 0));
  bool is_whole = copy.write(Text<16>(pid)) && copy.write(line.substr(opening, closing + 1 - opening));
  std::string_view rest = line.substr(closing + 2);
  for (int field = 3; field < kStartTime; ++field) is_whole &= copy.write(" ") && copy.write(take_item(rest, ' '));
  take_item(rest, ' ');
  is_whole &= copy.write(Text<16>(" ", pid - world::kFirstPid + 1, " ")) && copy.write(rest);
  const File reader(Text<64>("/proc/self/fd/", copy.fd()).c_str(), O_RDONLY);
  if (is_whole) sys(SYS_dup3, reader.fd(), fd, sys(SYS_fcntl, fd, F_GETFD) == FD_CLOEXEC ? O_CLOEXEC : 0);
}

}  // namespace rankle::runtime
