// Bugs in waiting and waking.
#include <condition_variable>

#include "scenarios/corpus/corpus.h"

namespace corpus {

// The flag is set without the lock, so the notify can fall between the test and the wait.
BUG(missed_wakeup, deadlock) {
  std::mutex mutex;
  std::condition_variable changed;
  Cell done;
  const auto wait = [&] {
    std::unique_lock lock(mutex);
    while (done.load() == 0) changed.wait(lock);
  };
  const auto finish = [&] {
    const auto lock = fixed ? std::unique_lock(mutex) : std::unique_lock<std::mutex>();
    done.store(1);
    changed.notify_all();
  };
  together({wait, finish});
}

// A woken consumer does not test again, and another has taken the item.
BUG(stolen_item, failure) {
  std::mutex mutex;
  std::condition_variable filled;
  int items = 0;
  const auto consume = [&](int) {
    std::unique_lock lock(mutex);
    if (items == 0) filled.wait(lock);
    while (fixed && items == 0) filled.wait(lock);
    REQUIRE(--items >= 0);
  };
  const auto produce = [&] {
    for (int item = 0; item < 2; ++item) {
      const std::lock_guard lock(mutex);
      ++items;
      filled.notify_one();
    }
  };
  together({{2, consume}, produce});
}

// Producers and consumers share one condition, and a notify can go to the wrong kind.
BUG(wrong_waiter, deadlock) {
  std::mutex mutex;
  std::condition_variable changed;
  int items = 0;
  const auto move = [&](int amount) {
    for (int item = 0; item < 3; ++item) {
      std::unique_lock lock(mutex);
      changed.wait(lock, [&] { return items + amount >= 0 && items + amount <= 2; });
      items += amount;
      fixed ? changed.notify_all() : changed.notify_one();
    }
  };
  together({{4, [&](int) { move(1); }}, {4, [&](int) { move(-1); }}});
}

// A queue notifies only when it was empty, so a second waiter can sleep beside its item.
BUG(notify_when_empty, deadlock) {
  std::mutex mutex;
  std::condition_variable filled;
  int items = 0;
  const auto consume = [&](int) {
    std::unique_lock lock(mutex);
    filled.wait(lock, [&] { return items > 0; });
    --items;
  };
  const auto produce = [&](int) {
    const std::lock_guard lock(mutex);
    if (items++ == 0 || fixed) filled.notify_one();
  };
  together({{2, produce}, {2, consume}});
}

// A pool is idle when its queue is empty, although a worker may be about to queue a follow-up.
BUG(idle_too_early, failure) {
  std::mutex mutex;
  std::condition_variable changed;
  int queued = 1, running = 0, finished = 0;
  bool stopping = false;
  constexpr int kChain = 3;
  const auto work = [&](int) {
    std::unique_lock lock(mutex);
    while (changed.wait(lock, [&] { return stopping || queued > 0; }), !stopping) {
      --queued;
      ++running;
      lock.unlock();
      lock.lock();
      --running;
      if (++finished < kChain) ++queued;
      changed.notify_all();
    }
  };
  const auto drain = [&] {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return queued == 0 && (!fixed || running == 0); });
    stopping = true;
    changed.notify_all();
  };
  together({{3, work}, drain});
  REQUIRE(finished == kChain);
}

// A gate is opened and shut again with no generation count, so a slow waiter misses it.
BUG(missed_pulse, deadlock) {
  std::mutex mutex;
  std::condition_variable changed;
  int waiting = 0, generation = 0;
  bool open = false;
  Cell housekeeping;
  const auto wait = [&](int) {
    std::unique_lock lock(mutex);
    ++waiting;
    changed.notify_all();
    changed.wait(lock, [&] { return fixed ? generation > 0 : open; });
  };
  const auto pulse = [&] {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return waiting == 2; });
    open = true;
    ++generation;
    changed.notify_all();
    lock.unlock();
    for (int step = 0; step < 20; ++step) housekeeping.fetch_add(1);
    lock.lock();
    open = false;
  };
  together({{2, wait}, pulse});
}

}  // namespace corpus
