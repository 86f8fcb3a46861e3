// Makes the handler of an instruction from what it computes for one thread.
#pragma once

#include <type_traits>
#include <utility>

#include "gpu/ptx/errors.h"
#include "gpu/ptx/step.h"
#include "gpu/ptx/types.h"
#include "gpu/ptx/vectors.h"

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

  template <size_t... kIndex>
  static void apply_to_all(Step& step, const Instruction& instruction, std::index_sequence<kIndex...>) {
    const Lanes* const sources[] = {&step.in(instruction.rows[kIndex + 1])...};
    set_lanes(step.out(instruction.rows[0]), step.mask,
              [&](uint32_t lane) { return to_bits(Function()(from_bits<Arguments>((*sources[kIndex])[lane])...)); });
  }
  static void run_with_vectors(Step& step, const Instruction& instruction) {
    apply_to_all(step, instruction, std::index_sequence_for<Arguments...>());
  }

  template <size_t... kIndex>
  static void apply_to_halves(Step& step, const Instruction& instruction, std::index_sequence<kIndex...>) {
    using Half [[gnu::may_alias]] = Value;
    const Half* const sources[] = {reinterpret_cast<const Half*>(&step.in(instruction.rows[kIndex + 1]))...};
    Lanes results;
    for (uint32_t half = 0; half < 2 * kWarpSize; ++half)
      reinterpret_cast<Half*>(&results)[half] = Function()(sources[kIndex][half]...);
    set_lanes(step.out(instruction.rows[0]), step.mask, [&](uint32_t lane) { return results[lane] & UINT32_MAX; });
  }
  static void run_on_halves(Step& step, const Instruction& instruction) {
    if constexpr (std::is_same_v<Value, float>) {
      apply_to_halves(step, instruction, std::index_sequence_for<Arguments...>());
    } else {
      run_with_vectors(step, instruction);
    }
  }
};

// `Function` is a lambda without captures. Its parameters' types say how to read the sources. It is also applied to
// whatever the lanes hold that are not active.
template <class Function>
Handler lanewise(Function) {
  return vectorized<Lanewise<Function>::run_with_vectors, Lanewise<Function>::run>();
}

// The same for one of a single type that is cheap. For floats it is applied to the lanes' upper halves too, which is
// quicker than packing the lower ones.
template <class Function>
Handler cheap_lanewise(Function) {
  return vectorized<Lanewise<Function>::run_on_halves, Lanewise<Function>::run>();
}

// The same for a function that no vector instruction computes.
template <class Function>
Handler lane_by_lane(Function) {
  return Lanewise<Function>::run;
}

[[gnu::always_inline]] inline void fill(Step& step, Row row, uint64_t value) {
  set_lanes(step.out(row), step.mask, [&](uint32_t) { return value; });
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
