#include "explorer/debugger.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "protocol/station.h"
#include "trace/files.h"

namespace rankle::explorer {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

// At a stop inside rankle, selects the program's innermost frame. A gdb without Python skips it.
constexpr const char* kSelectProgramFrame = R"(python import os
def rankle_select_frame(event):
    frame = gdb.newest_frame()
    if "librankle_" not in (gdb.solib_name(frame.pc()) or ""):
        return
    while frame is not None:
        source = frame.find_sal().symtab
        path = source.fullname() if source else ""
        ours = "librankle_" in (gdb.solib_name(frame.pc()) or "")
        if source and not ours and os.path.exists(path) and not path.startswith(("/usr/include/", "/usr/lib/")):
            frame.select()
            gdb.execute("frame")
            return
        frame = frame.older()
gdb.events.stop.connect(rankle_select_frame)
)";

}  // namespace

GdbSession::GdbSession(Worker& worker, Words arguments)
    : world_(worker.world()), step_(world_.settings().stop_at), arguments_(std::move(arguments)) {
  if (run_command({"gdb", "--version"}, "/dev/null") != 0)
    throw trace::UsageError("--gdb needs gdb on PATH; install it");
  thread_ = std::thread([this] { attach_at_step(); });
}

GdbSession::~GdbSession() {
  over_ = true;
  if (thread_.joinable()) thread_.join();
}

void GdbSession::finish() {
  over_ = true;
  thread_.join();
  if (reached_ && !attached_) {
    throw trace::UsageError("gdb could not attach; `rankle doctor` says whether ptrace is allowed here");
  }
  const world::Ending ending = world_.state().outcome.ending;
  if (!reached_ && (ending == world::Ending::kFinding || ending == world::Ending::kPass)) {
    throw trace::UsageError(fmt::format("cannot stop at step {}: the last step is {}", step_, world_.scene().step - 1));
  }
}

Words GdbSession::command() const {
  const pid_t pid = world_.my_process().real_pid;
  const uintptr_t flag = protocol::kWorldAddress + (reinterpret_cast<uintptr_t>(&world_.settings().stop_at) -
                                                    reinterpret_cast<uintptr_t>(&world_));
  Words words{"gdb", "-q"};
  // libthread_db would look for the virtual thread ids. The program has files of its own in TMPDIR.
  for (const std::string& setting :
       {std::string("set libthread-db-search-path /nonexistent"), std::string("set print thread-events off"),
        std::string("set print inferior-events off"), fmt::format("set sysroot /proc/{}/root", pid)}) {
    words.insert(words.end(), {"-iex", setting});
  }
  words.insert(words.end(), {fmt::format("/proc/{}/exe", pid), "-p", std::to_string(pid)});
  const std::string steps[] = {
      "handle SIGSYS SIGPIPE SIGSEGV SIGILL nostop noprint pass",
      // rankle emulates rdtsc, which faults with SI_KERNEL and starts with 0x0f. Other faults stop the program.
      "catch signal SIGSEGV", "condition $bpnum $_siginfo.si_code != 128 || *(unsigned char *) $pc != 15",
      "break rankle::world::World::conclude", "tbreak rankle_stopped_at_step", kSelectProgramFrame,
      fmt::format("set var *(unsigned long long *) {} = {}", flag, protocol::kDebuggerAttached), "continue"};
  for (const std::string& step : steps) words.insert(words.end(), {"-ex", step});
  words.insert(words.end(), arguments_.begin(), arguments_.end());
  return words;
}

void GdbSession::attach_at_step() {
  const std::atomic_ref stop_at(world_.set_up().stop_at);
  while (stop_at != protocol::kAwaitingDebugger) {
    if (over_) return;
    usleep(2000);
  }
  reached_ = true;
  fmt::print("Stopping before step {}. `continue` follows the schedule to its end.\n", step_);
  std::fflush(stdout);
  // Ctrl-C is for gdb now.
  struct sigaction before {};
  struct sigaction nothing {};
  nothing.sa_handler = [](int) {};
  sigaction(SIGINT, &nothing, &before);
  run_command(command());
  sigaction(SIGINT, &before, nullptr);
  attached_ = stop_at.exchange(protocol::kDebuggerAttached) == protocol::kDebuggerAttached;
}

std::string record_with_rr(const Session& session, const trace::Schedule& schedule, const ReplayOptions& options,
                           const std::string& out) {
  // The system-call buffer patches the same instructions that rankle traps. Up to 5.9, rr ends a recording that
  // asks for Syscall User Dispatch.
  const Words record{"rr", "record", "--no-syscall-buffer", "--env=RANKLE_NO_DISPATCH=1", "--output-trace-dir"};
  const std::string log = session.folder + "/log";
  const auto run_rr = [&](const Words& rest) {
    Words words = record;
    words.insert(words.end(), rest.begin(), rest.end());
    return run_command(words, log);
  };
  const auto refusal = [&](std::string_view what) {
    const std::string said = trace::read_file(log);
    return trace::UsageError(fmt::format("{} ({}); use --gdb, and --stop-at STEP to go back in time", what,
                                         said.substr(0, said.find('\n'))));
  };
  const int probe = run_rr({session.folder + "/probe", "true"});
  if (probe == kCommandNotFound)
    throw trace::UsageError("--rr needs rr on PATH; or use --gdb, and --stop-at STEP to go back in time");
  if (probe != 0) throw refusal("rr cannot record on this machine, which may lack hardware counters");

  // All of rankle is recorded, since rr cannot replay memory that is shared with a process outside the recording.
  const std::string file = session.folder + "/schedule";
  trace::write_file(file, trace::format_schedule(schedule));
  std::string recording;
  for (int n = 1; recording.empty() || fs::exists(recording); ++n) recording = fs::path(out) / fmt::format("rr-{}", n);
  Words rest{recording,
             fs::read_symlink("/proc/self/exe"),
             "replay",
             file,
             "--kernel-threads",
             "--out",
             session.folder + "/out"};
  if (options.as_guide) rest.emplace_back("--as-guide");
  const int status = run_rr(rest);
  if (!WIFEXITED(status) || WEXITSTATUS(status) > 1 || !fs::exists(session.folder + "/out/result.json")) {
    throw refusal("the schedule did not replay under rr");
  }
  return fmt::format(
      "rr has recorded this schedule. `rr ps {0}` lists its processes, and `rr replay -p PID {0}` opens one.",
      recording);
}

}  // namespace rankle::explorer
