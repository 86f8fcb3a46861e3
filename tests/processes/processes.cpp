// fork, exec, wait, pipes and shared memory.
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <mutex>
#include <string>
#include <thread>

#include "behaviours.h"

namespace {

template <class Body>
pid_t in_child(Body body) {
  const pid_t child = fork();
  if (child != 0) return child;
  body();
  _exit(0);
}

int status_of(pid_t child) {
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child);
  return status;
}

struct Pipe {
  Pipe() { CHECK(pipe(&out) == 0); }
  int out = -1;
  int in = -1;
};

}  // namespace

BEHAVIOUR(write_end_left_open) {
  const Pipe pipe;
  const pid_t child = in_child([&] {
    if (!bad) close(pipe.in);
    for (char byte = 0; read(pipe.out, &byte, 1) > 0;) {
    }
  });
  CHECK(write(pipe.in, "ab", 2) == 2);
  close(pipe.in);
  CHECK(status_of(child) == 0);
}

BEHAVIOUR(full_pipe) {
  const Pipe pipe;
  const std::string text(200'000, 'x');
  const pid_t child = in_child([&] { CHECK(write(pipe.in, text.data(), text.size()) == 200'000); });
  close(pipe.in);
  if (bad) status_of(child);
  char buffer[50'000];
  size_t total = 0;
  for (ssize_t size = 0; (size = read(pipe.out, buffer, sizeof buffer)) > 0;) total += size;
  CHECK(total == text.size() && status_of(child) == 0);
}

BEHAVIOUR(poll_timeout) {
  const Pipe pipe;
  const pid_t child = in_child([&] {
    sleep(bad ? 120 : 30);
    CHECK(write(pipe.in, "x", 1) == 1);
  });
  pollfd ready{pipe.out, POLLIN, 0};
  CHECK(poll(&ready, 1, 60'000) == 1 && status_of(child) == 0);
}

BEHAVIOUR(fork_while_locked) {
  std::mutex mutex;
  std::thread holder([&] { const std::lock_guard lock(mutex); });
  if (!bad) holder.join();
  CHECK(status_of(in_child([&] { const std::lock_guard lock(mutex); })) == 0);
  if (bad) holder.join();
}

BEHAVIOUR(shared_memory) {
  struct Shared {
    pthread_mutex_t mutex;
    sem_t done;
    int count;
  };
  auto& shared =
      *static_cast<Shared*>(mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutex_init(&shared.mutex, &attributes);
  sem_init(&shared.done, 1, 0);
  const auto add = [&] {
    pthread_mutex_lock(&shared.mutex);
    const int seen = shared.count;
    if (bad) pthread_mutex_unlock(&shared.mutex), pthread_mutex_lock(&shared.mutex);
    shared.count = seen + 1;
    pthread_mutex_unlock(&shared.mutex);
    sem_post(&shared.done);
  };
  const pid_t child = in_child(add);
  add();
  sem_wait(&shared.done);
  sem_wait(&shared.done);
  CHECK(shared.count == 2 && status_of(child) == 0);
}

BEHAVIOUR(statuses) {
  CHECK(status_of(in_child([] { _exit(7); })) == W_EXITCODE(7, 0));
  CHECK(WTERMSIG(status_of(in_child([] { std::abort(); }))) == SIGABRT);
  const pid_t sleeper = in_child([] { pause(); });
  CHECK(kill(sleeper, SIGTERM) == 0 && WTERMSIG(status_of(sleeper)) == SIGTERM);
  CHECK(wait(nullptr) == -1 && errno == ECHILD);
  CHECK(std::system("exit 3") == W_EXITCODE(3, 0));
  char* const argv[] = {const_cast<char*>("no-such-program"), nullptr};
  CHECK(posix_spawnp(nullptr, argv[0], nullptr, nullptr, argv, environ) == ENOENT);
  char line[16] = {};
  FILE* shell = popen("echo one | tr a-z A-Z", "r");
  CHECK(std::fgets(line, sizeof line, shell) != nullptr && std::string(line) == "ONE\n" && pclose(shell) == 0);
}

BEHAVIOUR(torchrun_variables) {
  CHECK(std::string(std::getenv("RANK")) == std::getenv("LOCAL_RANK"));
  CHECK(std::getenv("MASTER_ADDR") != nullptr && std::getenv("MASTER_PORT") != nullptr);
  CHECK(std::string(std::getenv("WORLD_SIZE")) == "3");
  if (bad && std::string(std::getenv("RANK")) == "2") std::exit(9);
}

[[gnu::noinline]] static void await_peer() { poll(nullptr, 0, 60'000); }
[[gnu::noinline]] static void await_store() { poll(nullptr, 0, 30'000); }

BEHAVIOUR(ranks_time_out) {
  const bool is_first = std::string(std::getenv("RANK")) == "0";
  is_first ? await_peer() : await_store();
  if (is_first) std::exit(1);
  pause();
}

BEHAVIOUR(signal_before_pause) {
  static volatile sig_atomic_t signalled = 0;
  signal(SIGUSR1, [](int) { signalled = 1; });
  sigset_t blocked{};
  const sigset_t none{};
  if (!bad) sigaddset(&blocked, SIGUSR1);
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  const pid_t child = in_child([] { kill(getppid(), SIGUSR1); });
  while (signalled == 0) bad ? pause() : sigsuspend(&none);
  CHECK(status_of(child) == 0);
}

BEHAVIOUR(unmodelled_call) { syscall(SYS_kcmp, 0, 0, 0, 0, 0); }
