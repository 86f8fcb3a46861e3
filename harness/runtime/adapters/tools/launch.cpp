#include "runtime/adapters/tools/launch.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <ctime>

#include "runtime/adapters/tools/observer.h"
#include "runtime/adapters/tools/processors.h"

namespace rankle::runtime::tools {
namespace {

// The kernel's own struct sigaction.
struct SignalAction {
  uint64_t words[4] = {};
};

// Above the standard three, which the program may have closed.
long memory_file() {
  const File low(sys(SYS_memfd_create, "rankle-tool", MFD_CLOEXEC));
  return sys(SYS_fcntl, low.fd(), F_DUPFD_CLOEXEC, 3);
}

// Undoes what the runtime did to this process and that would outlive exec.
void leave_control() {
  sys(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
  sys(SYS_prctl, PR_SET_TSC, PR_TSC_ENABLE);
  allow_all_processors(0);
  const SignalAction by_default;
  for (int signal = 1; signal < NSIG; ++signal) sys(SYS_rt_sigaction, signal, &by_default, nullptr, sizeof(uint64_t));
  const uint64_t none = 0;
  sys(SYS_rt_sigprocmask, SIG_SETMASK, &none, nullptr, sizeof none);
}

[[noreturn]] void become_tool(const Command& command, const long (&streams)[3], long socket) {
  if (bool observed = false; sys(SYS_read, socket, &observed, 1) == 1 && observed) submit_to_observer();
  for (int fd = 0; fd < 3; ++fd) sys(SYS_dup2, streams[fd], fd);
  if (!command.names_descriptors()) sys(SYS_close_range, 3, ~0U, CLOSE_RANGE_CLOEXEC);
  leave_control();
  const long error = sys(SYS_execve, command.path, command.argv, command.envp);
  File(STDERR_FILENO).write(Text<>("rankle: cannot run ", command.path, " (errno ", -error, ")\n"));
  for (;;) sys(SYS_exit_group, 126);
}

// File times move in ticks. What the program writes next must look newer to a build system than the tool's outputs.
void await_next_tick() {
  timespec tick{};
  sys(SYS_clock_getres, CLOCK_REALTIME_COARSE, &tick);
  sys(SYS_nanosleep, &tick, nullptr);
}

}  // namespace

void launch(const Job& job, Record& record) {
  const File input(memory_file());
  const File output(memory_file());
  const File errors(memory_file());
  input.write(job.input);
  sys(SYS_lseek, input.fd(), 0, SEEK_SET);
  int ends[2] = {-1, -1};
  sys(SYS_socketpair, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
  const File socket(ends[0]);

  const SignalAction by_default;  // An ignored SIGCHLD would throw the status away.
  SignalAction before;
  sys(SYS_rt_sigaction, SIGCHLD, &by_default, &before, sizeof(uint64_t));
  const long pid = sys(SYS_fork);
  if (pid == 0) become_tool(job.command, {input.fd(), output.fd(), (job.one_stream ? output : errors).fd()}, ends[1]);
  sys(SYS_close, ends[1]);
  if (pid < 0 || !errors.is_open()) lose_control(Text<>("rankle has no room to start ", job.command.path));

  socket.write(bytes_of(attach_observer(pid)));
  const auto [status, observed] = observe(pid, record);
  if (!observed) {
    record.spoil();
    the_world().journal().remark(
        "This system refuses ptrace or seccomp, so build tools saw and changed the real files, and were not cached.");
  }
  sys(SYS_rt_sigaction, SIGCHLD, &before, nullptr, sizeof(uint64_t));
  if (!WIFEXITED(status) || job.command.names_descriptors()) record.spoil();
  record.finish(status, output, errors);
  await_next_tick();
}

}  // namespace rankle::runtime::tools
