// Each synchronisation primitive, used rightly and, with `bad`, wrongly.
#include <pthread.h>
#include <semaphore.h>
#include <threads.h>
#include <unistd.h>

#include <atomic>
#include <barrier>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <future>
#include <latch>
#include <mutex>
#include <random>
#include <shared_mutex>
#include <thread>

#include "behaviours.h"

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

namespace {

template <class... Bodies>
void together(Bodies... bodies) {
  const std::jthread threads[] = {std::jthread(bodies)...};
}

// An update that is lost unless the caller keeps other threads out.
void slow_increment(int& counter) {
  const int seen = counter;
  std::this_thread::yield();
  counter = seen + 1;
}

std::mutex first_mutex, second_mutex;

}  // namespace

BEHAVIOUR(lock_order) {
  const auto take = [](std::mutex& a, std::mutex& b) {
    const std::lock_guard outer(a);
    const std::lock_guard inner(b);
  };
  together([&] { take(first_mutex, second_mutex); },
           [&] { bad ? take(second_mutex, first_mutex) : take(first_mutex, second_mutex); });
}

BEHAVIOUR(relock) {
  std::recursive_mutex recursive;
  const std::lock_guard outer(recursive);
  const std::lock_guard inner(recursive);
  first_mutex.lock();
  if (bad) first_mutex.lock();
  first_mutex.unlock();
}

BEHAVIOUR(try_lock) {
  together([] { const std::lock_guard lock(first_mutex); },
           [&] {
             const std::unique_lock lock(first_mutex, std::try_to_lock);
             CHECK(lock.owns_lock() || !bad);
           });
}

BEHAVIOUR(use_after_unlock) {
  int value = 1;
  together(
      [&] {
        std::unique_lock lock(first_mutex);
        const bool valid = value != 0;
        if (bad) lock.unlock();
        CHECK(!valid || value == 1);
      },
      [&] {
        const std::lock_guard lock(first_mutex);
        value = 0;
      });
}

BEHAVIOUR(timed_lock) {
  std::timed_mutex mutex;
  const std::lock_guard held(mutex);
  together([&] {
    const auto start = Clock::now();
    CHECK(mutex.try_lock_for(1h) == bad);
    CHECK(Clock::now() - start >= 1h);
  });
}

BEHAVIOUR(shared_lock) {
  std::shared_mutex mutex;
  int counter = 0;
  const auto update = [&] {
    bad ? mutex.lock_shared() : mutex.lock();
    slow_increment(counter);
    bad ? mutex.unlock_shared() : mutex.unlock();
  };
  together(update, update);
  CHECK(counter == 2);
}

BEHAVIOUR(wrong_waiter) {
  std::condition_variable changed;
  int turn = 0;
  const auto player = [&](int me) {
    std::unique_lock lock(first_mutex);
    changed.wait(lock, [&] { return turn == me; });
    ++turn;
    bad ? changed.notify_one() : changed.notify_all();
  };
  together([&] { player(0); }, [&] { player(1); }, [&] { player(2); });
}

BEHAVIOUR(wait_without_loop) {
  std::condition_variable changed;
  bool ready = false;
  together(
      [&] {
        std::unique_lock lock(first_mutex);
        if (!ready) changed.wait(lock);
        CHECK(ready);
      },
      [&] {
        const std::lock_guard lock(first_mutex);
        ready = true;
        changed.notify_one();
      });
}

BEHAVIOUR(short_timeout) {
  auto answer = std::async(std::launch::async, [] { return 2; });
  CHECK(answer.wait_for(1s) == std::future_status::ready);
}

BEHAVIOUR(semaphore) {
  sem_t slots;
  sem_init(&slots, 0, bad ? 2 : 1);
  int counter = 0;
  const auto update = [&] {
    sem_wait(&slots);
    slow_increment(counter);
    sem_post(&slots);
  };
  together(update, update, update);
  CHECK(counter == 3);
}

BEHAVIOUR(spin_lock) {
  pthread_spinlock_t lock;
  pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE);
  int counter = 0;
  const auto update = [&] {
    pthread_spin_lock(&lock);
    if (!bad) slow_increment(counter);
    pthread_spin_unlock(&lock);
    if (bad) slow_increment(counter);
  };
  together(update, update);
  CHECK(counter == 2);
}

BEHAVIOUR(barriers) {
  pthread_barrier_t posix;
  pthread_barrier_init(&posix, nullptr, bad ? 3 : 2);
  std::barrier standard(2);
  const auto meet = [&] {
    standard.arrive_and_wait();
    pthread_barrier_wait(&posix);
  };
  together(meet, meet);
}

BEHAVIOUR(latch) {
  std::latch done(bad ? 3 : 2);
  together([&] { done.count_down(); }, [&] { done.arrive_and_wait(); });
}

BEHAVIOUR(once_under_lock) {
  std::once_flag once;
  const auto initialise = [&] { std::call_once(once, [] { const std::lock_guard lock(first_mutex); }); };
  together(
      initialise,
      [&] {
        const std::lock_guard lock(second_mutex);
        if (bad) std::call_once(once, [] {});
      },
      [&] {
        const std::lock_guard outer(first_mutex);
        const std::lock_guard inner(second_mutex);
      });
}

BEHAVIOUR(static_guard) {
  static int runs = 0;
  const auto get = [] {
    static const int value = (slow_increment(runs), 7);
    CHECK(value == 7);
  };
  together(get, get);
  CHECK(runs == (bad ? 2 : 1));
}

BEHAVIOUR(c11) {
  static mtx_t mutex;
  static int counter;
  static bool unlocked;
  unlocked = bad;
  mtx_init(&mutex, mtx_plain);
  const auto update = [](void*) {
    if (!unlocked) mtx_lock(&mutex);
    slow_increment(counter);
    if (!unlocked) mtx_unlock(&mutex);
    return 5;
  };
  thrd_t other;
  int result = 0;
  CHECK(thrd_create(&other, update, nullptr) == thrd_success);
  update(nullptr);
  CHECK(thrd_join(other, &result) == thrd_success && result == 5 && counter == 2);
}

BEHAVIOUR(poll_with_sleep) {
  std::atomic<bool> done = false;
  const std::jthread worker([&] {
    std::this_thread::sleep_for(10s);
    done = !bad;
  });
  while (!done) std::this_thread::sleep_for(100ms);
}

BEHAVIOUR(poll_with_yield) {
  std::atomic<bool> done = false;
  const std::jthread worker([&] {
    std::this_thread::sleep_for(30min);
    done = !bad;
  });
  while (!done) std::this_thread::yield();
}

// Loops that end by themselves are no livelocks.
BEHAVIOUR(bounded_polls) {
  for (int i = 0; i < 50'000; ++i) usleep(1000);
  for (const auto end = Clock::now() + 48h; Clock::now() < end;) usleep(1000);
  for (const auto end = Clock::now() + 5s; Clock::now() < end;) {
  }
}

BEHAVIOUR(work_until_stopped) {
  bool stop = false;
  const auto stopped = [&] {
    const std::lock_guard lock(first_mutex);
    return stop;
  };
  const std::jthread worker([&] {
    for (volatile long work = 0; !stopped();) work = work + 1;
  });
  std::this_thread::sleep_for(1min);
  const std::lock_guard lock(first_mutex);
  stop = true;
}

BEHAVIOUR(own_thread_state) {
  static thread_local int mine = 0;
  const auto check = [](int value, int rounding) {
    CHECK(mine == 0);
    mine = errno = value;
    std::fesetround(rounding);
    std::this_thread::yield();
    CHECK(mine == value && errno == value && std::fegetround() == rounding);
  };
  together([&] { check(1, FE_UPWARD); }, [&] { check(2, FE_DOWNWARD); });
}

// Fails if anything that an earlier schedule wrote is still there.
BEHAVIOUR(fresh_memory) {
  static int global[100'000];
  static auto* const heap = new int[10'000]();
  int rank = 0;
  const auto scribble = [&] {
    const std::lock_guard lock(first_mutex);
    const int mine = rank++;
    const size_t spot = std::hash<std::thread::id>()(std::this_thread::get_id()) % 30 * 3 + mine;
    CHECK(global[spot * 1024]++ == 0 && heap[spot * 100]++ == 0);
    for (int i = 0; i < 3 * mine; ++i) {
      auto* block = static_cast<char*>(std::calloc(1, 60'000));
      CHECK(block[59'999]++ == 0);
    }
  };
  together(scribble, scribble, scribble);
}

BEHAVIOUR(prints_what_varies) {
  int local = 0;
  together([&] {
    std::printf("%p %d %d %u %ld %llu\n", static_cast<void*>(&local), getpid(), gettid(), std::random_device()(),
                std::chrono::system_clock::now().time_since_epoch().count(), __builtin_ia32_rdtsc());
  });
  std::exit(1);
}

BEHAVIOUR(sleep_as_synchronisation) {
  bool ready = false;
  const auto prepare = [&] {
    const std::lock_guard lock(first_mutex);
    ready = true;
  };
  const auto use = [&] {
    sleep(1);
    const std::lock_guard lock(first_mutex);
    CHECK(ready);
  };
  together(prepare, use);
}

BEHAVIOUR(notify_before_store) {
  std::atomic<int> flag = 0;
  const auto set = [&] {
    if (bad) flag.notify_one();
    std::this_thread::yield();
    flag = 1;
    if (!bad) flag.notify_one();
  };
  together([&] { flag.wait(0); }, set);
}

BEHAVIOUR(reader_behind_writer) {
  pthread_rwlock_t lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
  const auto read = [&] {
    pthread_rwlock_rdlock(&lock);
    if (bad && pthread_rwlock_rdlock(&lock) == 0) pthread_rwlock_unlock(&lock);
    pthread_rwlock_unlock(&lock);
  };
  const auto write = [&] {
    pthread_rwlock_wrlock(&lock);
    pthread_rwlock_unlock(&lock);
  };
  together(read, write);
}

BEHAVIOUR(two_bugs) {
  int winner = 0;
  const auto claim = [&](int me) {
    const std::lock_guard lock(first_mutex);
    if (winner == 0) winner = me;
  };
  together([&] { claim(1); }, [&] { claim(2); }, [&] { claim(3); });
  CHECK(winner != 2);
  if (winner == 3) std::latch(1).wait();
}
