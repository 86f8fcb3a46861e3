// The workload as a GoogleTest body. BENCH_OPTIONS holds the options of its search.
#include <rankle/gtest.h>

#include <cstdlib>

#include "workload.h"

TEST(Speed, Locks) {
  const char* options = std::getenv("BENCH_OPTIONS");
  rankle::explore(options == nullptr ? "" : options, [] { EXPECT_EQ(count_under_lock(3, 10), 30); });
}
