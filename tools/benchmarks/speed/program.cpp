// The workload as an unmodified program: program [THREADS ROUNDS]
#include <cstdlib>

#include "workload.h"

int main(int argc, char** argv) {
  const int threads = argc > 2 ? std::atoi(argv[1]) : 3;
  const int rounds = argc > 2 ? std::atoi(argv[2]) : 10;
  return count_under_lock(threads, rounds) == static_cast<long>(threads) * rounds ? 0 : 1;
}
