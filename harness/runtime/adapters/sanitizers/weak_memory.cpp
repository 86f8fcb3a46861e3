// Any step that is no access counts as taking and releasing one lock that all threads share. That is at least the order
// that locks, joins, pipes and the like give, so no correct program is shown a value that it could not see.
#include "runtime/adapters/sanitizers/weak_memory.h"

#include "runtime/base/words.h"
#include "runtime/core/steps.h"
#include "runtime/core/trap.h"

extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_acquire(void*);

namespace rankle::runtime::sanitizers::weak_memory {
namespace {

using world::AtomicHistory;
using Lane = AtomicHistory::Lane;

// The thread that last used a lane.
struct Tenant {
  bool present;
  ActorId actor;
  uint64_t steps;  // That it had taken after its last atomic operation.
  // ThreadSanitizer ignores fences, and would report races on what they order. These tell it of them.
  bool after_release_fence;
  uint32_t relaxed_loads;
  uintptr_t loaded[16];
};

AtomicHistory history;
Tenant tenants[AtomicHistory::kLanes];
AtomicHistory::Clock by_allocator;
Value stale_value;

Lane my_lane() { return the_world().current() % AtomicHistory::kLanes; }

bool is_on() { return !the_world().settings().first_edition(); }

MemoryOrder order_of(uint64_t argument) {
  constexpr uint64_t kOrderBits = 7;  // GCC keeps flags above them.
  return static_cast<MemoryOrder>(argument & kOrderBits);
}

AtomicHistory::Access access_of(const Operation& operation) {
  return {my_lane(), operation.address, operation.size, order_of(*operation.order), operation.in_memory};
}

// Steps that depend on each other only through the order of seq_cst operations, or through calls.
ObjectId sequential_order() { return object_at(ObjectKind::kOther, &history); }
ObjectId order_of_calls() { return object_at(ObjectKind::kOther, &tenants); }

bool has_made_call(const Tenant& tenant) {
  auto& world = the_world();
  if (world.actors()[tenant.actor].steps != tenant.steps) return true;
  const OpKind next = world.scene().actors[tenant.actor].op.kind;
  return world.actors()[tenant.actor].state == world::ActorState::kFinished ||
         (tenant.actor != world.current() && next != OpKind::kAtomic && next != OpKind::kMemory);
}

void take_lane() {
  auto& world = the_world();
  Tenant& mine = tenants[my_lane()];
  if (!mine.present || mine.actor != world.current()) mine = {.present = true, .actor = world.current()};
  mine.steps = world.me().steps;
}

void after_step(MemoryOrder order, bool writes) {
  auto& world = the_world();
  take_lane();
  if (!world.is_proving() || world.settings().sequential_atomics) return;
  if (order == MemoryOrder::kSequential) world.touch(sequential_order(), Access::kRead);
  if (writes && order != MemoryOrder::kSequential) world.touch(order_of_calls(), Access::kWrite);
}

void remember_load(const Operation& operation) {
  Tenant& mine = tenants[my_lane()];
  if (!world::acquires(order_of(*operation.order)))
    mine.loaded[mine.relaxed_loads++ % std::size(mine.loaded)] = operation.address;
}

void release_after_fence(const Operation& operation) {
  const MemoryOrder order = order_of(*operation.order);
  if (!tenants[my_lane()].after_release_fence || world::releases(order)) return;
  *operation.order =
      static_cast<uint64_t>(world::acquires(order) ? MemoryOrder::kAcquireRelease : MemoryOrder::kRelease);
}

world::StackId place() { return the_world().settings().detailed ? capture_stack() : 0; }

void explain(Value seen, const AtomicHistory::Store& missed, AtomicHistory::Staleness staleness) {
  auto& world = the_world();
  world::Journal& journal = world.journal();
  const auto add = [&](world::NoteKind kind, ActorId actor, std::string_view text, world::StackId stack) {
    journal.add(world::Note{.kind = kind, .actor = actor, .text = journal.intern(text), .stack = stack});
  };
  const auto shown = [](Value value) { return value > UINT32_MAX ? Text<32>() : Text<32>(" ", uint32_t(value)); };
  add(world::NoteKind::kEvidence, tenants[missed.lane].actor, Text("stores the new value", shown(missed.value).view()),
      missed.tag);
  add(world::NoteKind::kEvidence, world.current(),
      Text("later loads the stale value", shown(seen).view(),
           staleness.on_x86 ? ", which x86-64 can show too" : ", which Arm can show and x86-64 cannot"),
      capture_stack());
  add(world::NoteKind::kAdvice, kNone,
      staleness.saw_later_store
          ? "The reader had seen a later store of that writer. Make that store memory_order_release, and the load "
            "that saw it memory_order_acquire."
          : "Put a memory_order_seq_cst fence between each thread's access to one atomic and its load of the other, "
            "or make all of them seq_cst.",
      0);
  journal.remark(
      "A load read a stale value. Order that comes from assembly, or from a library that was built without the "
      "sanitizer, is not seen; --sequential-atomics turns stale values off.");
}

uint32_t choose_age(uint32_t stores) {
  auto& world = the_world();
  if (stores == 1) return 0;
  if (world.settings().sequential_atomics) {
    note_unsearched("No load read a stale value, as --sequential-atomics asks.", Risk::kHarmless);
  } else if (world.state().live_processes > 1) {
    note_unsearched("No load read a stale value while there were several processes.", Risk::kCouldHideBug);
  } else {
    return world.choose(trace::ChoiceKind::kStaleLoad, stores);
  }
  return 0;
}

void before_fence(const Detour&, Caller& caller) {
  if (!in_control() || !the_world().state().searching) return;
  const MemoryOrder order = order_of(caller.argument[0]);
  before_step();
  if (order == MemoryOrder::kSequential)
    step({.kind = OpKind::kAtomic, .object = sequential_order(), .site = caller.return_address}, "atomic fence");
  take_lane();
  history.fence(my_lane(), order);
  Tenant& mine = tenants[my_lane()];
  mine.after_release_fence |= world::releases(order);
  if (!world::acquires(order)) return;
  const size_t count = std::min<size_t>(std::exchange(mine.relaxed_loads, 0), std::size(mine.loaded));
  for (const uintptr_t address : std::span(mine.loaded, count)) __tsan_acquire(reinterpret_cast<void*>(address));
}

void before_free(const Detour&, Caller&) {
  if (!in_control() || !the_world().state().searching) return;
  before_step();
  history.release_to(my_lane(), by_allocator);
}

void before_allocation(const Detour&, Caller&) {
  if (in_control()) history.acquire_from(my_lane(), by_allocator);
}

void before_reallocation(const Detour& detour, Caller& caller) {
  before_free(detour, caller);
  before_allocation(detour, caller);
}

// A library says that it has ordered the caller after some other thread.
void before_annotation(const Detour&, Caller& caller) {
  if (!in_control() || is_runtime_code(caller.return_address)) return;
  AtomicHistory::Clock all{};
  for (Lane lane = 0; lane < AtomicHistory::kLanes; ++lane) history.release_to(lane, all);
  history.acquire_from(my_lane(), all);
}

}  // namespace

void before_step() {
  if (!is_on()) return;
  auto& world = the_world();
  for (Lane lane = 0; lane < AtomicHistory::kLanes; ++lane) {
    if (tenants[lane].present && has_made_call(tenants[lane])) history.release_to(lane, history.by_calls());
  }
  const Tenant& mine = tenants[my_lane()];
  if (mine.present && mine.actor == world.current() && !has_made_call(mine)) return;
  history.acquire_from(my_lane(), history.by_calls());
  if (world.is_proving() && !world.settings().sequential_atomics) world.touch(order_of_calls(), Access::kRead);
  take_lane();
}

const Value* load(const Operation& operation, bool may_be_stale) {
  if (!is_on()) return nullptr;
  const AtomicHistory::Access access = access_of(operation);
  after_step(access.order, false);
  remember_load(operation);
  const auto stores = history.readable(access);
  const uint32_t age = may_be_stale ? choose_age(stores.size()) : 0;
  const AtomicHistory::Staleness staleness = history.load(access, age);
  if (age == 0) return nullptr;
  stale_value = stores[stores.size() - 1 - age].value;
  if (the_world().settings().detailed) explain(stale_value, stores[stores.size() - age], staleness);
  if (world::acquires(access.order)) __tsan_acquire(reinterpret_cast<void*>(operation.address));
  return &stale_value;
}

void store(const Operation& operation, Value value) {
  if (!is_on()) return;
  after_step(order_of(*operation.order), true);
  history.store(access_of(operation), value, place());
  release_after_fence(operation);
}

void update(const Operation& operation, Value value) {
  if (!is_on()) return;
  after_step(order_of(*operation.order), true);
  remember_load(operation);
  history.update(access_of(operation), value, place());
  release_after_fence(operation);
}

std::optional<Detour> detour_for(std::string_view function) {
  if (!is_on() || std::ranges::find(function, '.') != function.end()) return std::nullopt;
  if (function == "__tsan_atomic_thread_fence") return Detour{before_fence};
  if (is_listed(function, "__tsan_acquire,__tsan_mutex_post_lock,AnnotateHappensAfter,AnnotateRWLockAcquired"))
    return Detour{before_annotation};
  // A block that is freed and allocated again is a new object, whose loads must not read the old one's stores.
  if (function.starts_with("_ZdlPv") || function.starts_with("_ZdaPv")) return Detour{before_free};
  if (function.starts_with("_Znwm") || function.starts_with("_Znam")) return Detour{before_allocation};
  constexpr std::string_view kPrefix = "__interceptor_";
  if (!function.starts_with(kPrefix)) return std::nullopt;
  function.remove_prefix(kPrefix.size());
  if (function == "free") return Detour{before_free};
  if (function == "realloc") return Detour{before_reallocation};
  if (is_listed(function, "malloc,calloc,aligned_alloc,memalign,posix_memalign")) return Detour{before_allocation};
  return std::nullopt;
}

}  // namespace rankle::runtime::sanitizers::weak_memory
