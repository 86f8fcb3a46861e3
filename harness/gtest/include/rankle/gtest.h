// GoogleTest tests that explore their own body. Header only; needs C++17. docs/googletest.md is the manual.
//
//   RANKLE_TEST(Counter, LosesNoUpdate, "--schedules 500") { ...threads and EXPECTs... }
//
// Such a test runs twice. Started by you, it starts `rankle run` on its own program with a filter for itself, and
// judges the result. Started by rankle, it runs the body.
#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cstdio>
#include <string>

#include "rankle/gtest_search.h"

namespace rankle {
namespace gtest_detail {

// A function of the preloaded library (harness/runtime/entry/control.h), or null if rankle did not start this process.
template <class... Arguments>
auto* control(const char* name) {
  return reinterpret_cast<void (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name));
}

// Looked up before main, so that a schedule pays nothing for them.
inline auto* const kNameActor = control<const char*>("rankle_name_actor");
inline auto* const kPoint = control<const char*>("rankle_point");
inline auto* const kOrder = control<const char*, const char*>("rankle_order");
inline auto* const kEndSchedule = control<int>("rankle_end_schedule");

template <class Body>
void run_body(Body& body) {
  const bool alone = testing::UnitTest::GetInstance()->test_to_run_count() == 1;
  body();
  // GoogleTest's summary and the exit handlers cost more than a small body. After a failure they are worth it.
  if (alone && !testing::Test::HasFailure()) kEndSchedule(0);
}

}  // namespace gtest_detail

// Whether rankle is running this process.
inline bool controlled() { return gtest_detail::kPoint != nullptr; }

// Names the calling thread in reports. This and the next two do nothing outside rankle.
inline void name_actor(const char* name) {
  if (controlled()) gtest_detail::kNameActor(name);
}

// A scheduling point with a name.
inline void point(const char* name) {
  if (controlled()) gtest_detail::kPoint(name);
}

// From now on, an actor that reaches the point `then` waits until one has passed the point `first`.
inline void order(const char* first, const char* then) {
  if (controlled()) gtest_detail::kOrder(first, then);
}

// Runs `body` under many schedules, and fails the test with rankle's report unless all pass. `options` are those of
// `rankle run`, separated by spaces; `--kept=FILE` first tries the schedule of an earlier bug. Call this or
// expect_finding once in a test, as its last statement.
template <class Body>
void explore(const std::string& options, Body body) {
  if (controlled()) return gtest_detail::run_body(body);
  const gtest_detail::Search search = gtest_detail::search_current_test(options);
  if (search.status != 0) ADD_FAILURE() << search.output;
}

// For a known bug: fails the test unless the search gives a finding of `kind`, such as "deadlock", whose report holds
// each of `names`.
template <class Body>
void expect_finding(const std::string& kind, const std::string& options, const std::vector<std::string>& names,
                    Body body) {
  if (controlled()) return gtest_detail::run_body(body);
  const gtest_detail::Search search = gtest_detail::search_current_test(options);
  ASSERT_TRUE(search.found(kind)) << "rankle found no " << kind << ".\n" << search.output;
  for (const std::string& name : names) {
    EXPECT_NE(search.output.find(name), std::string::npos) << "The report lacks '" << name << "'.\n" << search.output;
  }
}

}  // namespace rankle

// TEST(suite, name) whose whole body is explored with the given options.
#define RANKLE_TEST(suite, name, options)                                         \
  static void rankle_body_##suite##_##name();                                     \
  TEST(suite, name) { ::rankle::explore(options, rankle_body_##suite##_##name); } \
  static void rankle_body_##suite##_##name()
