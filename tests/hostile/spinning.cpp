// Loops that give the processor to nobody.
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "behaviours.h"

namespace {

std::atomic<bool> flag;
std::atomic<bool> answered;
volatile long count;
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

template <class Loop>
void loop_beside_setter(bool forgets, Loop loop) {
  std::thread setter([&] {
    pthread_mutex_lock(&mutex);
    flag = !forgets;
    pthread_mutex_unlock(&mutex);
  });
  loop();
  setter.join();
}

}  // namespace

BEHAVIOUR(no_call) {
  loop_beside_setter(bad, [] {
    while (!flag.load()) {
    }
  });
}

BEHAVIOUR(both_spin) {
  std::thread other([&] {
    while (!flag) __builtin_ia32_pause();
    answered = true;
  });
  flag = !bad;
  while (!answered) {
  }
  other.join();
}

BEHAVIOUR(under_lock) {
  loop_beside_setter(bad, [] {
    for (bool done = false; !done; pthread_mutex_unlock(&mutex)) {
      pthread_mutex_lock(&mutex);
      done = flag;
    }
  });
}

BEHAVIOUR(stepless_call) {
  loop_beside_setter(bad, [] {
    while (!flag) getuid();
  });
}

BEHAVIOUR(for_a_signal) {
  std::signal(SIGALRM, [](int) { flag = true; });
  alarm(bad ? 0 : 60);
  while (!flag) {
  }
}

// The flag is published before the data.
BEHAVIOUR(bug_behind_spin) {
  std::thread writer([] {
    flag = true;
    pthread_mutex_lock(&mutex);
    count = 1;
    pthread_mutex_unlock(&mutex);
  });
  std::thread([] {
    while (!flag) {
    }
    CHECK(count == 1);
  }).join();
  writer.join();
}

// These two count in memory alone, and end.
BEHAVIOUR(computes) {
  count = 100'000'000;
  loop_beside_setter(false, [] { asm volatile("1: decq %0; jnz 1b" : "+m"(count)); });
}

BEHAVIOUR(counts_under_lock) {
  long laps = 0;
  std::thread([&] {
    for (bool done = false; !done; pthread_mutex_unlock(&mutex)) {
      pthread_mutex_lock(&mutex);
      done = ++laps == 1'000'000;
    }
  }).join();
}

// Long enough for each thread to be made to give way, which must happen at the same step in a replay.
BEHAVIOUR(long_contention) {
  const auto work = [] {
    for (int i = 0; i < 5000; ++i) pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex);
  };
  const std::jthread threads[] = {std::jthread(work), std::jthread(work), std::jthread(work)};
}

BEHAVIOUR(counts_for_ever) {
  loop_beside_setter(true, [] {
    while (!flag) count = count + 1;
  });
}
