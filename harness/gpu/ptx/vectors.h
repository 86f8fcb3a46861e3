// Handlers are compiled once for each level of vector instructions, and give the same results at all of them.
#pragma once

#include "gpu/ptx/executable.h"

#define RANKLE_AVX2 gnu::target("avx2,fma,bmi,bmi2,popcnt")
#define RANKLE_AVX512 gnu::target("avx2,fma,bmi,bmi2,popcnt,avx512f,avx512bw,avx512dq,avx512vl")

namespace rankle::ptx {

enum class Vectors : uint8_t { kNone, kAvx2, kAvx512 };

// What the processor has. For tests, RANKLE_VECTORS lowers it to that number.
Vectors vectors();

// The lanes in which a predicate holds.
using LanesWhere = Mask (*)(const Lanes& predicate);
LanesWhere choose_lanes_where();

inline constexpr Lanes kLaneBits = [] {
  Lanes bits{};
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) bits[lane] = uint64_t{1} << lane;
  return bits;
}();

// Sets the lanes of the mask to value(lane), which is also called for the others. A lane may read only its own column
// of the results.
template <class Value>
[[gnu::always_inline]] inline void set_lanes(Lanes& results, Mask mask, Value value) {
  if (mask == ~Mask{0}) {
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) results[lane] = value(lane);
    return;
  }
#ifndef __clang__
#pragma GCC ivdep
#endif
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    const uint64_t kept = (kLaneBits[lane] & mask) == 0 ? UINT64_MAX : 0;
    results[lane] = (results[lane] & kept) | (value(lane) & ~kept);
  }
}

template <Handler kBody>
[[RANKLE_AVX2, gnu::flatten]] void with_avx2(Step& step, const Instruction& instruction) {
  kBody(step, instruction);
}

template <Handler kBody>
[[RANKLE_AVX512, gnu::flatten]] void with_avx512(Step& step, const Instruction& instruction) {
  kBody(step, instruction);
}

template <Handler kBody, Handler kWithout = kBody>
Handler vectorized() {
  return vectors() == Vectors::kAvx512 ? with_avx512<kBody> : vectors() == Vectors::kAvx2 ? with_avx2<kBody> : kWithout;
}

}  // namespace rankle::ptx
