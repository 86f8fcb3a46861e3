#include <rankle/gtest.h>

#include <mutex>
#include <thread>

TEST(Consumer, FindsOppositeLockOrders) {
  rankle::expect_finding("deadlock", "", {}, [] {
    std::mutex left;
    std::mutex right;
    const auto lock_both = [](std::mutex& first, std::mutex& second) {
      const std::lock_guard outer(first);
      const std::lock_guard inner(second);
    };
    std::thread other([&] { lock_both(left, right); });
    lock_both(right, left);
    other.join();
  });
}
