// Who takes a signal, and what it is told.
#include <pthread.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "behaviours.h"

namespace {

siginfo_t last_info;
volatile sig_atomic_t handled;
volatile pid_t handled_by;

void handle(int signal) {
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  action.sa_sigaction = [](int, siginfo_t* info, void*) {
    last_info = *info;
    handled_by = gettid();
    handled = handled + 1;
  };
  sigaction(signal, &action, nullptr);
}

sigset_t block(int signal, int how = SIG_BLOCK) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  pthread_sigmask(how, &set, nullptr);
  return set;
}

}  // namespace

BEHAVIOUR(any_worker_takes_it) {
  handle(SIGUSR1);
  pid_t first = 0;
  const std::jthread one([&] { first = gettid(), sleep(2); });
  if (!bad) block(SIGUSR1);
  const std::jthread two([] { sleep(2); });
  block(SIGUSR1);
  sleep(1);
  kill(getpid(), SIGUSR1);
  sleep(2);
  CHECK(handled_by == first);
}

BEHAVIOUR(sleeping_main_thread_takes_it) {
  handle(SIGALRM);
  const std::jthread worker([] { sleep(2); });
  alarm(1);
  pause();
  CHECK(handled_by == getpid() && last_info.si_code == SI_KERNEL);
}

BEHAVIOUR(waiting_main_thread_takes_it) {
  const std::jthread worker([] { sleep(2); });
  const sigset_t set = block(SIGALRM);
  alarm(1);
  CHECK(sigwaitinfo(&set, nullptr) == SIGALRM);
}

BEHAVIOUR(ready_before_its_handler) {
  int ready[2];
  CHECK(pipe(ready) == 0);
  const pid_t child = fork();
  if (child == 0) {
    if (!bad) handle(SIGTERM);
    CHECK(write(ready[1], "r", 1) == 1);
    handle(SIGTERM);
    _exit(0);
  }
  int status = 0;
  CHECK(read(ready[0], &status, 1) == 1 && kill(child, SIGTERM) == 0);
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

BEHAVIOUR(information) {
  const sigset_t children = block(SIGCHLD), queued = block(SIGRTMIN), plain = block(SIGUSR2);
  const pid_t child = fork();
  if (child == 0) {
    for (int n = 1; n <= 3; ++n) CHECK(sigqueue(getppid(), SIGRTMIN, {.sival_int = n}) == 0);
    for (int n = 1; n <= 2; ++n) kill(getppid(), SIGUSR2);
    raise(SIGKILL);
  }
  siginfo_t info;
  CHECK(sigwaitinfo(&children, &info) == SIGCHLD);
  CHECK(info.si_pid == child && info.si_code == CLD_KILLED && info.si_status == SIGKILL && info.si_uid == getuid());
  for (int n = 1; n <= 3; ++n) {
    CHECK(sigwaitinfo(&queued, &info) == SIGRTMIN && info.si_code == SI_QUEUE && info.si_int == n &&
          info.si_pid == child);
  }
  const timespec no_time{};
  CHECK(sigwaitinfo(&plain, &info) == SIGUSR2 && info.si_code == SI_USER && info.si_pid == child);
  CHECK(sigtimedwait(&plain, &info, &no_time) == -1);

  handle(SIGUSR1);
  CHECK(raise(SIGUSR1) == 0 && last_info.si_code == SI_TKILL && last_info.si_pid == getpid());
  CHECK(pthread_sigqueue(pthread_self(), SIGUSR1, {.sival_int = 5}) == 0 && last_info.si_int == 5);
  raise(SIGUSR2);
  signal(SIGUSR2, SIG_IGN);
  CHECK(sigtimedwait(&plain, &info, &no_time) == -1);
}

BEHAVIOUR(alarm_ends_a_computation) {
  handle(SIGALRM);
  const itimerval often{{0, 10'000}, {0, 10'000}};
  setitimer(ITIMER_REAL, &often, nullptr);
  for (volatile unsigned long count = 0; handled < 3;) count = count + 1;
}

BEHAVIOUR(alarm_spares_a_short_computation) {
  alarm(60);
  for (volatile unsigned long count = 0; count < 20'000'000;) count = count + 1;
}
