// Built with -fsanitize=address,undefined.
#include <climits>
#include <mutex>
#include <thread>

#include "behaviours.h"

BEHAVIOUR(use_after_free) {
  std::mutex mutex;
  int* cell = new int(1);
  std::thread owner([&] {
    const std::lock_guard lock(mutex);
    delete cell;
    if (!bad) cell = nullptr;
  });
  {
    const std::lock_guard lock(mutex);
    if (cell != nullptr) CHECK(*cell == 1);
  }
  owner.join();
}

BEHAVIOUR(overflow) {
  std::mutex mutex;
  int level = INT_MAX;
  std::thread lower([&] { (std::unique_lock(mutex), --level); });
  if (!bad) lower.join();
  (std::unique_lock(mutex), ++level);
  if (bad) lower.join();
  CHECK(level == INT_MAX);
}
