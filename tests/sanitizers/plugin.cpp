#include <atomic>

extern "C" int add_one() {
  static std::atomic<int> count;
  const int next = count.load() + 1;
  count.store(next);
  return next;
}
