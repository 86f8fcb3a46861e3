#include "runtime/adapters/sanitizers/accesses.h"

#include <algorithm>
#include <bitset>
#include <charconv>
#include <cstring>

#include "runtime/base/elf.h"
#include "runtime/base/syscall.h"
#include "runtime/core/hooks.h"
#include "runtime/core/spin/spin.h"
#include "runtime/core/steps.h"
#include "runtime/entry/threads/once.h"

namespace rankle::runtime::sanitizers {
namespace {

__extension__ using Value = unsigned __int128;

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
  auto& world = the_world();
  // A program may have more atomics than the world has room for. Taking several for one only costs schedules.
  const bool crowded = world.objects().size() > search::kMaxObjects / 2 &&
                       world.find_object(ObjectKind::kMemory, local.process, to_register(address)) == kNone;
  const ObjectId object =
      crowded ? shared_object_at(ObjectKind::kMemory, address) : object_at(ObjectKind::kMemory, address);
  if (spins(caller)) spin::give_way(call, caller.return_address, object);
  step({.kind = kind, .access = access, .object = object, .site = caller.return_address}, call);
  // The page may be mapped in another process too.
  if (world.state().live_processes > 1) world.touch(shared_object_at(ObjectKind::kMemory, address), access);
  return object;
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

void before_atomic(const Detour& detour, const Caller& caller) {
  if (!in_control() || is_alone()) return;
  auto& world = the_world();
  const uintptr_t address = caller.argument[0];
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
  if (!world.settings().detailed || detour.size > 8 || std::max(old, left) > UINT32_MAX) return;  // Not pointers.
  const auto from = static_cast<uint32_t>(old);
  detail(left == old ? Text<32>("is ", from) : Text<32>(from, " becomes ", static_cast<uint32_t>(left)));
}

bool has_raced(uintptr_t site) {
  const auto& sites = the_world().settings().racy_sites;
  return racy_offsets[site % kPageSize] && std::find(sites.begin(), sites.end(), site_name(site)) != sites.end();
}

void before_read(const Detour&, const Caller& caller) {
  if (!has_raced(caller.return_address) || !in_control() || is_alone()) return;
  step_on(caller, reinterpret_cast<const void*>(caller.argument[0]), OpKind::kMemory, Access::kRead, "read");
}

void before_write(const Detour&, const Caller& caller) {
  const auto* address = reinterpret_cast<const void*>(caller.argument[0]);
  if (has_raced(caller.return_address) && in_control() && !is_alone()) {
    the_world().wake_all(step_on(caller, address, OpKind::kMemory, Access::kWrite, "write"));
  }
  if (caller.argument[0] - to_register(&caller.return_address) >= kNearStack) ++writes;
}

// The sanitizer has guards of its own. With the world's lock round them they are never contended, and a hang is named.
void before_guard(const Detour&, const Caller& caller) {
  if (in_control()) lock_guard(reinterpret_cast<uint64_t*>(caller.argument[0]), caller.return_address);
}

void before_guard_ends(const Detour&, const Caller& caller) {
  if (in_control()) unlock_guard(reinterpret_cast<uint64_t*>(caller.argument[0]), caller.return_address);
}

void before_once(const Detour&, const Caller& caller) {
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

uint64_t site_name(uintptr_t address) {
  const Module module = Module::at(address);
  return module ? trace::hash_text(module.name()) << 40 | (address - module.bias()) : address;
}

uint64_t instrumented_writes() { return writes; }

void load_racy_sites() {
  for (const uint64_t site : the_world().settings().racy_sites) racy_offsets[site % kPageSize] = true;
}

}  // namespace rankle::runtime::sanitizers
