#include "gpu/ptx/vectors.h"

#include <immintrin.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

namespace rankle::ptx {
namespace {

std::optional<Vectors> known_level;

Vectors find_vectors() {
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
    return Vectors::kNone;
  const bool has_all =
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return has_all ? Vectors::kAvx512 : Vectors::kAvx2;
}

Mask where_by_pairs(const Lanes& predicate) {
  Mask mask = 0;
  for (uint32_t lane = 0; lane < kWarpSize; lane += 2) {
    const __m128i pair = _mm_load_si128(reinterpret_cast<const __m128i*>(&predicate[lane]));
    mask |= static_cast<Mask>(_mm_movemask_pd(_mm_castsi128_pd(_mm_slli_epi64(pair, 63)))) << lane;
  }
  return mask;
}

[[RANKLE_AVX2]] Mask where_by_fours(const Lanes& predicate) {
  Mask mask = 0;
  for (uint32_t lane = 0; lane < kWarpSize; lane += 4) {
    const __m256i four = _mm256_load_si256(reinterpret_cast<const __m256i*>(&predicate[lane]));
    mask |= static_cast<Mask>(_mm256_movemask_pd(_mm256_castsi256_pd(_mm256_slli_epi64(four, 63)))) << lane;
  }
  return mask;
}

[[RANKLE_AVX512]] Mask where_by_eights(const Lanes& predicate) {
  Mask mask = 0;
  for (uint32_t lane = 0; lane < kWarpSize; lane += 8)
    mask |= Mask{_mm512_test_epi64_mask(_mm512_load_si512(&predicate[lane]), _mm512_set1_epi64(1))} << lane;
  return mask;
}

}  // namespace

Vectors vectors() {
  // A guarded static would be a scheduling point of the program.
  if (!known_level) {
    const char* const most = std::getenv("RANKLE_VECTORS");
    known_level = most == nullptr ? find_vectors()
                                  : std::min(find_vectors(), static_cast<Vectors>(std::strtol(most, nullptr, 10)));
  }
  return *known_level;
}

LanesWhere choose_lanes_where() {
  return vectors() == Vectors::kAvx512 ? where_by_eights
         : vectors() == Vectors::kAvx2 ? where_by_fours
                                       : where_by_pairs;
}

}  // namespace rankle::ptx
