// `account FORM [ROUNDS]`: two deposits, after some rounds of other work under a lock.
#include <cassert>
#include <cstdlib>
#include <mutex>
#include <string>
#include <thread>

namespace {

std::mutex mutex, whole_deposit;
std::string form;
long rounds, noise, balance;

long read_balance() {
  const std::lock_guard lock(mutex);
  return balance;
}

void write_balance(long value) {
  const std::lock_guard lock(mutex);
  balance = value;
}

void work() {
  for (long round = 0; round < rounds; ++round) {
    const std::lock_guard lock(mutex);
    ++noise;
  }
}

void deposit() {
  work();
  std::unique_lock lock(whole_deposit, std::defer_lock);
  if (form != "racy") lock.lock();
  if (form == "unlocks_early") lock.unlock();
  write_balance(read_balance() + 1);
}

}  // namespace

int main(int argc, char** argv) {
  form = argv[1];
  rounds = argc > 2 ? std::atol(argv[2]) : 3;
  std::thread one(deposit), other(deposit);
  one.join();
  other.join();
  assert(balance == 2);
}
