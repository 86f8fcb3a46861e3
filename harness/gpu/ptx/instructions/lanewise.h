// Makes the handler of an instruction from what it computes for one thread.
#pragma once

#include <type_traits>
#include <utility>

#include "gpu/ptx/errors.h"
#include "gpu/ptx/step.h"
#include "gpu/ptx/types.h"

namespace rankle::ptx {

template <class T>
T from_bits(uint64_t bits) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(bits);
  } else if constexpr (std::is_same_v<T, bool>) {
    return bits & 1;
  } else {
    return static_cast<T>(bits);
  }
}

// Signed values are extended, since a load or conversion may write a register that is wider than its type.
template <class T>
uint64_t to_bits(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<uint32_t>(value);
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<uint64_t>(value);
  } else {
    return static_cast<uint64_t>(value);
  }
}

template <class Function, class Signature = decltype(&Function::operator())>
struct Lanewise;

template <class Function, class Value, class... Arguments>
struct Lanewise<Function, Value (Function::*)(Arguments...) const> {
  template <size_t... kIndex>
  static void apply(Step& step, const Instruction& instruction, std::index_sequence<kIndex...>) {
    const uint64_t* const sources[] = {step.in(instruction.rows[kIndex + 1]).data()...};
    uint64_t* const results = step.out(instruction.rows[0]).data();
    for (Mask mask = step.mask; mask != 0; mask &= mask - 1) {
      const uint32_t lane = __builtin_ctz(mask);
      results[lane] = to_bits(Function()(from_bits<Arguments>(sources[kIndex][lane])...));
    }
  }
  static void run(Step& step, const Instruction& instruction) {
    apply(step, instruction, std::index_sequence_for<Arguments...>());
  }

  // A lane reads only its own column, so the compiler may compute several at once. The results are the same.
  template <size_t... kIndex>
  [[gnu::target("avx2,fma")]] static void apply_to_all(Step& step, const Instruction& instruction,
                                                       std::index_sequence<kIndex...>) {
    const uint64_t* const sources[] = {step.in(instruction.rows[kIndex + 1]).data()...};
    uint64_t* const results = step.out(instruction.rows[0]).data();
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      results[lane] = to_bits(Function()(from_bits<Arguments>(sources[kIndex][lane])...));
    }
  }
  static void run_with_vectors(Step& step, const Instruction& instruction) {
    if (step.mask != ~Mask{0}) return run(step, instruction);
    apply_to_all(step, instruction, std::index_sequence_for<Arguments...>());
  }
};

inline bool has_vectors() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

// `Function` is a lambda without captures. Its parameters' types say how to read the sources.
template <class Function>
Handler lanewise(Function) {
  return has_vectors() ? Lanewise<Function>::run_with_vectors : Lanewise<Function>::run;
}

inline void fill(Step& step, Row row, uint64_t value) {
  Lanes& results = step.out(row);
  if (step.mask == ~Mask{0}) return results.fill(value);
  for_each_lane(step.mask, [&](uint32_t lane) { results[lane] = value; });
}

// Calls `choose` with a zero of the C++ type for an integer type of 16 to 64 bits.
template <class Choose>
auto for_integer(Type type, Choose choose) {
  if (!type.is_integer() || type.bits == 8) throw NotModelled("");
  if (type.bits == 16) return type.is_signed() ? choose(int16_t{}) : choose(uint16_t{});
  if (type.bits == 32) return type.is_signed() ? choose(int32_t{}) : choose(uint32_t{});
  return type.is_signed() ? choose(int64_t{}) : choose(uint64_t{});
}

// The same for any integer type.
template <class Choose>
auto for_any_integer(Type type, Choose choose) {
  if (type.is_integer() && type.bits == 8) return type.is_signed() ? choose(int8_t{}) : choose(uint8_t{});
  return for_integer(type, choose);
}

// The unsigned integer type that holds a value of any type.
inline Type storage_of(Type type) { return {Kind::kBits, static_cast<uint8_t>(type.bytes() * 8)}; }

}  // namespace rankle::ptx
