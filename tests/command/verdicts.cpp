// Programs whose verdict depends on what the search covers.
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "behaviours.h"

namespace {

std::mutex mutex;
int value;

int exchange(int next) {
  const std::lock_guard lock(mutex);
  const int last = value;
  value = next;
  return last;
}

// A std::jthread has atomics, which would spoil a proof.
struct Joined {
  explicit Joined(void (*body)()) : thread(body) {}
  ~Joined() { thread.join(); }
  mutable std::thread thread;
};

[[gnu::noinline]] void known_to_hang() { pause(); }

}  // namespace

BEHAVIOUR(watchdog) {
  const Joined watchdog([] {
    usleep(30'000);
    CHECK(exchange(0) == 0);
  });
  exchange(1);
  exchange(0);
}

BEHAVIOUR(waits_by_sleeping) {
  const Joined worker([] { exchange(1); });
  usleep(bad ? 150'000 : 250'000);
  CHECK(exchange(0) == 1);
}

BEHAVIOUR(two_bugs) {
  const Joined worker([] { exchange(1), exchange(2); });
  const int seen = exchange(0);
  if (seen == 0) known_to_hang();
  CHECK(!bad || seen != 1);
}

BEHAVIOUR(one_stream) {
  static FILE* const stream = tmpfile();
  {
    const Joined first([] { fputs("a", stream), fflush(stream); });
    const Joined second([] { fputs("b", stream), fflush(stream); });
  }
  CHECK(fseek(stream, 0, SEEK_SET) == 0);
  CHECK(!bad || fgetc(stream) == 'a');
  fclose(stream);
}

#ifdef ATOMICS
BEHAVIOUR(lost_update) {
  static std::atomic<int> count;
  const auto add = [] { count.store(count.load(std::memory_order_relaxed) + 1, ATOMICS); };
  std::thread other(add);
  add();
  other.join();
  CHECK(count.load() == 2);
}
#endif
