// What the tests of compiled kernels share.
#pragma once

#include <gtest/gtest.h>

#include <cmath>

#include "gpu/ptx/tests/compiled/images.h"
#include "gpu/ptx/tests/device.h"

namespace rankle::ptx::testing {

// From -500 to 508, in no order.
inline int scattered(int index) { return (index * 7919 + 13) % 1009 - 500; }
inline float scattered_float(int index) { return scattered(index) / 128.0F; }

// Element i must be reference(i).
template <class T, class Reference>
void expect_each(std::span<T> actual, Reference reference, double tolerance = 0) {
  for (int index = 0; index < static_cast<int>(actual.size()); ++index) {
    const T expected = reference(index);
    if (tolerance == 0) {
      ASSERT_EQ(actual[index], expected) << "at " << index;
    } else {
      ASSERT_NEAR(actual[index], expected, tolerance * std::max<double>(1, std::fabs(expected))) << "at " << index;
    }
  }
}

// The sum of term(i) for i from `begin` to before `end`.
template <class Term>
auto sum(int begin, int end, Term term) {
  decltype(term(0) + 0) total = 0;
  for (int index = begin; index < end; ++index) total += term(index);
  return total;
}

}  // namespace rankle::ptx::testing
