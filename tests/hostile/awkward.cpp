// Programs that pull at what rankle stands on. Most end in a race, to show that they are still controlled.
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <initializer_list>

#include "behaviours.h"

namespace {

pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
int total;

pthread_t start(void* (*routine)(void*), void* argument = nullptr) {
  pthread_t thread{};
  CHECK(pthread_create(&thread, nullptr, routine, argument) == 0);
  return thread;
}

void* add_one(void* lets_go) {
  pthread_mutex_lock(&mutex);
  const int before = total;
  if (lets_go != nullptr) pthread_mutex_unlock(&mutex), pthread_mutex_lock(&mutex);
  total = before + 1;
  pthread_mutex_unlock(&mutex);
  return nullptr;
}

void run_self(bool bad) {
  execle("/proc/self/exe", "awkward", "race", bad ? "bad" : "ok", nullptr, environ);
  CHECK(false);
}

int recurse(int depth) {
  volatile char frame[512] = {};
  return depth < 0 ? 0 : recurse(depth + 1) + frame[0];
}

}  // namespace

BEHAVIOUR(race) {
  total = 0;
  const pthread_t other = start(add_one, bad ? &total : nullptr);
  add_one(bad ? &total : nullptr);
  pthread_join(other, nullptr);
  CHECK(total == 2);
}

BEHAVIOUR(closes_descriptors) {
  for (int fd = 3; fd < 2048; ++fd) close(fd);
  closefrom(3);
  run_self(bad);
}

BEHAVIOUR(clears_environment) {
  clearenv();
  run_self(bad);
}

BEHAVIOUR(daemonises) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  if (fork() == 0) {
    CHECK(daemon(0, 0) == 0);
    race(bad);
    _exit(write(ends[1], "", 1) == 1 ? 0 : 1);
  }
  close(ends[1]);
  char byte = 0;
  const bool daemon_found_total_right = read(ends[0], &byte, 1) == 1;
  CHECK(daemon_found_total_right);
}

BEHAVIOUR(blocks_signals) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_IGN);
  run_self(bad);
}

// Among them are those that rankle uses for real.
BEHAVIOUR(handles_signals) {
  static int handled;
  for (const int number : {SIGSYS, SIGURG, SIGTRAP, SIGVTALRM, SIGSEGV, SIGUSR1}) {
    std::signal(number, [](int) { ++handled; });
    raise(number);
  }
  asm volatile("int3");
  CHECK(handled == 7);
  race(bad);
}

BEHAVIOUR(recovers_from_faults) {
  static sigjmp_buf back;
  static char spare_stack[1 << 16];
  const stack_t stack{.ss_sp = spare_stack, .ss_size = sizeof spare_stack};
  sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_handler = [](int) { siglongjmp(back, 1); };
  sigaction(SIGSEGV, &action, nullptr);
  static volatile int* volatile nowhere;
  if (sigsetjmp(back, 1) == 0) *nowhere = 1;
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGSEGV, &action, nullptr);
  if (sigsetjmp(back, 1) == 0) recurse(0);
  race(bad);
}

BEHAVIOUR(cancels_threads) {
  static int cleaned;
  struct Cleanup {
    ~Cleanup() { __atomic_add_fetch(&cleaned, 1, __ATOMIC_SEQ_CST); }
  };
  static int ends[2];
  static sem_t never;
  CHECK(pipe(ends) == 0 && sem_init(&never, 0, 0) == 0);
  const auto waiter = [](void* kind) -> void* {
    const Cleanup cleanup;
    char byte = 0;
    for (const char how = *static_cast<const char*>(kind);;) {
      if (how == 'r' && read(ends[0], &byte, 1) < 0) return nullptr;
      if (how == 's') sleep(1000);
      if (how == 'w') sem_wait(&never);
    }
  };
  const auto spinner = [](void*) -> void* {
    for (pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);;) sched_yield();
  };
  for (char kind : {'r', 's', 'w', 'a'}) {
    const pthread_t thread = start(kind == 'a' ? +spinner : +waiter, &kind);
    void* result = nullptr;
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
  }
  CHECK(cleaned == 3);
  race(bad);
}

BEHAVIOUR(floods_output) {
  static char block[1 << 20];
  std::memset(block, 'x', sizeof block);
  for (int i = 0; i < 3 * 1024; ++i) CHECK(write(STDOUT_FILENO, block, sizeof block) == sizeof block);
  std::puts("\nthe last line");
  CHECK(!bad);
}

BEHAVIOUR(many_threads) {
  for (int i = 0; i < (bad ? 140'000 : 2000); ++i) pthread_join(start(add_one), nullptr);
}

BEHAVIOUR(unmodelled_call) { syscall(SYS_kcmp, 0, 0, 0, 0, 0); }

// Tells the test the real ids of a parent and its daemon, which then keep the schedule going.
BEHAVIOUR(lingers) {
  if (fork() == 0) CHECK(daemon(1, 1) == 0);
  char pid[32] = {};
  CHECK(readlink("/proc/self", pid, sizeof pid - 1) > 0);
  dprintf(open(getenv("PID_FILE"), O_WRONLY | O_APPEND | O_CREAT, 0600), "%s\n", pid);
  sleep(1);
  for (;;) asm volatile("incl %0" : "+m"(total));
}
