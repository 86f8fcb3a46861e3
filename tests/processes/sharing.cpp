// Waits and locks that processes share, and what a fork leaves behind.
#include <linux/futex.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <thread>

#include "behaviours.h"

namespace {

struct Shared {
  explicit Shared(int robustness = PTHREAD_MUTEX_STALLED) {
    pthread_mutexattr_t mutex_kind;
    pthread_mutexattr_init(&mutex_kind);
    pthread_mutexattr_setpshared(&mutex_kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&mutex_kind, robustness);
    pthread_mutex_init(&mutex, &mutex_kind);
    pthread_condattr_t condition_kind;
    pthread_condattr_init(&condition_kind);
    pthread_condattr_setpshared(&condition_kind, PTHREAD_PROCESS_SHARED);
    pthread_cond_init(&changed, &condition_kind);
  }

  static void* operator new(size_t size) {
    return mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  }
  static void operator delete(void*) {}

  void await() {
    pthread_mutex_lock(&mutex);
    while (ready == 0) pthread_cond_wait(&changed, &mutex);
    pthread_mutex_unlock(&mutex);
  }

  void announce(bool to_all) {
    pthread_mutex_lock(&mutex);
    ready = 1;
    (to_all ? pthread_cond_broadcast : pthread_cond_signal)(&changed);
    pthread_mutex_unlock(&mutex);
  }

  pthread_mutex_t mutex;
  pthread_cond_t changed;
  int ready = 0;
  int other_word = 0;
};

template <class Body>
pid_t in_child(Body body) {
  const pid_t child = fork();
  if (child != 0) return child;
  body();
  _exit(0);
}

void reap_all() {
  for (int status = 0; wait(&status) > 0;) CHECK(status == 0);
}

long futex(int* word, int operation, int value, long second_value = 0, int* second_word = nullptr) {
  return syscall(SYS_futex, word, operation, value, second_value, second_word, 0);
}

int slow_static() {
  static const int value = (sched_yield(), 7);
  return value;
}

}  // namespace

BEHAVIOUR(signal_wakes_one) {
  auto* shared = new Shared;
  for (int n = 0; n < 2; ++n) in_child([&] { shared->await(); });
  shared->announce(!bad);
  reap_all();
}

// Both lie at one offset in their pages.
BEHAVIOUR(signal_finds_its_own_waiter) {
  Shared* pair[] = {new Shared, new Shared};
  for (Shared* shared : pair) in_child([&] { shared->await(); });
  pair[1]->announce(false);
  CHECK(wait(nullptr) > 0);
  pair[0]->announce(false);
  reap_all();
}

BEHAVIOUR(futex_wakes_one) {
  const int file = memfd_create("word", 0);
  CHECK(ftruncate(file, 4096) == 0);
  const auto map = [&] { return static_cast<int*>(mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)); };
  int* word = map();
  for (int n = 0; n < 2; ++n) in_child([&] { futex(map(), FUTEX_WAIT, 0); });  // At another address.
  sleep(1);
  CHECK(futex(word, FUTEX_WAKE, bad ? 1 : 2) == (bad ? 1 : 2));
  reap_all();
}

BEHAVIOUR(requeue_moves_waiters) {
  auto* shared = new Shared;
  for (int n = 0; n < 2; ++n) in_child([&] { futex(&shared->ready, FUTEX_WAIT, 0); });
  sleep(1);
  CHECK(futex(&shared->ready, FUTEX_CMP_REQUEUE, 1, 1, &shared->other_word) == 2);
  if (!bad) CHECK(futex(&shared->other_word, FUTEX_WAKE, 1) == 1);
  reap_all();
}

BEHAVIOUR(fork_inside_static) {
  std::thread helper(slow_static);
  if (!bad) slow_static();
  in_child(slow_static);
  reap_all();
  helper.join();
}

BEHAVIOUR(holder_is_killed) {
  auto* shared = new Shared(bad ? PTHREAD_MUTEX_STALLED : PTHREAD_MUTEX_ROBUST);
  const pid_t child = in_child([&] {
    pthread_mutex_lock(&shared->mutex);
    shared->ready = 1;
    sched_yield();
    shared->ready = 0;
    pthread_mutex_unlock(&shared->mutex);
  });
  std::thread killer([&] { kill(child, SIGKILL); });
  const int error = pthread_mutex_lock(&shared->mutex);
  CHECK(error == EOWNERDEAD || (error == 0 && shared->ready == 0));
  killer.join();
}

BEHAVIOUR(robust_mutex_rules) {
  auto* shared = new Shared(PTHREAD_MUTEX_ROBUST);
  pthread_mutex_t* mutex = &shared->mutex;
  std::thread([&] { pthread_mutex_lock(mutex); }).join();
  CHECK(pthread_mutex_unlock(mutex) == EPERM);
  CHECK(pthread_mutex_trylock(mutex) == EOWNERDEAD && pthread_mutex_consistent(mutex) == 0);
  in_child([&] {
    CHECK(pthread_mutex_lock(mutex) == 0);
    pthread_cond_signal(&shared->changed);
    execl("/bin/true", "true", nullptr);
  });
  CHECK(pthread_cond_wait(&shared->changed, mutex) == EOWNERDEAD && pthread_mutex_unlock(mutex) == 0);
  CHECK(pthread_mutex_lock(mutex) == ENOTRECOVERABLE);
  reap_all();
}
