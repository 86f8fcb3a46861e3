// Bugs in lock-free structures.
#include <array>
#include <thread>

#include "scenarios/corpus/corpus.h"

namespace corpus {

// The owner of a work-stealing deque takes the last task without racing the thieves for it.
BUG(work_stealing, failure) {
  constexpr int kTasks = 4;
  Cell top, bottom;
  std::array<Cell, kTasks> slots, runs;
  const auto pop = [&] {
    const int last = bottom.load() - 1;
    bottom.store(last);
    const int first = top.load();
    if (first <= last) {
      const int task = slots[last % kTasks].load();
      const bool won = first < last || top.compare_exchange(first, first + 1);
      if (won || !fixed) runs[task].fetch_add(1);
    }
    if (first >= last) bottom.store(last + 1);
  };
  const auto own = [&] {
    for (int task = 0; task < kTasks; ++task) {
      const int end = bottom.load();
      slots[end % kTasks].store(task);
      bottom.store(end + 1);
      if (task % 2 == 0) continue;
      pop();
      pop();
    }
  };
  const auto steal = [&](int) {
    for (int attempt = 0; attempt < 2; ++attempt) {
      const int first = top.load();
      if (first >= bottom.load()) continue;
      const int task = slots[first % kTasks].load();
      if (top.compare_exchange(first, first + 1)) runs[task].fetch_add(1);
    }
  };
  together({own, {2, steal}});
  for (Cell& count : runs) REQUIRE(count.load() == 1);
}

// A stack's head returns to the same node between a load and a swap. The fix counts the changes in its upper bits.
BUG(stack_aba, failure) {
  Cell head(1);
  std::array<Cell, 4> next{0, 2, 3, 0}, taken;
  const auto swap = [&](int old, int node) { return head.compare_exchange(old, (fixed ? old / 4 * 4 + 4 : 0) + node); };
  const auto pop = [&] {
    int old = head.load();
    while (!swap(old, next[old % 4].load())) old = head.load();
    REQUIRE(old % 4 == 0 || taken[old % 4].exchange(1) == 0);
    return old % 4;
  };
  const auto recycle = [&] {
    const int node = pop();
    pop();
    taken[node].store(0);
    int old = 0;
    do {
      next[node].store((old = head.load()) % 4);
    } while (!swap(old, node));
  };
  together({[&] { pop(); }, recycle});
  pop();
}

// A ring's consumer frees a slot before it reads it, which matters only when the ring is full.
BUG(ring_overwrite, failure) {
  constexpr int kSlots = 3;
  constexpr int kItems = 6;
  Cell written, read;
  std::array<Cell, kSlots> slots;
  const auto produce = [&] {
    for (int item = 0; item < kItems; ++item) {
      while (item - read.load() == kSlots) std::this_thread::yield();
      slots[item % kSlots].store(item);
      written.store(item + 1);
    }
  };
  const auto consume = [&] {
    for (int item = 0; item < kItems; ++item) {
      while (written.load() == item) std::this_thread::yield();
      if (!fixed) read.store(item + 1);
      REQUIRE(slots[item % kSlots].load() == item);
      if (fixed) read.store(item + 1);
    }
  };
  together({produce, consume});
}

// Producers reserve slots in order but may fill them out of order, and the consumer trusts their count.
BUG(commit_out_of_order, failure) {
  constexpr int kProducers = 5;
  Cell reserved, committed;
  std::array<Cell, kProducers> slots;
  const auto produce = [&](int) {
    const int slot = reserved.fetch_add(1);
    slots[slot].store(1);
    while (fixed && committed.load() != slot) std::this_thread::yield();
    committed.fetch_add(1);
  };
  const auto consume = [&] {
    for (int slot = 0, end = committed.load(); slot < end; ++slot) REQUIRE(slots[slot].load() == 1);
  };
  together({{kProducers, produce}, consume});
}

// A reader sets its hazard pointer, but does not check that the node is still current.
BUG(hazard_pointer, failure) {
  Cell current(1);
  std::array<Cell, 2> hazards;
  std::array<Cell, 4> freed;
  const auto read = [&](int me) {
    int node = current.load();
    hazards[me].store(node);
    while (fixed && current.load() != node) hazards[me].store(node = current.load());
    REQUIRE(freed[node].load() == 0);
    hazards[me].store(0);
  };
  const auto replace = [&] {
    for (int node = 2; node <= 3; ++node) {
      const int old = current.exchange(node);
      if (hazards[0].load() != old && hazards[1].load() != old) freed[old].store(1);
    }
  };
  together({{2, read}, replace});
}

// The last thread at a barrier lets the others go before it resets the count, which loses an early arrival.
BUG(barrier_reset, failure) {
  constexpr int kThreads = 4;
  Cell arrived, phase;
  const auto work = [&](int) {
    for (int round = 0; round < 2; ++round) {
      const int before = arrived.fetch_add(1);
      REQUIRE(before < kThreads);
      if (before == kThreads - 1) {
        if (fixed) arrived.store(0);
        phase.store(round + 1);
        if (!fixed) arrived.store(0);
      }
      while (phase.load() == round) std::this_thread::yield();
    }
  };
  together({{kThreads, work}});
}

// A double buffer's writer waits for readers to leave, but a reader counts itself only after it has chosen a side.
BUG(double_buffer, failure) {
  Cell front;
  std::array<Cell, 2> readers, low, high;
  const auto read = [&] {
    const int side = front.load();
    readers[side].fetch_add(1);
    if (!fixed || front.load() == side) {
      const int first = low[side].load();
      REQUIRE(high[side].load() == first);
    }
    readers[side].fetch_add(-1);
  };
  const auto write = [&] {
    for (int version = 1; version <= 2; ++version) {
      const int back = version % 2;
      while (readers[back].load() != 0) std::this_thread::yield();
      low[back].store(version);
      high[back].store(version);
      front.store(back);
    }
  };
  together({read, write});
}

}  // namespace corpus
