// Lets the search pick which store an atomic load reads. The rules are in world/atomic_history.h.
#pragma once

#include <optional>
#include <string_view>

#include "runtime/arch/detour.h"
#include "world/atomic_history.h"

namespace rankle::runtime::sanitizers::weak_memory {

using Value = world::AtomicHistory::Value;
using world::MemoryOrder;

struct Operation {
  uintptr_t address;
  uint8_t size;
  uint64_t* order;  // The argument of the sanitizer's function, which a fence may make stronger.
  Value in_memory;
};

// Before the step of each atomic operation. After that step, one of the other three follows.
void before_step();
// Where the sanitizer must read instead, if the value is stale.
const Value* load(const Operation& operation, bool may_be_stale);
void store(const Operation& operation, Value value);
void update(const Operation& operation, Value value);

// For fences, and for the sanitizer's other functions that order threads without a step.
std::optional<Detour> detour_for(std::string_view function);

}  // namespace rankle::runtime::sanitizers::weak_memory
