// What the adapter knows of particular operators. All others run as their schemas say.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include "tensors.h"

namespace rankle::pytorch {

// An operator's arguments, by the names in its schema. One that this version or overload lacks is None.
struct Arguments {
  const IValue& operator[](std::string_view name) const;
  IValue* find(std::string_view name) const;
  // Undefined for None.
  Tensor tensor(std::string_view name) const;

  const c10::OperatorHandle& op;
  Stack& values;
};

// The state of a CUDA generator, from which a random operator's values follow.
struct Philox {
  at::Generator generator() const;

  uint64_t seed = 0;
  uint64_t offset = 0;
};

struct FormInput : Arguments {
  // What the CPU's own implementation returns for the arguments as they now are.
  Stack run_on_cpu() const;
  // What the CUDA implementation allocated for a result.
  const Tensor& planned(size_t index) const;

  const Stack& outputs;
  Philox random;
};

// Computes an operator on CPU tensors, in float32 or wider. A result that is None is scratch space, and is left alone.
using Form = Stack (*)(const FormInput&);
// Takes the place of the CUDA implementation, which `original` runs. It returns results with the right layouts.
using Plan = Stack (*)(const Arguments&, c10::function_ref<Stack()> original);
// The elements that the operator's indices pick from a tensor.
using Selection = Tensor (*)(const Arguments&, const Tensor&);

struct Rule {
  enum Flag : uint8_t {
    kPlain = 1,     // Its CUDA implementation launches no kernel, and runs as it is.
    kWhole = 2,     // It is made of other operators, but launches kernels too.
    kWaits = 4,     // It waits for its stream inside a library.
    kWide = 8,      // The GPU computes it in float32.
    kAsserts = 16,  // Its kernel asserts what the CPU raises an error for.
    kAtomic = 32,   // Its kernel updates `self` with atomics.
    kNoCudnn = 64,  // It chooses cuDNN above the level of CUDA kernels.
    kNoWork = 128,  // Its plan does all that it needs.
  };
  uint8_t flags = 0;
  Form form = nullptr;
  Plan plan = nullptr;
  Selection selection = nullptr;
  const char* selected = "self";  // The argument that `selection` is about.
};

// `name` is without its overload, as in "aten::add_".
const Rule& rule_for(std::string_view name);

// How the operator's kernels use an argument, where the schema does not say.
enum class Usage : uint8_t { kUnread, kRead, kWritten };
Usage usage_of(const Arguments& arguments, const c10::Argument& argument);

}  // namespace rankle::pytorch
