#include "runtime/tools/observer.h"
#include "runtime/kernel/files.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/un.h>

#include "runtime/tools/words.h"

namespace rankle::runtime::tools {
namespace {

constexpr int8_t kAbsent = -1;
constexpr int kFchmodat2 = 452;  // Linux 6.6.

// Which arguments of a call name a path. A call with two paths has two rules.
struct Rule {
  int number;
  Use use;
  int8_t folder;
  int8_t path;
  int8_t open_flags = kAbsent;
};

constexpr Rule kRules[] = {
    {SYS_openat, Use::kRead, 0, 1, 2},
    {SYS_open, Use::kRead, kAbsent, 0, 1},
    {SYS_openat2, Use::kWrite, 0, 1},
    {SYS_creat, Use::kWrite, kAbsent, 0},
    {SYS_stat, Use::kRead, kAbsent, 0},
    {SYS_lstat, Use::kRead, kAbsent, 0},
    {SYS_newfstatat, Use::kRead, 0, 1},
    {SYS_statx, Use::kRead, 0, 1},
    {SYS_access, Use::kRead, kAbsent, 0},
    {SYS_faccessat, Use::kRead, 0, 1},
    {SYS_faccessat2, Use::kRead, 0, 1},
    {SYS_readlink, Use::kRead, kAbsent, 0},
    {SYS_readlinkat, Use::kRead, 0, 1},
    {SYS_execve, Use::kRead, kAbsent, 0},
    {SYS_execveat, Use::kRead, 0, 1},
    {SYS_chdir, Use::kRead, kAbsent, 0},
    {SYS_getdents, Use::kList, 0, kAbsent},
    {SYS_getdents64, Use::kList, 0, kAbsent},
    {SYS_truncate, Use::kWrite, kAbsent, 0},
    {SYS_chmod, Use::kWrite, kAbsent, 0},
    {SYS_fchmod, Use::kWrite, 0, kAbsent},
    {SYS_fchmodat, Use::kWrite, 0, 1},
    {kFchmodat2, Use::kWrite, 0, 1},
    {SYS_utime, Use::kWrite, kAbsent, 0},
    {SYS_utimes, Use::kWrite, kAbsent, 0},
    {SYS_futimesat, Use::kWrite, 0, 1},
    {SYS_utimensat, Use::kWrite, 0, 1},
    {SYS_mkdir, Use::kReplace, kAbsent, 0},
    {SYS_mkdirat, Use::kReplace, 0, 1},
    {SYS_mknod, Use::kReplace, kAbsent, 0},
    {SYS_mknodat, Use::kReplace, 0, 1},
    {SYS_rmdir, Use::kReplace, kAbsent, 0},
    {SYS_unlink, Use::kReplace, kAbsent, 0},
    {SYS_unlinkat, Use::kReplace, 0, 1},
    {SYS_symlink, Use::kReplace, kAbsent, 1},
    {SYS_symlinkat, Use::kReplace, 1, 2},
    {SYS_link, Use::kRead, kAbsent, 0},
    {SYS_link, Use::kReplace, kAbsent, 1},
    {SYS_linkat, Use::kRead, 0, 1},
    {SYS_linkat, Use::kReplace, 2, 3},
    {SYS_rename, Use::kReplace, kAbsent, 0},
    {SYS_rename, Use::kReplace, kAbsent, 1},
    {SYS_renameat, Use::kReplace, 0, 1},
    {SYS_renameat, Use::kReplace, 2, 3},
    {SYS_renameat2, Use::kReplace, 0, 1},
    {SYS_renameat2, Use::kReplace, 2, 3},
    // These reach what no path shows. Their rules have no arguments.
    {SYS_connect, Use::kRead, kAbsent, kAbsent},
    {SYS_io_uring_setup, Use::kRead, kAbsent, kAbsent},
};

struct Chunk {
  char bytes[4097] = {};
};

// As much as is mapped, in two parts because a part that is not wholly mapped is not copied at all.
bool read_memory(uint32_t pid, uint64_t address, Chunk& chunk) {
  const size_t size = sizeof chunk.bytes - 1;
  const size_t first = size - address % size;
  const iovec local{chunk.bytes, size};
  const iovec remote[] = {{reinterpret_cast<void*>(address), first},
                          {reinterpret_cast<void*>(address + first), size - first}};
  return sys(SYS_process_vm_readv, pid, &local, 1, remote, 2, 0) > 0;
}

// Empty and "." parts are dropped. ".." stays, because a link may come before it.
void append_parts(Path& path, std::string_view parts) {
  while (!parts.empty()) {
    const std::string_view part = take_item(parts, '/');
    if (!part.empty() && part != ".") path << "/" << part;
  }
}

// Leaves `path` empty if the call names no file. False if the tool's process cannot be read.
bool find_path(const seccomp_notif& call, const Rule& rule, Path& path) {
  Chunk given;
  if (rule.path != kAbsent && call.data.args[rule.path] != 0 &&
      !read_memory(call.pid, call.data.args[rule.path], given)) {
    return false;
  }
  if (given.bytes[0] == '\0' && rule.use == Use::kRead) return true;  // The descriptor's path was noted at its open.
  if (given.bytes[0] != '/') {
    const int folder = rule.folder == kAbsent ? AT_FDCWD : static_cast<int>(call.data.args[rule.folder]);
    Text<64> link("/proc/", call.pid);
    folder == AT_FDCWD ? link << "/cwd" : link << "/fd/" << folder;
    Chunk base;
    if (sys(SYS_readlink, link.c_str(), base.bytes, sizeof base.bytes - 1) <= 0) return false;
    if (base.bytes[0] != '/') return true;
    append_parts(path, base.bytes);
  }
  append_parts(path, given.bytes);
  return true;
}

// Processor counts, the tool's own memory map, /dev/null and their like are no inputs of a build.
bool describes_machine(std::string_view path) {
  return path.starts_with("/proc/") || path.starts_with("/sys/") ||
         (path.starts_with("/dev/") && !path.starts_with("/dev/shm/"));
}

// glibc looks for a name service daemon, which is seldom there. A server that does answer is an input that no file
// shows.
void note_connect(const seccomp_notif& call, Record& record) {
  Chunk address;
  const auto& local = reinterpret_cast<const sockaddr_un&>(address.bytes);
  if (read_memory(call.pid, call.data.args[1], address) && local.sun_family == AF_UNIX && local.sun_path[0] == '/') {
    record.note(Path(local.sun_path), Use::kRead);
  } else {
    record.spoil();
  }
}

void note_call(const seccomp_notif& call, Record& record) {
  const int number = call.data.nr;
  if (call.data.arch != AUDIT_ARCH_X86_64 || number == SYS_io_uring_setup) return record.spoil();
  if (number == SYS_connect) return note_connect(call, record);
  for (const Rule& rule : kRules) {
    if (rule.number != number) continue;
    Path path("");
    if (!find_path(call, rule, path)) record.spoil();
    if (path.size() == 0 || describes_machine(path)) continue;
    const bool opens_to_write =
        rule.open_flags != kAbsent && (call.data.args[rule.open_flags] & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)) != 0;
    const Use use = opens_to_write ? Use::kWrite : rule.use;
    if (use == Use::kRead && is_steady(path)) continue;
    record.note(path, use);
    const bool renames = number == SYS_rename || number == SYS_renameat || number == SYS_renameat2;
    if (renames && S_ISDIR(look_at(path.c_str()).mode)) record.spoil();  // All that is in it moves unseen.
  }
}

// Asks the kernel to hand the processor straight over at each notification (Linux 6.6). Older ones refuse.
void prefer_direct_wakes(const File& listener) { sys(SYS_ioctl, listener.fd(), SECCOMP_IOW(4, uint64_t), 1); }

}  // namespace

long submit_to_observer() {
  constexpr uint8_t kCount = std::size(kRules);
  trace::FixedVector<sock_filter, kCount + 5> filter;
  filter.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, arch)));
  filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 0, kCount + 2));
  filter.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)));
  uint8_t to_notify = kCount;
  for (const Rule& rule : kRules) {
    filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(rule.number), to_notify--, 0));
  }
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF));
  const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.begin()};
  sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  return sys(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
}

void observe(const File& listener, long pid, Record& record) {
  prefer_direct_wakes(listener);
  const File process(sys(SYS_pidfd_open, pid, 0));
  for (;;) {
    pollfd events[] = {{static_cast<int>(listener.fd()), POLLIN, 0}, {static_cast<int>(process.fd()), POLLIN, 0}};
    if (sys(SYS_poll, events, 2, -1) <= 0) continue;
    if ((events[0].revents & POLLIN) == 0 || events[1].revents != 0) return;
    seccomp_notif call{};
    if (sys(SYS_ioctl, listener.fd(), SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;
    note_call(call, record);
    seccomp_notif_resp go_on{.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    sys(SYS_ioctl, listener.fd(), SECCOMP_IOCTL_NOTIF_SEND, &go_on);
  }
}

}  // namespace rankle::runtime::tools
