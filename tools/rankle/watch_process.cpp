#include "tools/rankle/watch_process.h"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <fstream>

#include "trace/schedule.h"

namespace rankle::tools {
namespace {

constexpr trace::Nanos kNap = 20 * trace::kMillisecond;
constexpr trace::Nanos kGrace = 10 * trace::kSecond;

std::atomic<bool> requested = false;
std::atomic<bool> stopping = false;
// A bit for each signal. One that would end the job waits until the report is written.
std::atomic<uint64_t> to_forward = 0;

uint64_t bit_of(int number) { return uint64_t{1} << (number - 1); }

bool is_fault(int number) {
  return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE || number == SIGTRAP ||
         number == SIGSYS || number == SIGABRT;
}

void on_signal(int number, siginfo_t* info, void* /*context*/) {
  const bool from_others = info->si_code <= 0 && info->si_pid != getpid();
  if (!from_others && (is_fault(number) || number == SIGXCPU)) {
    signal(number, SIG_DFL);
    raise(number);
  }
  // The terminal sends its signals to the job too.
  if (from_others) to_forward |= bit_of(number);
  if (!from_others && number == SIGTSTP) raise(SIGSTOP);
  const bool stops = number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
  if (stops) stopping = true;
  if (stops || number == SIGUSR1) requested = true;
}

// A signal that is ignored, as under nohup, stays ignored for the job too.
void catch_signals() {
  for (int number = 1; number <= SIGRTMAX; ++number) {
    struct sigaction action {};
    if (number == SIGTTIN || number == SIGTTOU) continue;  // Caught, they would come again at each try to write.
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) continue;
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    sigaction(number, &action, nullptr);
  }
  signal(SIGCHLD, SIG_DFL);
}

// Whether it catches or blocks the signal. sigwait() unblocks what it waits for.
bool expects(pid_t pid, int number) {
  std::ifstream status(fmt::format("/proc/{}/status", pid));
  for (std::string word; status >> word;) {
    uint64_t mask = 0;
    if ((word == "SigCgt:" || word == "SigBlk:") && status >> std::hex >> mask && (mask & bit_of(number))) return true;
  }
  std::string function;
  std::ifstream(fmt::format("/proc/{}/wchan", pid)) >> function;
  return function.starts_with("do_sigtimedwait");
}

// Returns whether there were any.
bool kill_children() {
  std::ifstream children("/proc/thread-self/children");
  bool any = false;
  for (pid_t child = 0; children >> child;) {
    siginfo_t info{};
    if (waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0) continue;
    any = kill(child, SIGKILL) == 0 || any;
  }
  return any;
}

void nap() {
  const timespec time{0, kNap};
  nanosleep(&time, nullptr);
}

}  // namespace

WatchedProcess::WatchedProcess(const std::vector<std::string>& argv, bool may_be_ended) {
  catch_signals();
  if (may_be_ended) prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::vector<char*> words(argv.size() + 1);
  for (size_t i = 0; i < argv.size(); ++i) words[i] = const_cast<char*>(argv[i].c_str());
  if (const int error = posix_spawnp(&pid_, words[0], nullptr, nullptr, words.data(), environ)) {
    throw trace::UsageError(fmt::format("cannot run {}: {}", argv[0], std::strerror(error)));
  }
}

void WatchedProcess::wait_for(trace::Nanos time) {
  for (; time > 0 && !status_ && !requested; time -= kNap) {
    nap();
    if (!requested) forward_signal();
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == pid_) status_ = status;
    }
  }
}

bool WatchedProcess::report_requested() { return requested.exchange(false); }

bool WatchedProcess::interrupted() { return stopping; }

void WatchedProcess::forward_signal() const {
  const uint64_t signals = to_forward.exchange(0);
  for (int number = 1; number <= SIGRTMAX && !status_; ++number) {
    // To ask for a report must not end a job.
    if ((signals & bit_of(number)) && (number != SIGUSR1 || expects(pid_, number))) kill(pid_, number);
  }
}

// A launcher gets time to end its ranks on other hosts.
void WatchedProcess::end() {
  if (!status_) kill(pid_, SIGTERM);
  wait_for(kGrace);
  if (!status_) kill(pid_, SIGKILL);
  // A process that is stuck in the GPU's driver may never die.
  for (trace::Nanos left = kGrace; left > 0 && kill_children(); left -= kNap) {
    nap();
    while (waitpid(-1, nullptr, WNOHANG) > 0) {
    }
  }
}

}  // namespace rankle::tools
