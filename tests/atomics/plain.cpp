// Bugs between two instructions, for an optimised build with no sanitizer.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

#include "behaviours.h"

namespace {

template <class Work>
void twice(Work work) {
  const std::jthread first(work, 0);
  const std::jthread second(work, 1);
}

void increment(std::atomic<int>& count, bool bad) {
  if (!bad) return void(++count);
  const int before = count;
  count = before + 1;
}

}  // namespace

BEHAVIOUR(load_then_store) {
  static std::atomic<int> count;
  twice([&](int) { increment(count, bad); });
  CHECK(count == 2);
}

BEHAVIOUR(unlocked_add) {
  static std::mutex mutexes[2];
  static long total;
  twice([&](int thread) {
    const std::lock_guard lock(mutexes[bad ? thread : 0]);
    ++total;
  });
  CHECK(total == 2);
}

BEHAVIOUR(between_processes) {
  auto* count =
      static_cast<std::atomic<int>*>(mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const pid_t child = fork();
  increment(*count, bad);
  if (child == 0) _exit(0);
  waitpid(child, nullptr, 0);
  CHECK(*count == 2);
}

BEHAVIOUR(spin_lock) {
  static std::atomic<bool> taken;
  static std::atomic<int> inside;
  twice([&](int) {
    while (bad ? taken.load() : taken.exchange(true)) {
    }
    taken = true;
    CHECK(++inside == 1);
    --inside;
    taken = false;
  });
}

BEHAVIOUR(private_work) {
  twice([](int thread) {
    std::vector<long> own(100'000, thread);
    for (size_t i = 1; i < own.size(); ++i) own[i] += own[i - 1];
    CHECK(own.back() == thread * std::ssize(own));
  });
}
