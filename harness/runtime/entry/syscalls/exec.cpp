// execve. The new program gets the runtime whatever the environment says, and takes over the calling actor.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "runtime/base/buffer.h"
#include "runtime/base/elf_file.h"
#include "runtime/base/words.h"
#include "runtime/core/hooks.h"
#include "runtime/core/signals.h"
#include "runtime/core/steps.h"
#include "runtime/core/trap_filter.h"
#include "runtime/entry/syscalls/clock.h"
#include "runtime/entry/syscalls/descriptors.h"
#include "runtime/entry/syscalls/files.h"
#include "runtime/entry/syscalls/lifetime.h"
#include "runtime/files/route.h"

namespace rankle::runtime {
namespace {

constexpr std::string_view kPreload = "LD_PRELOAD=";
constexpr std::string_view kTunables = "GLIBC_TUNABLES=";

// A copy of an environment with other values for the two variables that rankle needs.
class Environment {
 public:
  Environment(char* const* envp, bool controlled, std::string_view sanitizer = {})
      : preload_(kPreload), tunables_(kTunables) {
    size_t count = 0;
    while (envp != nullptr && envp[count] != nullptr) ++count;
    bytes_ = (count + 3) * sizeof(char*);
    entries_ = reinterpret_cast<const char**>(
        sys(SYS_mmap, 0, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    const char** next = entries_;
    std::string_view their_preload;
    for (const char* entry : std::span(envp, count)) {
      const std::string_view text = entry;
      if (text.starts_with(kPreload)) {
        their_preload = text.substr(kPreload.size());
      } else if (text.starts_with(kTunables) && controlled) {
        tunables_ << text.substr(kTunables.size());
      } else {
        *next++ = entry;
      }
    }
    set_preload(their_preload, controlled, sanitizer);
    if (preload_.size() > kPreload.size()) *next++ = preload_.c_str();
    if (!controlled) return;
    if (!tunables_.view().ends_with(protocol::kTunables)) {
      tunables_ << (tunables_.size() > kTunables.size() ? ":" : "") << protocol::kTunables;
    }
    *next = tunables_.c_str();
  }
  ~Environment() { sys(SYS_munmap, entries_, bytes_); }
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;

  char* const* entries() const { return const_cast<char* const*>(entries_); }

 private:
  void set_preload(std::string_view theirs, bool controlled, std::string_view sanitizer) {
    // A sanitizer's runtime comes first for the program that is linked with it, and only for that one.
    const ElfFile old_program("/proc/self/exe");
    if (const std::string_view old = old_program.sanitizer(); !old.empty() && theirs.starts_with(old)) {
      theirs.remove_prefix(std::min(old.size() + 1, theirs.size()));
    }
    if (!sanitizer.empty()) preload_ << sanitizer << ":";
    const std::string_view ours = the_world().settings().preload;
    const size_t at = theirs.find(ours);
    if (at == std::string_view::npos) {
      preload_ << theirs << (controlled && !theirs.empty() ? ":" : "") << (controlled ? ours : "");
    } else if (controlled) {
      preload_ << theirs;
    } else {
      theirs.remove_prefix(at + ours.size());  // What comes before ours is a sanitizer's runtime, or the watcher.
      preload_ << (theirs.starts_with(':') ? theirs.substr(1) : theirs);
    }
  }

  Text<8192> preload_;
  Text<1024> tunables_;
  const char** entries_;
  size_t bytes_;
};

void finish_other_threads() {
  auto& world = the_world();
  for (ActorId id = 0; id < world.actors().size(); ++id) {
    const world::Actor& actor = world.actors()[id];
    const bool other = id != world.current() && actor.process == local.process;
    if (other && actor.state != world::ActorState::kFinished) world.finish_actor(id);
  }
  world.abandon_robust_locks(world.current());
  world.my_process().main = world.current();
  world.me().tid = world.my_process().pid;
  reset_signal_handlers();
  the_world().remove_alarms(local.process, 0);  // Only that of setitimer outlives an exec.
}

// The dynamic loader runs before the runtime does, and so looks among the real files.
void name_private_libraries(const ElfFile& program) {
  if (private_files::table() == nullptr) return;
  private_files::table()->for_each([&](std::string_view path, const os::PathEntry& entry) {
    if (entry.use == os::Use::kNone || !contains(path, ".so")) return;
    if (program.find_needed([&](std::string_view name) { return name == after(path, "/"); }).empty()) return;
    the_world().journal().remark(Text<1024>("A program was started that needs ", path,
                                            ", which is private. It gets that only through $ORIGIN; use --real-path."));
  });
}

// posix_spawn gives its child a stack of 36 KiB, which is too little to watch a tool from.
[[noreturn, gnu::noinline]] void run_tool_on_new_stack(const char* path, char* const* argv, char* const* envp) {
  constexpr long kSize = 1 << 20;
  const long low = sys(SYS_mmap, nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (low < 0) lose_control("there is no memory left to run a build tool");
  void (*run)(const char*, char* const*, char* const*) = [](auto... command) {
    exit_process(tools::run_build_tool(command...));
  };
  // Asking for the frame's address makes the compiler keep a frame pointer, so stacks can still be unwound past here.
  asm volatile("mov %0, %%rsp; call *%1"
               :
               : "r"(low + kSize), "r"(run), "r"(__builtin_frame_address(0)), "D"(path), "S"(argv), "d"(envp)
               : "memory");
  __builtin_unreachable();
}

[[noreturn]] void run_uncontrolled(const char* path, char* const* argv, char* const* envp) {
  auto& world = the_world();
  finish_other_threads();
  world.my_process().is_tool = true;
  const std::string_view name = path;
  world.me().name = world.journal().intern(name.substr(name.rfind('/') + 1));
  close_on_exec_descriptors();
  finish_exec();
  escape_trap_filter();
  const Environment plain(envp, false);
  run_tool_on_new_stack(path, argv, plain.entries());
}

// A file that was open for writing at a snapshot stays so in the frozen process, and Linux will not run it. Returns
// whether a copy has taken its place.
bool replace_if_only_frozen(const Path& path) {
  const Text<PATH_MAX> real(private_files::real_path(path.c_str()));
  if (!is_put_back(real)) return false;
  const File old(real.c_str(), O_RDONLY);
  struct stat info {};
  if (sys(SYS_fstat, old.fd(), &info) != 0 || is_written_by_program(identity_of(info))) return false;
  shared().station.files_changed = shared().station.private_files_changed = true;
  sys(SYS_unlink, real.c_str());
  const File copy(real.c_str(), O_WRONLY | O_CREAT | O_EXCL, info.st_mode & 07777);
  return sys(SYS_sendfile, copy.fd(), old.fd(), nullptr, info.st_size) == info.st_size;
}

}  // namespace

void finish_exec() {
  auto& world = the_world();
  world::Process& process = world.my_process();
  if (process.is_execing) finish_other_threads();
  process.is_execing = false;
  process.has_execed = true;
  world.wake_all(process.events);
  world.wake_all(world.state().io);  // Descriptors have been closed.
}

long execute(const Syscall& call) {
  auto& world = the_world();
  const int first = call.number == SYS_execveat ? 1 : 0;
  const Path path(first == 1 ? call.integer(0) : AT_FDCWD, call.pointer<const char>(first));
  auto* const* argv = call.pointer<char* const>(first + 1);
  auto* const* envp = call.pointer<char* const>(first + 2);
  step_to_read(call, path);
  if (const long error = private_files::private_sys(SYS_access, path.c_str(), X_OK); error != 0) return error;

  const bool is_rank = local.process < world.settings().ranks;
  if (!is_rank && tools::is_build_tool(path.c_str(), argv)) run_uncontrolled(path.c_str(), argv, envp);
  const ElfFile program(private_files::real_path(path.c_str()));
  if (const char* obstacle = program.obstacle()) {
    // Library code runs helpers such as ldconfig while it starts up, when nothing is being searched.
    if (!is_rank && world.me().quiet > 0) run_uncontrolled(path.c_str(), argv, envp);
    lose_control(Text<1024>("the program ran ", path.view(), ", which ", obstacle,
                            "; name it with --tool to run it uncontrolled"));
  }

  name_private_libraries(program);
  step({.kind = OpKind::kProcess, .object = world.my_process().events, .site = call.site()}, "exec");
  detail(path.view());
  touch_open_descriptors();
  const Environment controlled(envp, true, program.sanitizer());
  Syscall real = call;
  real.arg[first + 2] = to_register(controlled.entries());
  world::Process& process = world.my_process();
  process.is_execing = true;
  allow_timestamps(true);
  // A nudge would kill the new program before it has a handler.
  const world::SignalSet nudge = world::signal_bit(protocol::kNudgeSignal);
  sys(SYS_rt_sigprocmask, SIG_BLOCK, &nudge, nullptr, sizeof nudge);
  long error = run_privately(real);
  if (error == -ETXTBSY && replace_if_only_frozen(path)) error = run_privately(real);
  sys(SYS_rt_sigprocmask, SIG_UNBLOCK, &nudge, nullptr, sizeof nudge);
  allow_timestamps(false);
  process.is_execing = false;
  return error;
}

}  // namespace rankle::runtime
