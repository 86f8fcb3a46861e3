// The ends of children commute, except where the parent can tell their order. Each `bad` form fails in one order only.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "behaviours.h"

namespace {

pid_t start_child() {
  const pid_t child = fork();
  if (child == 0) _exit(0);
  return child;
}

void reap(pid_t child) { CHECK(waitpid(child, nullptr, 0) == child); }

volatile sig_atomic_t first_to_end;

}  // namespace

BEHAVIOUR(each_by_name) {
  const pid_t children[] = {start_child(), start_child(), start_child()};
  for (const pid_t child : children) reap(child);
}

BEHAVIOUR(any) {
  const pid_t first = start_child();
  start_child();
  CHECK(wait(nullptr) == first || !bad);
  wait(nullptr);
}

BEHAVIOUR(without_waiting) {
  const pid_t child = start_child();
  CHECK(waitpid(child, nullptr, WNOHANG) == 0 || !bad);
  waitpid(child, nullptr, 0);
}

BEHAVIOUR(blocked_late) {
  const pid_t child = start_child();
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGCHLD);
  sigprocmask(SIG_BLOCK, &set, nullptr);
  reap(child);
  sigpending(&set);
  CHECK(sigismember(&set, SIGCHLD) == 1 || !bad);
}

BEHAVIOUR(handler) {
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  action.sa_sigaction = [](int, siginfo_t* info, void*) {
    if (first_to_end == 0) first_to_end = info->si_pid;
  };
  sigaction(SIGCHLD, &action, nullptr);
  const pid_t first = start_child(), second = start_child();
  reap(first);
  reap(second);
  CHECK(first_to_end == first || !bad);
}
