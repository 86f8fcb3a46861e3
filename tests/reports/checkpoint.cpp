// Two threads meet many times, and then one rewrites a file that the other reads.
#include <cassert>
#include <condition_variable>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <string>
#include <thread>

namespace {

std::mutex mutex;
std::condition_variable changed;
int arrivals;

void meet() {
  for (int round = 1; round <= 600; ++round) {
    std::unique_lock lock(mutex);
    ++arrivals;
    changed.notify_all();
    changed.wait(lock, [&] { return arrivals >= 2 * round; });
  }
}

}  // namespace

int main() {
  const std::string path = std::string(std::getenv("TMPDIR")) + "/checkpoint";
  const auto save = [&] { std::ofstream(path) << "weights"; };
  save();
  std::thread saver([&] { meet(), save(); });
  meet();
  std::string text;
  std::ifstream(path) >> text;
  saver.join();
  assert(text == "weights");
}
