// Two withdrawals check the balance before either takes from it.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <x86intrin.h>

#include <atomic>
#include <mutex>
#include <string>
#include <thread>

#include "behaviours.h"

int balance = 100;
std::mutex balance_mutex;

void debit(int amount) {
  const std::lock_guard lock(balance_mutex);
  balance -= amount;
}

void withdraw(int amount) {
  const bool enough = (std::unique_lock(balance_mutex), balance >= amount);
  if (enough && __rdtsc() != 0) debit(amount);
}

BEHAVIOUR(overdraw) {
  if (const char* rank = getenv("RANK"); rank != nullptr && rank[0] + 1 != getenv("WORLD_SIZE")[0]) return;
  std::thread first(withdraw, 70);
  std::thread second(withdraw, 60);
  first.join();
  second.join();
  CHECK(balance >= 0);
}

BEHAVIOUR(spin_then_crash) {
  static std::atomic<bool> started;
  std::thread([] { sleep(1), started = true; }).detach();
  while (!started) {
  }
  *static_cast<volatile int*>(dlsym(RTLD_DEFAULT, "no such symbol")) = 1;
}

// A compiler, a child process and the dynamic loader all take part.
BEHAVIOUR(build_and_load) {
  CHECK(system("cd $TMPDIR && echo 'int answer = 42;' > answer.c && cc -shared -o answer.so answer.c") == 0);
  void* library = dlopen((getenv("TMPDIR") + std::string("/answer.so")).c_str(), RTLD_NOW);
  CHECK(*static_cast<int*>(dlsym(library, "answer")) == 42);
  overdraw(bad);
}
