// Bugs in the order of loads and stores.
#include <array>
#include <thread>

#include "scenarios/corpus/corpus.h"

namespace corpus {

// Many threads set a flag and then the value that it vouches for. One checks.
static void setters(int count, bool fixed) {
  Cell flag, value;
  const auto set = [&](int) {
    (fixed ? value : flag).store(1);
    (fixed ? flag : value).store(1);
  };
  together({{count, set}, [&] { REQUIRE(flag.load() == 0 || value.load() == 1); }});
}
BUG(setters_3, failure) { setters(3, fixed); }
BUG(setters_10, failure) { setters(10, fixed); }
BUG(setters_100, failure) { setters(100, fixed); }

BUG(lost_update, failure) {
  Cell count;
  together({{2, [&](int) { fixed ? void(count.fetch_add(1)) : count.store(count.load() + 1); }}});
  REQUIRE(count.load() == 2);
}

// The reader of a sequence lock does not look at the sequence again.
BUG(sequence_lock, failure) {
  Cell sequence, low, high;
  const auto write = [&] {
    for (int value = 1; value <= 3; ++value) {
      sequence.fetch_add(1);
      low.store(value);
      high.store(value);
      sequence.fetch_add(1);
    }
  };
  const auto read = [&] {
    const int before = sequence.load();
    if (before % 2 == 1) return;
    const int first = low.load();
    const int second = high.load();
    if (!fixed || sequence.load() == before) REQUIRE(first == second);
  };
  together({write, read});
}

// Double-checked locking publishes the object before its last field is set.
BUG(double_checked, failure) {
  Cell ready;
  std::array<Cell, 4> fields;
  std::mutex mutex;
  const auto use = [&](int) {
    if (ready.load() == 0) {
      const std::lock_guard lock(mutex);
      if (ready.load() == 0) {
        for (Cell& field : fields) {
          if (!fixed && &field == &fields.back()) ready.store(1);
          field.store(1);
        }
        ready.store(1);
      }
    }
    for (Cell& field : fields) REQUIRE(field.load() == 1);
  };
  together({{3, use}});
}

// Peterson's lock with its first two stores swapped.
BUG(peterson, failure) {
  std::array<Cell, 2> wants;
  Cell turn, inside;
  const auto enter = [&](int me) {
    if (fixed) wants[me].store(1);
    turn.store(1 - me);
    if (!fixed) wants[me].store(1);
    while (wants[1 - me].load() == 1 && turn.load() != me) std::this_thread::yield();
    REQUIRE(inside.fetch_add(1) == 0);
    inside.fetch_add(-1);
    wants[me].store(0);
  };
  together({{2, enter}});
}

// A position is briefly out of range when it wraps, once in a long loop.
BUG(late_wrap, failure) {
  constexpr int kSize = 24;
  Cell position;
  const auto advance = [&] {
    for (int step = 1; step <= kSize + 8; ++step) {
      const int next = fixed || step > kSize ? step % kSize : step;
      position.store(next);
      if (next == kSize) position.store(0);
    }
  };
  together({advance, [&] { REQUIRE(position.load() < kSize); }});
}

// A thread registers only after it has started, by when another may have done all of its work and left.
BUG(late_registration, failure) {
  Cell users(fixed ? 2 : 1), progress, closed;
  const auto leave = [&] {
    if (users.fetch_add(-1) == 1) closed.store(1);
  };
  const auto latecomer = [&] {
    if (!fixed) users.fetch_add(1);
    REQUIRE(closed.load() == 0);
    progress.fetch_add(1);
    leave();
  };
  const auto owner = [&] {
    for (int step = 0; step < 40; ++step) progress.fetch_add(1);
    leave();
  };
  together({latecomer, owner});
}

// Two sides of a negotiation each answer the other's last offer if they happen to see it. The final state, which takes
// seven switches to reach, has no handler.
BUG(negotiation, failure) {
  Cell state;
  const auto client = [&] {
    if (state.load() == 0) state.store(1);
    if (state.load() == 2) state.store(3);
    if (state.load() == 4) state.store(5);
    if (state.load() == 6) state.store(7);
  };
  const auto server = [&] {
    if (state.load() == 1) state.store(2);
    if (state.load() == 3) state.store(4);
    if (state.load() == 5) state.store(6);
    REQUIRE(state.load() != 7 || fixed);
  };
  together({client, server});
}

// The count is lowered and then read, so two owners can both see zero.
BUG(reference_count, failure) {
  Cell owners(6), frees;
  const auto release = [&](int) {
    const int before = owners.fetch_add(-1);
    if (fixed ? before == 1 : owners.load() == 0) REQUIRE(frees.fetch_add(1) == 0);
  };
  together({{6, release}});
}

// A request tests the stopping flag before it counts itself, while threads that have nothing to do with it are busy.
BUG(stop_among_noise, failure) {
  Cell stopping, requests, stopped, statistics;
  const auto request = [&] {
    if (fixed) requests.fetch_add(1);
    if (stopping.load() == 1) return;
    if (!fixed) requests.fetch_add(1);
    REQUIRE(stopped.load() == 0);
    requests.fetch_add(-1);
  };
  const auto stop = [&] {
    for (int step = 0; step < 10; ++step) statistics.fetch_add(1);
    stopping.store(1);
    if (requests.load() == 0) stopped.store(1);
  };
  const auto noise = [&](int) {
    for (int step = 0; step < 20; ++step) statistics.fetch_add(1);
  };
  together({request, {4, noise}, stop});
}

}  // namespace corpus
