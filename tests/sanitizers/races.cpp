// Built with -fsanitize=thread.
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <future>
#include <latch>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include "behaviours.h"

namespace {

template <class First, class Second>
void side_by_side(First first, Second second) {
  std::thread one(first);
  std::thread other(second);
  one.join();
  other.join();
}

}  // namespace

int shared_total;

// The threads never overlap unless the search makes them, so only the sanitizer can tell.
BEHAVIOUR(global) {
  std::mutex mutex;
  const auto add = [&] {
    std::unique_lock lock(mutex, std::defer_lock);
    if (!bad) lock.lock();
    shared_total = shared_total + 1;  // the racing line
  };
  side_by_side(add, add);
  CHECK(shared_total == 2);
}

BEHAVIOUR(heap) {
  const auto cell = std::make_unique<long>(0);
  std::atomic<bool> ready = false;
  side_by_side(
      [&] {
        *cell = 1;
        ready.store(true, bad ? std::memory_order_relaxed : std::memory_order_release);
      },
      [&] {
        if (ready.load(std::memory_order_acquire)) CHECK(*cell == 1);
      });
}

BEHAVIOUR(lost_update) {
  std::atomic<short> count = 0;
  const auto add = [&] {
    short seen = count.load();
    if (bad) return count.store(static_cast<short>(seen + 1));
    while (!count.compare_exchange_weak(seen, static_cast<short>(seen + 1))) {
    }
  };
  side_by_side(add, add);
  CHECK(count == 2);
}

BEHAVIOUR(loaded_later) {
  auto* add = reinterpret_cast<int (*)()>(dlsym(dlopen(getenv("PLUGIN"), RTLD_NOW), "add_one"));
  side_by_side(add, add);
  CHECK(add() == 3);
}

BEHAVIOUR(primitives) {
  std::mutex mutex;
  std::condition_variable changed;
  std::shared_mutex table;
  std::once_flag once;
  sem_t posted;
  sem_init(&posted, 0, 0);
  int pipe_ends[2];
  CHECK(pipe(pipe_ends) == 0);
  int values[5] = {};
  const auto common = [&] {
    std::call_once(once, [&] { values[0] = getpid() > 0 ? 1 : 0, std::this_thread::yield(); });
    static const int ready = (std::this_thread::yield(), values[0]);
    CHECK(ready == 1);
  };
  side_by_side(
      [&] {
        common();
        (std::unique_lock(table), values[1] = 1);
        (std::unique_lock(mutex), values[2] = 1);
        changed.notify_one();
        values[3] = 1;
        sem_post(&posted);
        values[4] = 1;
        CHECK(write(pipe_ends[1], "", 1) == 1);
      },
      [&] {
        common();
        CHECK((std::shared_lock(table), values[1] < 2));
        std::unique_lock lock(mutex);
        changed.wait(lock, [&] { return values[2] == 1; });
        sem_wait(&posted);
        CHECK(values[3] == 1);
        char byte = 0;
        CHECK(read(pipe_ends[0], &byte, 1) == 1 && values[4] == 1);
      });
}

BEHAVIOUR(futexes_and_children) {
  std::latch ready(1);
  std::atomic<int> turn = 0;
  int value = 0;
  auto result = std::async(std::launch::async, [&] {
    ready.wait();
    ++value;
    turn = 1;
    turn.notify_one();
    return 7;
  });
  value = 1;
  ready.count_down();
  CHECK(system("true") == 0);
  turn.wait(0);
  CHECK(value == 2 && result.get() == 7);
}

// ThreadSanitizer alone reports both, but no schedule hangs.
BEHAVIOUR(harmless_reports) {
  std::mutex a;
  std::mutex b;
  for (const bool swapped : {false, true}) {
    std::thread([&] {
      const std::lock_guard first(swapped ? b : a);
      const std::lock_guard second(swapped ? a : b);
    }).join();
  }
  pthread_t leaked{};
  pthread_create(
      &leaked, nullptr, [](void* nothing) { return nothing; }, nullptr);
  sleep(1);
}

BEHAVIOUR(spin_lock) {
  std::atomic<bool> locked = false;
  int count = 0;
  const auto add = [&] {
    for (bool open = false; !locked.compare_exchange_weak(open, true);) open = false;
    ++count;
    if (!bad) locked = false;
  };
  side_by_side(add, add);
  CHECK(count == 2);
}

BEHAVIOUR(polls_under_lock) {
  std::mutex mutex;
  bool done = false;
  side_by_side([&] { (std::unique_lock(mutex), done = !bad); },
               [&] {
                 while (!(std::unique_lock(mutex), done)) {
                 }
               });
}

// Loads that never see a change, in a loop that counts in memory.
BEHAVIOUR(checks_a_flag) {
  std::atomic<bool> stop = false;
  std::thread([&] {
    while (!stop && ++shared_total < 600'000) {
    }
  }).join();
}
