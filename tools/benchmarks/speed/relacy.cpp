// The workload rewritten for Relacy, the peer: relacy SCHEDULES
#include <cstdlib>
#include <relacy/relacy.hpp>

struct Locks : rl::test_suite<Locks, 3> {
  rl::mutex mutex;
  long count = 0;

  void thread(unsigned) {
    for (int round = 0; round < 10; ++round) {
      mutex.lock($);
      ++count;
      mutex.unlock($);
    }
  }
  void after() const { RL_ASSERT(count == 30); }
};

int main(int argc, char** argv) {
  rl::test_params parameters;
  parameters.iteration_count = argc > 1 ? std::atoi(argv[1]) : 1000;
  return rl::simulate<Locks>(parameters) ? 0 : 1;
}
