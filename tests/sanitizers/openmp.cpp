// OpenMP's constructs, used rightly and wrongly.
#include <omp.h>

#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "behaviours.h"

namespace {

int fibonacci(int n) {
  if (n < 2) return n;
  int first = 0, second = 0;
#pragma omp task shared(first)
  first = fibonacci(n - 1);
#pragma omp task shared(second)
  second = fibonacci(n - 2);
#pragma omp taskwait
  return first + second;
}

void share_loops() {
  int* squares = static_cast<int*>(std::malloc(8 * sizeof(int)));
  int sum = 0, last = -1;
#pragma omp parallel num_threads(3)
  {
#pragma omp for schedule(dynamic)
    for (int i = 0; i < 8; ++i) squares[i] = i * i;
#pragma omp for reduction(+ : sum)
    for (int i = 0; i < 8; ++i) sum += squares[7 - i];
#pragma omp for ordered schedule(dynamic)
    for (int i = 0; i < 4; ++i) {
#pragma omp ordered
      CHECK(++last == i);
    }
  }
#pragma omp parallel for num_threads(2)
  for (int i = 0; i < 8; ++i) squares[i] = sum;
  std::free(squares);
  CHECK(sum == 140);
}

}  // namespace

BEHAVIOUR(loops) { share_loops(); }

BEHAVIOUR(from_a_thread) { std::thread(share_loops).join(); }

BEHAVIOUR(locks) {
  std::vector<int> seen;
  int count = 0;
  omp_lock_t lock;
  omp_init_lock(&lock);
#pragma omp parallel num_threads(3)
  {
    int first = 0;
#pragma omp single copyprivate(first)
    first = 5;
#pragma omp critical
    seen.push_back(first);
    omp_set_lock(&lock);
    ++count;
    omp_unset_lock(&lock);
#pragma omp barrier
    CHECK(count == 3 && seen.size() == 3);
  }
  omp_destroy_lock(&lock);
}

BEHAVIOUR(tasks) {
  std::string text;
  const std::string piece(40, 'x');
#pragma omp parallel num_threads(3)
#pragma omp single
  for (int i = 0; i < 4; ++i) {
#pragma omp task depend(inout : text) firstprivate(piece, i)
    text += piece + std::to_string(i);
  }
  CHECK(text.size() == 164 && text.back() == '3');
}

BEHAVIOUR(taskwait) {
#pragma omp parallel num_threads(3)
#pragma omp single
  CHECK(fibonacci(4) == 3);
}

BEHAVIOUR(no_reduction) {
  static int sum;
#pragma omp parallel for num_threads(2)
  for (int i = 0; i < 8; ++i) sum += i;
}

BEHAVIOUR(no_barrier) {
  static int cells[2], sums[2];
#pragma omp parallel num_threads(2)
  {
#pragma omp for nowait
    for (int i = 0; i < 2; ++i) cells[i] = i + 1;
#pragma omp for schedule(dynamic)
    for (int i = 0; i < 2; ++i) sums[i] = cells[1 - i];
  }
  CHECK(sums[0] <= 2);
}

BEHAVIOUR(two_names) {
  static int count;
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == 0) {
#pragma omp critical(one)
    ++count;
  } else {
#pragma omp critical(other)
    ++count;
  }
}
