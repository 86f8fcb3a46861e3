// The workload of the speed figures: threads that each take one lock some number of times.
#pragma once

#include <mutex>
#include <thread>
#include <vector>

inline long count_under_lock(int threads, int rounds) {
  std::mutex mutex;
  long count = 0;
  std::vector<std::thread> workers;
  workers.reserve(threads);
  for (int i = 0; i < threads; ++i) {
    workers.emplace_back([&] {
      for (int round = 0; round < rounds; ++round) {
        const std::lock_guard lock(mutex);
        ++count;
      }
    });
  }
  for (std::thread& worker : workers) worker.join();
  return count;
}
