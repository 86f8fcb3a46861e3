// What the planted bugs share. They are ordinary programs: `corpus NAME bad` runs a bug, and `corpus NAME ok` its fix.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <shared_mutex>
#include <utility>
#include <vector>

namespace corpus {

struct Bug {
  Bug(const char* its_name, const char* its_kind, void (*its_body)(bool fixed)) noexcept;

  const char* name;
  const char* kind;  // Of the finding.
  void (*body)(bool fixed);
  const Bug* next = nullptr;
};

#define BUG(name, kind)                            \
  static void name(bool fixed);                    \
  static const Bug name##_bug(#name, #kind, name); \
  static void name(bool fixed)

[[noreturn]] void fail(const char* file, int line, const char* condition);

#define REQUIRE(condition) ((condition) ? void() : ::corpus::fail(__FILE__, __LINE__, #condition))

struct Crew {
  template <class Work>
  Crew(Work its_work) : work(its_work) {}  // NOLINT(google-explicit-constructor)
  Crew(int its_size, std::function<void(int)> each) : size(its_size), numbered(std::move(each)) {}

  int size = 1;
  std::function<void()> work;
  std::function<void(int)> numbered;
};

// Starts the threads in the given order, and joins them.
void together(const std::vector<Crew>& crews);

#ifdef CORPUS_ATOMICS
struct Cell : std::atomic<int> {
  Cell(int value = 0) : std::atomic<int>(value) {}  // NOLINT(google-explicit-constructor)
  bool compare_exchange(int expected, int value) { return compare_exchange_strong(expected, value); }
};
#else
// An atomic integer made of a lock, so that each access is a call, and a proof covers it in any build.
class Cell {
 public:
  Cell(int value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor)

  [[gnu::always_inline]] int load() {
    const std::shared_lock lock(mutex_);
    return value_;
  }
  [[gnu::always_inline]] void store(int value) { exchange(value); }
  [[gnu::always_inline]] int exchange(int value) {
    const std::lock_guard lock(mutex_);
    return std::exchange(value_, value);
  }
  [[gnu::always_inline]] int fetch_add(int amount) {
    const std::lock_guard lock(mutex_);
    return std::exchange(value_, value_ + amount);
  }
  [[gnu::always_inline]] bool compare_exchange(int expected, int value) {
    const std::lock_guard lock(mutex_);
    if (value_ != expected) return false;
    value_ = value;
    return true;
  }

 private:
  std::shared_mutex mutex_;
  int value_;
};
#endif

}  // namespace corpus
