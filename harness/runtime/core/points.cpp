#include "runtime/core/points.h"

#include <sys/mman.h>

#include <cstring>
#include <utility>

#include "runtime/arch/context.h"
#include "runtime/arch/patch.h"
#include "runtime/core/hooks.h"
#include "runtime/core/places.h"
#include "runtime/core/spin/spin.h"
#include "runtime/core/steps.h"
#include "runtime/core/survey.h"

namespace rankle::runtime::points {

bool due;
bool is_active;

namespace {

// In one schedule. A trap costs as much as a thousand instructions, and the same instruction may also serve a long loop
// over private memory.
constexpr uint32_t kMostUses = 1000;
// A thread may count its laps, or compute, so the same values must come back this often before it is taken to spin.
constexpr uint32_t kLapsOfASpin = 6;

bool has_shared_mapping;

struct Writes {
  uint64_t count;
  uint64_t last;  // A hash of its site, its address and the value that it found.
};
Writes writes[trace::kMaxActors];

void add_point(const Module& module, uint64_t site) {
  constexpr uint64_t kOffsetMask = (uint64_t{1} << 40) - 1;
  const uintptr_t address = module.bias() + (site & kOffsetMask);
  if (site_name(module, address) != site || !module.range(PF_X).holds(address) || find_place(address) != nullptr)
    return;
  // After a rebuild, or in another program, there may be anything at that address.
  for_each_access(module, {address, address + 1}, [&](const Instruction& instruction) {
    const uintptr_t stub = room_near(address);
    Place* place = add_place(instruction, site);
    if (place == nullptr || stub == 0 || !Code(stub).moved(instruction).jump(instruction.end()).install() ||
        !Code(address).illegal().install())
      lose_control(Text("rankle cannot patch the code of ", module.file()));
    place->stub = stub;
    place->is_point = true;
  });
}

// What the access will find, and where.
uint64_t state_of(const Place& place, const MemoryUse& use) {
  uint64_t value = 0;
  if (use.exact) std::memcpy(&value, reinterpret_cast<const void*>(use.address), std::min(use.size, sizeof value));
  return trace::mix(trace::mix(place.site, use.address), value);
}

void step_before(const Place& place, const MemoryUse& use, const ucontext_t& context) {
  auto& world = the_world();
  Writes& mine = writes[world.current()];
  const OpKind last = world.scene().actors[world.current()].op.kind;
  if (last != OpKind::kAtomic && last != OpKind::kMemory) ++mine.count;
  const spin::Interrupted interrupted(context);
  const ObjectId object =
      step_on_memory(use.address,
                     {.kind = use.locked ? OpKind::kAtomic : OpKind::kMemory,
                      .access = use.writes ? Access::kWrite : Access::kRead,
                      .site = place.instruction.address},
                     use.locked    ? "atomic update"
                     : !use.writes ? "read"
                                   : "write",
                     !spin::has_moved_on(mine.count) && spin::comes_back_to(state_of(place, use), kLapsOfASpin));
  // The result is not known yet. A write that finds what it found the last time, as at a taken spin lock, is idle.
  if (!use.writes || std::exchange(mine.last, state_of(place, use)) == state_of(place, use)) return;
  ++mine.count;
  world.note_progress();
  if (world.objects()[object].waiters > 0) world.wake_all(object);
}

// Without a lock prefix, an instruction that updates memory is a load and then a store, and other cores can come
// between. It then works on the value that it loaded.
void step_twice(const Place& place, MemoryUse use, const ucontext_t& context) {
  void* const memory = reinterpret_cast<void*>(use.address);
  uint64_t loaded = 0;
  use.writes = false;
  step_before(place, use, context);
  std::memcpy(&loaded, memory, use.size);
  use.writes = true;
  step_before(place, use, context);
  std::memcpy(memory, &loaded, use.size);
}

void retire(const Place& place) {
  Code(place.instruction.address).bytes({&place.instruction.first_byte, 1}).install();
  note_unsearched(Text("An instruction that uses shared memory was a scheduling point only the first ", kMostUses,
                       " times in a schedule."),
                  Risk::kCouldHideBug);
}

void on_point(Place& place, ucontext_t& context) {
  const MemoryUses uses = memory_uses(place.instruction, context);
  auto& world = the_world();
  if (++place.uses == kMostUses) retire(place);
  if (world.me().kind == world::ActorKind::kThread && (world.my_process().threads > 1 || world.has_company())) {
    // Ranks may meet in shared memory before they have made any call that could race.
    if (world.has_company()) end_startup();
    for (const MemoryUse& use : uses) {
      const bool is_torn = use.reads && use.writes && !use.locked && use.exact && use.size <= sizeof(uint64_t);
      is_torn ? step_twice(place, use, context) : step_before(place, use, context);
    }
  }
}

}  // namespace

void patch() {
  auto& world = the_world();
  if (world.settings().first_edition()) return void(due = false);
  if (_r_debug.r_state != r_debug::RT_CONSISTENT) return;
  // A library that is being loaded is on the loader's list before it can be found by its address.
  for (const link_map* module = _r_debug.r_map; module != nullptr; module = module->l_next) {
    if (!Module::at(module->l_ld)) return;
  }
  due = false;
  if (world.my_process().threads == 1 && !has_shared_mapping) return;
  // ThreadSanitizer shows the accesses itself, AddressSanitizer's would be taken for the program's, and what
  // Python's threads share lies under the GIL.
  if (sanitizers::present() || python::before_step != nullptr) return;
  shared().station.shares_memory = is_active = true;
  Module::for_each([&](const Module& module) {
    if (!is_programs(module)) return;
    for (const uint64_t site : world.settings().racy_sites) add_point(module, site);
  });
  survey::note_change();
}

void note_thread() { due |= the_world().my_process().threads == 2; }

void note_mapping(int protection, int flags) {
  const bool shares = (flags & MAP_SHARED) != 0 && (protection & PROT_WRITE) != 0;
  has_shared_mapping |= shares;
  due |= shares || (protection & PROT_EXEC) != 0;
}

bool on_fault(int signal, const siginfo_t& info, ucontext_t& context) {
  if (signal == SIGSEGV && survey::on_code_fault(reinterpret_cast<uintptr_t>(info.si_addr))) return true;
  Place* place = signal == SIGILL ? find_place(instruction_pointer(context)) : nullptr;
  if (place == nullptr) {
    if (const Place* origin = place_of_stub(instruction_pointer(context)))
      set_instruction_pointer(context, origin->instruction.address);
    return false;
  }
  if (place->is_point && in_control()) on_point(*place, context);
  if (survey::is_on()) survey::observe(*place, context);
  set_instruction_pointer(context, place->stub);
  return true;
}

ObjectId step_on_memory(uintptr_t address, Op op, const char* call, bool spins) {
  auto& world = the_world();
  const auto* pointer = reinterpret_cast<const void*>(address);
  // A program may use more addresses than the world has room for. Taking several for one only costs schedules.
  const bool crowded = world.objects().size() > search::kMaxObjects / 2 &&
                       world.find_object(ObjectKind::kMemory, local.process, address) == kNone;
  op.object = crowded ? shared_object_at(ObjectKind::kMemory, pointer) : object_at(ObjectKind::kMemory, pointer);
  if (spins) spin::give_way(call, op.site, op.object);
  step(op, call);
  // The page may be mapped in another process too. A survey knows, and would take this for an order.
  if (world.state().live_processes > 1 && !survey::is_on())
    world.touch(shared_object_at(ObjectKind::kMemory, pointer), op.access);
  return op.object;
}

}  // namespace rankle::runtime::points
