// Bugs in the use of locks.
#include <array>

#include "scenarios/corpus/corpus.h"

namespace corpus {

// Each stage of an update has its own lock, and a reader expects the second whenever it sees the first.
static void two_stage(int writers, bool fixed) {
  std::mutex first_mutex, second_mutex;
  int first = 0, second = 0;
  const auto write = [&](int) {
    std::unique_lock outer(first_mutex);
    first = 1;
    if (!fixed) outer.unlock();
    const std::lock_guard inner(second_mutex);
    second = 2;
  };
  const auto read = [&] {
    std::unique_lock outer(first_mutex);
    const int seen = first;
    outer.unlock();
    const std::lock_guard inner(second_mutex);
    REQUIRE(seen == 0 || second == seen + 1);
  };
  together({{writers, write}, read});
}
BUG(two_stage_1, failure) { two_stage(1, fixed); }
BUG(two_stage_100, failure) { two_stage(100, fixed); }

// The deadlock needs every philosopher to hold one fork.
static void philosophers(int count, bool fixed) {
  std::vector<std::mutex> forks(count);
  const auto dine = [&](int seat) {
    const int neighbour = (seat + 1) % count;
    const bool reversed = fixed && neighbour < seat;
    const std::lock_guard first(forks[reversed ? neighbour : seat]);
    const std::lock_guard second(forks[reversed ? seat : neighbour]);
  };
  together({{count, dine}});
}
BUG(philosophers_2, deadlock) { philosophers(2, fixed); }
BUG(philosophers_5, deadlock) { philosophers(5, fixed); }
BUG(philosophers_12, deadlock) { philosophers(12, fixed); }

// One thread guards a variable with another lock than all others do.
BUG(wrong_lock, failure) {
  std::mutex right, wrong;
  Cell value;
  const auto odd_one = [&] {
    const std::lock_guard lock(fixed ? right : wrong);
    const int before = value.fetch_add(1);
    REQUIRE(value.load() == before + 1);
  };
  const auto other = [&](int) {
    const std::lock_guard lock(right);
    value.fetch_add(1);
  };
  together({odd_one, {7, other}});
}

// A miss under the read lock is not checked again under the write lock.
BUG(lock_upgrade, failure) {
  std::shared_mutex mutex;
  int builds = 0;
  const auto get = [&](int) {
    {
      const std::shared_lock lock(mutex);
      if (builds > 0) return;
    }
    const std::lock_guard lock(mutex);
    if (!fixed || builds == 0) ++builds;
  };
  together({{3, get}});
  REQUIRE(builds == 1);
}

// A flush is skipped when the lock is busy, in the belief that its holder flushes too.
BUG(skipped_flush, failure) {
  std::mutex mutex;
  bool flushed = false;
  const auto flush = [&] {
    const auto lock = fixed ? std::unique_lock(mutex) : std::unique_lock(mutex, std::try_to_lock);
    if (lock) flushed = true;
  };
  together({[&] { const std::lock_guard look(mutex); }, flush});
  REQUIRE(flushed);
}

// An audit adds up accounts one lock at a time while money moves from a later one to an earlier one.
BUG(audit, failure) {
  constexpr int kAccounts = 8;
  std::array<std::mutex, kAccounts> mutexes;
  std::array<int, kAccounts> balances{};
  const auto transfer = [&] {
    const std::lock_guard to(mutexes[5]);
    const std::lock_guard from(mutexes[6]);
    ++balances[5];
    --balances[6];
  };
  const auto add_up = [&] {
    std::array<std::unique_lock<std::mutex>, kAccounts> locks;
    int total = 0;
    for (int account = 0; account < kAccounts; ++account) {
      locks[account] = std::unique_lock(mutexes[account]);
      total += balances[account];
      if (!fixed) locks[account].unlock();
    }
    REQUIRE(total == 0);
  };
  together({transfer, add_up});
}

// An entry is published under the lock and finished just after it.
BUG(finished_after_unlock, failure) {
  std::mutex mutex;
  bool published = false;
  bool finished = false;
  const auto publish = [&] {
    std::unique_lock lock(mutex);
    published = true;
    if (!fixed) lock.unlock();
    finished = true;
  };
  const auto use = [&] {
    const std::lock_guard lock(mutex);
    REQUIRE(!published || finished);
  };
  together({publish, use});
}

// An entry is looked up and used in two critical sections, amid hundreds of steps on locks that nobody shares.
BUG(evicted_between, failure) {
  std::mutex cache;
  bool present = true;
  std::array<Cell, 3> own;
  const auto work = [&](int me, int steps) {
    for (int step = 0; step < steps; ++step) own[me].fetch_add(1);
  };
  const auto use = [&] {
    work(0, 20);
    std::unique_lock lock(cache);
    if (!present) return;
    if (!fixed) {
      lock.unlock();
      lock.lock();
    }
    REQUIRE(present);
  };
  const auto evict = [&] {
    work(1, 100);
    const std::lock_guard lock(cache);
    present = false;
  };
  together({use, evict, [&] { work(2, 100); }});
}

// Two locks are taken in the wrong order only on a retry, which itself takes a race.
BUG(order_on_retry, deadlock) {
  std::mutex table, row;
  Cell version;
  const auto update = [&] {
    const int seen = version.load();
    if (version.compare_exchange(seen, seen + 1)) return;
    const std::lock_guard first(fixed ? table : row);
    const std::lock_guard second(fixed ? row : table);
  };
  const auto compact = [&] {
    for (int pass = 0; pass < 3; ++pass) {
      const std::lock_guard first(table);
      const std::lock_guard second(row);
    }
  };
  together({update, compact, [&] { version.fetch_add(1); }});
}

}  // namespace corpus
