// Two threads add to a counter. "racy" lets go of the lock between reading and writing; "fixed" does not.
// "harmless" takes the same steps as "racy" and accepts any total.
#include <cstdio>
#include <mutex>
#include <string_view>
#include <thread>

int main(int, char** argv) {
  const std::string_view variant = argv[1];
  std::mutex mutex;
  int counter = 0;
  const auto add = [&] {
    std::unique_lock lock(mutex);
    const int seen = counter;
    if (variant != "fixed") {
      lock.unlock();
      lock.lock();
    }
    counter = seen + 1;
  };
  std::thread first(add);
  std::thread second(add);
  first.join();
  second.join();
  if (counter == 2 || variant == "harmless") return 0;
  std::puts("an update was lost");
  return 1;
}
