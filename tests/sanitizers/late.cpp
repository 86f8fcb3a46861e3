// Built with -fsanitize=thread. Each bug needs so rare an order that it comes after the search has turned to light
// runs.
#include <semaphore.h>

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>

#include "behaviours.h"

namespace {

constexpr int kRounds = 5;
constexpr unsigned kRareOrder = 0b0110100011;

// Two threads take turns at a lock, and wait for each other. After one order in 252 they run the two functions.
template <class First, class Second>
void rarely(First first, Second second) {
  std::mutex mutex;
  std::condition_variable all_done;
  unsigned order = 0;
  int turns = 0;
  const auto is_rare = [&](unsigned me) {
    for (int round = 0; round < kRounds; ++round) {
      const std::lock_guard lock(mutex);
      order = 2 * order + me;
      if (++turns == 2 * kRounds) all_done.notify_all();
    }
    std::unique_lock lock(mutex);
    all_done.wait(lock, [&] { return turns == 2 * kRounds; });
    return order == kRareOrder;
  };
  std::thread one([&] { is_rare(0) ? first() : void(); });
  std::thread other([&] { is_rare(1) ? second() : void(); });
  one.join();
  other.join();
}

char text[32];
volatile size_t size_of_text = sizeof text;
volatile int total;

}  // namespace

BEHAVIOUR(copy) {
  char other[sizeof text] = {};
  rarely([&] { std::memset(text, 0, size_of_text); },
         [&] { std::memcpy(bad ? text : other, text + 16, size_of_text / 2 * bad); });
}

BEHAVIOUR(library_call) {
  rarely([&] { std::snprintf(text + (bad ? 0 : 16), size_of_text / 2, "%d", total); }, [] { CHECK(text[0] < 99); });
}

BEHAVIOUR(freed) {
  auto cell = std::make_unique<long>(0);
  volatile long* const alias = cell.get();
  rarely([&] { cell.reset(); }, [&] { total = bad ? static_cast<int>(*alias) : 0; });
}

BEHAVIOUR(readers) {
  std::shared_mutex mutex;
  const auto write = [&] {
    bad ? mutex.lock_shared() : mutex.lock();
    total = 1;
    bad ? mutex.unlock_shared() : mutex.unlock();
  };
  rarely(write, write);
}

BEHAVIOUR(relaxed) {
  std::atomic<int> arrived = 0;
  int parts[2];
  const auto arrive = [&](int me) {
    parts[me] = 1;
    if (arrived.fetch_add(1, bad ? std::memory_order_relaxed : std::memory_order_acq_rel) == 1) total = parts[1 - me];
  };
  rarely([&] { arrive(0); }, [&] { arrive(1); });
}

BEHAVIOUR(failure) {
  rarely([&] { CHECK(!bad); }, [] {});
}

// Nothing here may be suspected.
BEHAVIOUR(ordered) {
  std::once_flag once;
  auto message = std::make_shared<std::string>();
  sem_t ready;
  sem_init(&ready, 0, 0);
  const auto greeting = [] {
    static const std::string made(40, 'x');
    return made;
  };
  std::thread writer([&, message] {
    *message = greeting();
    sem_post(&ready);
  });
  std::thread reader([&, message] {
    const std::string expected = greeting();
    sem_wait(&ready);
    std::call_once(once, [] { total = 2; });
    CHECK(*message == expected);
  });
  message.reset();
  writer.join();
  reader.join();
  std::call_once(once, [] { total = 3; });
  std::printf("%f\n", total / 2.0);
}
