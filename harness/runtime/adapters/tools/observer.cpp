#include "runtime/adapters/tools/observer.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "runtime/adapters/tools/processors.h"
#include "runtime/base/words.h"
#include "runtime/entry/syscalls/files.h"
#include "runtime/files/listing.h"
#include "runtime/files/route.h"

namespace rankle::runtime::tools {
namespace {

using os::Effect;
using os::kNoArgument;
using private_files::Request;

constexpr long kOtherCalls[] = {SYS_creat, SYS_getdents64, SYS_getcwd, SYS_connect, SYS_openat2, SYS_io_uring_setup};
constexpr uint64_t kRedZone = 128;

struct Chunk {
  char bytes[4097] = {};
};

// One thread of the tool, stopped in a call.
struct Stopped {
  explicit Stopped(long id) : pid(id) { sys(SYS_ptrace, PTRACE_GETREGS, pid, nullptr, &registers); }
  void store() const { sys(SYS_ptrace, PTRACE_SETREGS, pid, nullptr, &registers); }
  unsigned long long& argument(int index) {
    user_regs_struct& r = registers;
    return *std::array{&r.rdi, &r.rsi, &r.rdx, &r.r10, &r.r8, &r.r9}[index];
  }

  // As much as is mapped, in two parts because a part that is not wholly mapped is not copied at all.
  bool read(uint64_t address, Chunk& chunk) const {
    const size_t size = sizeof chunk.bytes - 1;
    const size_t first = size - address % size;
    const iovec local{chunk.bytes, size};
    const iovec remote[] = {{reinterpret_cast<void*>(address), first},
                            {reinterpret_cast<void*>(address + first), size - first}};
    return sys(SYS_process_vm_readv, pid, &local, 1, remote, 2, 0) > 0;
  }

  bool write(uint64_t address, const void* bytes, size_t size) const {
    const iovec local{const_cast<void*>(bytes), size}, remote{reinterpret_cast<void*>(address), size};
    return sys(SYS_process_vm_writev, pid, &local, 1, &remote, 1, 0) == static_cast<long>(size);
  }

  // The kernel skips the call.
  void answer(long result) {
    registers.orig_rax = -1;
    registers.rax = result;
    store();
  }

  long pid;
  user_regs_struct registers{};
};

// Empty and "." parts are dropped. ".." stays, because a link may come before it.
void append_parts(Path& path, std::string_view parts) {
  while (!parts.empty()) {
    const std::string_view part = take_item(parts, '/');
    if (!part.empty() && part != ".") path << "/" << part;
  }
}

// Processor counts, the tool's own memory map, /dev/null and their like are no inputs of a build.
bool describes_machine(std::string_view path) {
  return path.starts_with("/proc/") || path.starts_with("/sys/") ||
         (path.starts_with("/dev/") && !path.starts_with("/dev/shm/"));
}

class Observer {
 public:
  explicit Observer(Record& record) : record_(record) {}

  // Returns whether the thread must also be stopped when the call returns.
  bool on_call(Stopped call) {
    Request request{.caller = call.pid, .number = static_cast<long>(call.registers.orig_rax)};
    for (int i = 0; i < 6; ++i) request.arg[i] = static_cast<long>(call.argument(i));
    if (request.number == SYS_openat2 || request.number == SYS_io_uring_setup) return call.answer(-ENOSYS), false;
    if (request.number == SYS_connect) return note_connect(call), false;
    if (request.number == SYS_getdents64) return list_folder(call), false;
    if (request.number == SYS_getcwd) return give_working_folder(call), false;
    os::spell_out_creat(request.number, request.arg);
    const os::PathCall* shape = os::find_path_call(request.number);
    if (shape == nullptr) return record_.spoil(), false;  // A 32-bit program's.

    Chunk paths[2];
    for (const bool is_target : {true, false}) {
      const int8_t index = (is_target ? shape->target : shape->source).path;
      if (index == kNoArgument || request.arg[index] == 0) continue;
      if (!call.read(request.arg[index], paths[is_target])) return record_.spoil(), call.answer(-EFAULT), false;
      request.arg[index] = to_register(paths[is_target].bytes);
    }
    note_paths(request, *shape);
    if (const auto answer = private_files::route(request)) return call.answer(*answer), false;
    return request.replaced != 0 && redirect(call, request, *shape);
  }

  // A system call leaves its argument registers as they were.
  void on_return(Stopped call) {
    Saved* saved = find_saved(call.pid);
    if (saved == nullptr) return;
    saved->registers.rax = call.registers.rax;
    call.registers = saved->registers;
    call.store();
    forget(call.pid);
  }

  void forget(long pid) {
    if (Saved* saved = find_saved(pid)) saved->pid = 0;
  }

 private:
  struct Saved {
    long pid;
    user_regs_struct registers;
  };
  struct Cursor {
    long pid, fd;
    uint64_t position;
  };

  template <class T>
  static std::span<T> all_in(const Buffer& buffer) {
    return {reinterpret_cast<T*>(buffer.data()), buffer.size() / sizeof(T)};
  }

  Saved* find_saved(long pid) {
    for (Saved& saved : all_in<Saved>(saved_)) {
      if (saved.pid == pid) return &saved;
    }
    return nullptr;
  }

  // The new paths go below the thread's stack pointer.
  bool redirect(Stopped& call, const Request& request, const os::PathCall& shape) {
    const Saved before{call.pid, call.registers};
    uint64_t place = call.registers.rsp - kRedZone;
    for (int i = 0; i < 6; ++i) {
      if ((request.replaced >> i & 1) != 0) {
        const std::string_view path = reinterpret_cast<const char*>(request.arg[i]);
        place -= path.size() + 1;
        if (!call.write(place, path.data(), path.size() + 1)) return Stopped(call.pid).answer(-ENOMEM), false;
        call.argument(i) = place;
      } else if (i != shape.target.path && i != shape.source.path) {
        call.argument(i) = request.arg[i];
      }
    }
    call.registers.orig_rax = request.number;
    call.store();
    Saved* free = find_saved(0);
    *(free != nullptr ? free : reinterpret_cast<Saved*>(saved_.grow(sizeof(Saved)))) = before;
    return true;
  }

  void note_path(const Request& request, os::PathArgument argument, Use use) {
    const char* pointer =
        argument.path == kNoArgument ? nullptr : reinterpret_cast<const char*>(request.arg[argument.path]);
    const std::string_view given = private_files::as_program_knows(pointer == nullptr ? "" : pointer);
    if (given.empty() && use == Use::kRead) return;  // The descriptor's path was noted at its open.
    Path path("");
    if (!given.starts_with('/')) {
      const int folder = argument.folder == kNoArgument ? AT_FDCWD : static_cast<int>(request.arg[argument.folder]);
      if (private_files::path_of(request.caller, folder, place_.path) != 0) return;
      append_parts(path, place_.path);
    }
    append_parts(path, given);
    if (path.size() == 0 || describes_machine(path) || (use == Use::kRead && is_steady(path))) return;
    record_.note(path, use);
    const os::PathCall* shape = os::find_path_call(request.number);
    const bool renames = shape != nullptr && shape->effect == Effect::kRename;
    if (renames && S_ISDIR(look_at(path.c_str()).mode)) record_.spoil();  // All that is in it moves unseen.
  }

  void note_paths(const Request& request, const os::PathCall& shape) {
    const Effect effect = shape.effect;
    const long flags = effect == Effect::kOpen ? request.arg[shape.target.path + 1] : 0;
    const bool writes =
        effect == Effect::kAlter || effect == Effect::kTruncate || (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) != 0;
    const bool reads = effect == Effect::kLook || effect == Effect::kOpen;
    const bool executes = request.number == SYS_execve || request.number == SYS_execveat;
    if (shape.source.path != kNoArgument)
      note_path(request, shape.source, effect == Effect::kLink ? Use::kRead : Use::kReplace);
    note_path(request, shape.target,
              executes ? Use::kExecute
              : writes ? Use::kWrite
              : reads  ? Use::kRead
                       : Use::kReplace);
  }

  // glibc looks for a name service daemon, which is seldom there. A server that does answer is an input that no file
  // shows.
  void note_connect(Stopped& call) {
    Chunk address;
    const auto& local = reinterpret_cast<const sockaddr_un&>(address.bytes);
    if (call.read(call.argument(1), address) && local.sun_family == AF_UNIX && local.sun_path[0] == '/') {
      record_.note(Path(local.sun_path), Use::kRead);
    } else {
      record_.spoil();
    }
  }

  // The first call gets all entries if they fit, as they do in glibc's buffer up to about a thousand.
  void list_folder(Stopped& call) {
    const auto fd = static_cast<int>(call.argument(0));
    note_path({.caller = call.pid, .number = SYS_getdents64, .arg = {fd}}, os::kOpenFile, Use::kList);
    if (!private_files::needs_merged_listing(call.pid, fd, place_) || place_.side == os::Side::kOwn) return;
    const auto cursors = all_in<Cursor>(cursors_);
    const auto found =
        std::find_if(cursors.begin(), cursors.end(), [&](Cursor& c) { return c.pid == call.pid && c.fd == fd; });
    Cursor& cursor = found != cursors.end() ? *found : *new (cursors_.grow(sizeof(Cursor))) Cursor{call.pid, fd};
    char entries[1 << 15];
    const long size =
        private_files::list(place_, cursor.position, {entries, std::min<size_t>(sizeof entries, call.argument(2))});
    if (size <= 0) cursor.position = 0;
    call.answer(size <= 0 || call.write(call.argument(1), entries, size) ? size : -EFAULT);
  }

  void give_working_folder(Stopped& call) {
    bool is_private = false;
    if (private_files::path_of(call.pid, AT_FDCWD, place_.path, &is_private) != 0 || !is_private) return;
    const size_t size = place_.path.size() + 1;
    call.answer(size > call.argument(1)                                   ? -ERANGE
                : call.write(call.argument(0), place_.path.c_str(), size) ? size
                                                                          : -EFAULT);
  }

  Record& record_;
  private_files::Location place_;
  Buffer saved_;
  Buffer cursors_;
};

}  // namespace

bool attach_observer(long pid) {
  constexpr long kOptions = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL | PTRACE_O_TRACEEXEC |
                            PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE;
  return sys(SYS_ptrace, PTRACE_SEIZE, pid, nullptr, kOptions) == 0;
}

void submit_to_observer() {
  trace::FixedVector<long, 128> numbers;
  for (const os::SystemCall& call : os::system_calls()) {
    if (call.paths.effect != os::Effect::kNoPath) numbers.push_back(call.number);
  }
  for (const long number : kOtherCalls) numbers.push_back(number);
  auto to_trace = static_cast<uint8_t>(numbers.size());
  trace::FixedVector<sock_filter, 128 + 5> filter;
  filter.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, arch)));
  filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 0, static_cast<uint8_t>(to_trace + 1)));
  filter.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)));
  for (const long number : numbers) {
    filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(number), to_trace--, 0));
  }
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE));
  const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.begin()};
  sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  sys(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
}

std::pair<int, bool> observe(long pid, Record& record) {
  Observer observer(record);
  Companion companion;
  for (bool saw_calls = false;;) {
    int status = 0;
    const long stopped = sys(SYS_wait4, -1, &status, __WALL, nullptr);
    if (stopped == -EINTR) continue;
    if (stopped < 0 || (stopped == pid && !WIFSTOPPED(status))) return {status, saw_calls};
    const int event = status >> 16;
    const bool returns = WIFSTOPPED(status) && WSTOPSIG(status) == (SIGTRAP | 0x80);
    if (!WIFSTOPPED(status) || event == PTRACE_EVENT_EXEC) observer.forget(stopped);
    companion.on_stop(stopped, WIFSTOPPED(status) ? event : PTRACE_EVENT_EXIT);
    if (!WIFSTOPPED(status)) continue;
    if (returns) observer.on_return(Stopped(stopped));
    saw_calls |= event == PTRACE_EVENT_SECCOMP;
    const bool follows = event == PTRACE_EVENT_SECCOMP && observer.on_call(Stopped(stopped));
    sys(SYS_ptrace, follows ? PTRACE_SYSCALL : PTRACE_CONT, stopped, nullptr,
        event == 0 && !returns ? WSTOPSIG(status) : 0);
  }
}

}  // namespace rankle::runtime::tools
