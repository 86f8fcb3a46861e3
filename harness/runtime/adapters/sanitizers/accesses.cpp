#include "runtime/adapters/sanitizers/accesses.h"

#include <algorithm>
#include <bitset>
#include <charconv>
#include <cstring>

#include "runtime/adapters/sanitizers/weak_memory.h"
#include "runtime/base/syscall.h"
#include "runtime/core/hooks.h"
#include "runtime/core/places.h"
#include "runtime/core/points.h"
#include "runtime/core/spin/spin.h"
#include "runtime/core/steps.h"
#include "runtime/entry/threads/once.h"

namespace rankle::runtime::sanitizers {
namespace {

using weak_memory::Value;

enum Operation : uint8_t { kLoad, kStore, kExchange, kAdd, kSub, kAnd, kOr, kXor, kNand, kStrong, kWeak, kValue };

// By Operation: the end of the function's name, and the step's name.
constexpr std::pair<std::string_view, const char*> kAtomics[] = {
    {"_load", "atomic load"},
    {"_store", "atomic store"},
    {"_exchange", "atomic exchange"},
    {"_fetch_add", "atomic add"},
    {"_fetch_sub", "atomic subtract"},
    {"_fetch_and", "atomic and"},
    {"_fetch_or", "atomic or"},
    {"_fetch_xor", "atomic xor"},
    {"_fetch_nand", "atomic nand"},
    {"_compare_exchange_strong", "atomic compare-exchange"},
    {"_compare_exchange_weak", "atomic compare-exchange"},
    {"_compare_exchange_val", "atomic compare-exchange"},
};

constexpr uintptr_t kNearStack = 512;  // This much of the caller's stack counts as its state.

std::bitset<kPageSize> racy_offsets;  // Within a page, so that most sites are told from racy ones at once.
uint64_t writes;                      // By instrumented code, outside the near stack.

// A thread is taken to spin when it comes back to an access with the same registers and near stack, and nothing has
// been written since.
bool spins(const Caller& caller) {
  if (spin::has_moved_on(writes)) return false;
  uint64_t state = caller.argument[0];
  for (const uint64_t word : caller.preserved) state = trace::mix(state, word);
  for (const uint64_t word : std::span(&caller.return_address, kNearStack / 8)) state = trace::mix(state, word);
  return spin::comes_back_to(state, 1);
}

bool is_alone() {
  auto& world = the_world();
  return !world.state().searching && world.my_process().threads == 1 && !world.has_company();
}

ObjectId step_on(const Caller& caller, const void* address, OpKind kind, Access access, const char* call) {
  return points::step_on_memory(to_register(address), {.kind = kind, .access = access, .site = caller.return_address},
                                call, spins(caller));
}

Value read(uintptr_t address, size_t size) {
  Value value = 0;
  std::memcpy(&value, reinterpret_cast<const void*>(address), size);
  return value;
}

// What the operation is about to leave in memory.
Value result_of(const Detour& detour, const Caller& caller, Value old) {
  const auto operand = [&](int index) { return read(to_register(&caller.argument[index]), detour.size); };
  switch (detour.operation) {
    case kLoad:
      return old;
    case kAdd:
      return old + operand(1);
    case kSub:
      return old - operand(1);
    case kAnd:
      return old & operand(1);
    case kOr:
      return old | operand(1);
    case kXor:
      return old ^ operand(1);
    case kNand:
      return ~(old & operand(1));
    case kStrong:
    case kWeak:
      return old == read(caller.argument[1], detour.size) ? operand(2) : old;
    case kValue:
      return old == operand(1) ? operand(detour.size == 16 ? 3 : 2) : old;
    default:
      return operand(1);
  }
}

bool compares(const Detour& detour) { return detour.operation >= kStrong; }

// The arguments are the address, the operands, the order, and for a comparison the order if it fails. Null for the one
// form whose orders are on the stack.
uint64_t* order_of(const Detour& detour, Caller& caller, bool stores) {
  const size_t words = detour.size == 16 ? 2 : 1;
  const size_t operands = detour.operation == kLoad    ? 0
                          : detour.operation == kValue ? 2 * words
                                                       : words + (compares(detour) ? 1 : 0);
  const size_t index = 1 + operands + (compares(detour) && !stores ? 1 : 0);
  return index < std::size(caller.argument) ? &caller.argument[index] : nullptr;
}

bool will_write(const Detour& detour, const Caller& caller, Value old) {
  if (!compares(detour)) return detour.operation != kLoad;
  return old == read(detour.operation == kValue ? to_register(&caller.argument[1]) : caller.argument[1], detour.size);
}

void before_atomic(const Detour& detour, Caller& caller) {
  if (!in_control() || is_alone()) return;
  auto& world = the_world();
  const uintptr_t address = caller.argument[0];
  weak_memory::before_step();
  const ObjectId object =
      step_on(caller, reinterpret_cast<const void*>(address), OpKind::kAtomic,
              detour.operation == kLoad ? Access::kRead : Access::kWrite, kAtomics[detour.operation].second);
  const Value old = read(address, detour.size);
  const Value result = result_of(detour, caller, old);
  const Value left = read(to_register(&result), detour.size);
  if (left != old) {
    world.note_progress();
    world.wake_all(object);
  }
  const bool stores = will_write(detour, caller, old);
  auto strongest = static_cast<uint64_t>(weak_memory::MemoryOrder::kSequential);
  uint64_t* order = order_of(detour, caller, stores);
  const weak_memory::Operation operation{address, detour.size, order != nullptr ? order : &strongest, old};
  if (stores) {
    (detour.operation == kStore ? weak_memory::store : weak_memory::update)(operation, left);
  } else if (const Value* stale = weak_memory::load(operation, detour.operation == kLoad)) {
    caller.argument[0] = to_register(stale);
    return detail("is stale");
  }
  if (!world.settings().detailed || detour.size > 8 || std::max(old, left) > UINT32_MAX) return;  // Not pointers.
  const auto from = static_cast<uint32_t>(old);
  detail(left == old ? Text<32>("is ", from) : Text<32>(from, " becomes ", static_cast<uint32_t>(left)));
}

void before_read(const Detour&, Caller& caller) {
  if (!has_raced(caller.return_address) || !in_control() || is_alone()) return;
  step_on(caller, reinterpret_cast<const void*>(caller.argument[0]), OpKind::kMemory, Access::kRead, "read");
}

void before_write(const Detour&, Caller& caller) {
  const auto* address = reinterpret_cast<const void*>(caller.argument[0]);
  if (has_raced(caller.return_address) && in_control() && !is_alone()) {
    the_world().wake_all(step_on(caller, address, OpKind::kMemory, Access::kWrite, "write"));
  }
  if (caller.argument[0] - to_register(&caller.return_address) >= kNearStack) ++writes;
}

// The sanitizer has guards of its own. With the world's lock round them they are never contended, and a hang is named.
void before_guard(const Detour&, Caller& caller) {
  if (in_control()) lock_guard(reinterpret_cast<uint64_t*>(caller.argument[0]), caller.return_address);
}

void before_guard_ends(const Detour&, Caller& caller) {
  if (in_control()) unlock_guard(reinterpret_cast<uint64_t*>(caller.argument[0]), caller.return_address);
}

void before_once(const Detour&, Caller& caller) {
  const auto* once = reinterpret_cast<const uint32_t*>(caller.argument[0]);
  constexpr uint32_t kDone = 1;  // The sanitizer's value, not glibc's.
  if (!in_control() || once == nullptr || *once == kDone) return;
  step({.kind = OpKind::kTryLock, .object = object_at(ObjectKind::kOnce, once), .site = caller.return_address},
       "pthread_once");
}

std::optional<Detour> atomic_detour(std::string_view name) {
  int bits = 0;
  const std::string_view ending(std::from_chars(name.begin(), name.end(), bits).ptr, name.end());
  for (size_t operation = 0; bits > 0 && operation < std::size(kAtomics); ++operation) {
    if (ending != kAtomics[operation].first) continue;
    return Detour{before_atomic, static_cast<uint8_t>(bits / 8), static_cast<uint8_t>(operation)};
  }
  return std::nullopt;
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

}  // namespace

std::optional<Detour> detour_for(std::string_view function) {
  if (const auto detour = weak_memory::detour_for(function)) return detour;
  if (function == "__cxa_guard_acquire") return Detour{before_guard};
  if (function == "__cxa_guard_release" || function == "__cxa_guard_abort") return Detour{before_guard_ends};
  if (function == "__interceptor_pthread_once") return Detour{before_once};
  const bool has_racy_sites = !the_world().settings().racy_sites.empty();
  if (take_prefix(function, "__interceptor_") || take_prefix(function, "__tsan_mem")) {
    take_prefix(function, "mem");
    const bool copies = function == "cpy" || function == "move" || function == "set";
    return copies && has_racy_sites ? std::optional(Detour{before_write}) : std::nullopt;
  }
  if (!take_prefix(function, "__tsan_") || function.ends_with("_pc") || function.find('.') != function.npos) {
    return std::nullopt;
  }
  if (take_prefix(function, "atomic")) return atomic_detour(function);
  take_prefix(function, "unaligned_");
  if (function.starts_with("write") || function == "vptr_update") return Detour{before_write};
  if (has_racy_sites && (function.starts_with("read") || function == "vptr_read")) return Detour{before_read};
  return std::nullopt;
}

bool has_raced(uintptr_t site) {
  const auto& sites = the_world().settings().racy_sites;
  return racy_offsets[site % kPageSize] && std::find(sites.begin(), sites.end(), site_name(site)) != sites.end();
}

uint64_t instrumented_writes() { return writes; }

void load_racy_sites() {
  for (const uint64_t site : the_world().settings().racy_sites) racy_offsets[site % kPageSize] = true;
}

}  // namespace rankle::runtime::sanitizers
