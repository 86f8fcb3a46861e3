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
std::atomic<int> to_forward = 0;

void on_signal(int number, siginfo_t* info, void* /*context*/) {
  requested = true;
  if (number == SIGUSR1) return;
  stopping = true;
  if (info->si_code != SI_KERNEL) to_forward = number;
}

// A signal that is ignored, as under nohup, stays ignored for the job too.
void catch_signals() {
  for (const int number : {SIGUSR1, SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) continue;
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    sigaction(number, &action, nullptr);
  }
  signal(SIGCHLD, SIG_DFL);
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
  // A reader of the reports that goes away must not end the job.
  signal(SIGPIPE, SIG_IGN);
}

void WatchedProcess::wait_for(trace::Nanos time) {
  for (; time > 0 && !status_ && !requested; time -= kNap) {
    nap();
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == pid_) status_ = status;
    }
  }
}

bool WatchedProcess::report_requested() { return requested.exchange(false); }

bool WatchedProcess::interrupted() { return stopping; }

void WatchedProcess::forward_signal() const {
  if (const int number = to_forward.exchange(0); number != 0 && !status_) kill(pid_, number);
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
