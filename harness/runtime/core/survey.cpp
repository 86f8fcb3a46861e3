#include "runtime/core/survey.h"

#include <sys/mman.h>

#include "runtime/arch/context.h"
#include "runtime/arch/patch.h"
#include "runtime/base/maps.h"
#include "runtime/base/static.h"
#include "runtime/core/steps.h"

// glibc's free() under a name that no other allocator takes.
extern "C" [[gnu::visibility("default")]] void __libc_free(void*);

namespace rankle::runtime::survey {
namespace {

using search::RaceFinder;

constexpr uint32_t kUsesWatched = 128;          // Of one instruction. Those of a contested word count for little.
constexpr uint32_t kWorthOfAContestedUse = 8;   // That many of them count as one.
constexpr uint32_t kTrapsAtFullDepth = 50'000;  // After these, an instruction is watched once.
constexpr uint32_t kFreesWatched = 20'000;
constexpr uint64_t kBytesWatched = 64;    // Of one access.
constexpr uint64_t kBytesFreed = 4096;    // Of one block.
constexpr uint32_t kMostNeighbours = 12;  // A function with more has had much inlined into it.
constexpr int kAllRights = PROT_READ | PROT_WRITE | PROT_EXEC;

struct Watched {
  AddressRange code;
  bool is_users;
  uintptr_t stub;  // One serves all of its places, since no other actor runs before the instruction has.
};

struct SharedRange {
  AddressRange range;
  uint64_t file;
  uint64_t offset;
};

struct Stack {
  AddressRange range;
  ActorId owner;
};

uintptr_t end_of(const Stack& stack) { return stack.range.end; }

struct State {
  trace::FixedVector<Stack, trace::kMaxActors> stacks;  // By their ends.
  trace::FixedVector<Watched, 1024> modules;
  trace::FixedVector<SharedRange, 1024> shared;
  uint32_t traps = 0;
  char lines[8192];
};
Static<State> state;
bool changed;

const Watched* module_at(uintptr_t address) {
  const Watched* found =
      std::ranges::find_if(state->modules, [&](const Watched& it) { return it.code.holds(address); });
  return found == state->modules.end() ? nullptr : found;
}

void watch_module(const Module& module) {
  const AddressRange code{page_of(module.range(PF_X).begin), round_up_to_page(module.range(PF_X).end)};
  if (!is_programs(module) || code.empty() || state->modules.full() || module_at(code.begin) != nullptr) return;
  const uintptr_t stub = room_near(code.begin);
  if (stub == 0 || sys(SYS_mprotect, page_of(stub), kPageSize, kAllRights) != 0) return;
  const std::string_view path = module.path();
  state->modules.push_back({code, !path.starts_with("/lib/") && !path.starts_with("/usr/lib/"), stub});
  sys(SYS_mprotect, code.begin, code.size(), PROT_READ);
}

// A block that is freed and allocated again is other memory, and libc's lock orders the two.
void watch_free() {
  const auto entry = reinterpret_cast<uintptr_t>(__libc_free);
  if (find_place(entry) != nullptr) return;
  const Instruction first = decode(entry);
  const uintptr_t stub = room_near(entry);
  if (stub == 0 || !Code(stub).moved(first).jump(first.end()).install()) return;
  if (Place* place = add_place(first, 0)) {
    place->stub = stub;
    Code(entry).illegal().install();
  }
}

uint64_t word_at(uintptr_t address) {
  for (const SharedRange& shared : state->shared) {
    if (shared.range.holds(address)) return trace::mix(shared.file, address - shared.range.begin + shared.offset);
  }
  const Stack* stack = std::ranges::upper_bound(state->stacks, address, {}, end_of);
  if (stack != state->stacks.end() && stack->range.holds(address)) return trace::mix(stack->owner, address);
  return uint64_t{local.process} << 48 | address;
}

void observe_free(uintptr_t block) {
  if (block == 0) return;
  constexpr uint64_t kFlags = 7;  // In the size that glibc keeps in front of a block.
  const uint64_t size = (reinterpret_cast<const uint64_t*>(block)[-1] & ~kFlags) - sizeof(uint64_t);
  for (uint64_t offset = 0; offset < std::min(size, kBytesFreed); offset += RaceFinder::kWordSize)
    the_world().searcher().race_finder().on_free(the_world().current(), word_at(block + offset));
}

bool observe_use(const MemoryUse& use, const Place& place) {
  const Watched* module = module_at(place.instruction.address);
  constexpr uintptr_t kWord = RaceFinder::kWordSize;
  const uintptr_t end = use.address + std::min(use.size, kBytesWatched);
  bool contested = false;
  for (uintptr_t word = use.address / kWord * kWord; word < end; word += kWord) {
    const uint32_t bytes = (1U << std::min(end - word, kWord)) - (1U << (std::max(use.address, word) - word));
    contested |= the_world().searcher().race_finder().on_use({the_world().current(), place.site, word_at(word),
                                                              static_cast<uint8_t>(bytes), use.reads, use.writes,
                                                              use.locked, module == nullptr || !module->is_users});
  }
  return contested;
}

// The other locked instructions of its function probably share memory too, on paths that no survey has taken yet.
void add_locked_neighbours(uintptr_t address) {
  const Module module = Module::at(address);
  trace::FixedVector<uint64_t, kMostNeighbours> sites;
  module.for_each_function_in({address, address + 1}, [&](AddressRange function) {
    for_each_instruction(function, [&](const Instruction& instruction, bool) {
      if (instruction.locked && !sites.full()) sites.push_back(site_name(module, instruction.address));
    });
  });
  if (sites.full()) return;
  auto& found = shared().station.racy_sites;
  for (const uint64_t site : sites) {
    if (!found.full() && std::ranges::find(found, site) == found.end()) found.push_back(site);
  }
}

bool may_be_shared(const Module& module, const Instruction& instruction) {
  if (instruction.target != 0) return module.range(PF_W).holds(instruction.target);
  return !instruction.memory[0].thread_local_storage && instruction.memory[0].exact;
}

}  // namespace

void note_change() { changed = true; }

void note_stack(ActorId owner, uintptr_t start) {
  constexpr uintptr_t kDepth = 256 << 10;
  constexpr uintptr_t kThreadLocals = 8 << 10;
  const Stack added{{start - kDepth, start + kThreadLocals}, owner};
  auto& stacks = state->stacks;
  Stack* const place = std::ranges::lower_bound(stacks, added.range.end, {}, end_of);
  if (place == stacks.end() || place->range.end != added.range.end) {
    if (stacks.full()) return;
    stacks.push_back(added);
    std::copy_backward(place, stacks.end() - 1, stacks.end());
  }
  *place = added;
}

void watch() {
  if (!changed || !the_world().state().searching) return;
  changed = false;
  Module::for_each(watch_module);
  watch_free();
  state->shared.clear();
  for_each_mapping(state->lines, [](const Mapping& mapping) {
    if (mapping.shared && !mapping.is_rankles() && !state->shared.full())
      state->shared.push_back({mapping.range, trace::mix(1, mapping.inode), mapping.offset});
  });
}

bool on_code_fault(uintptr_t address) {
  if (module_at(address) == nullptr) return false;
  const Module module = Module::at(address);
  const AddressRange page{page_of(address), page_of(address) + kPageSize};
  if (sys(SYS_mprotect, page.begin, kPageSize, kAllRights) != 0) return false;
  for_each_access(module, page, [&](const Instruction& instruction) {
    if (may_be_shared(module, instruction) && add_place(instruction, site_name(module, instruction.address)) != nullptr)
      Code(instruction.address).illegal().install_in_writable_memory();
  });
  return true;
}

void observe(Place& place, const ucontext_t& context) {
  const Instruction& instruction = place.instruction;
  const bool counts = in_control() && the_world().me().kind == world::ActorKind::kThread;
  if (place.site == 0) {
    if (counts) observe_free(first_argument(context));
    if (++place.uses == kFreesWatched) Code(instruction.address).bytes({&instruction.first_byte, 1}).install();
    return;
  }
  bool contested = false;
  for (const MemoryUse& use : memory_uses(instruction, context)) contested |= counts && observe_use(use, place);
  if (place.is_point) {
    if (place.uses == 1 && instruction.locked && module_at(instruction.address) != nullptr &&
        module_at(instruction.address)->is_users)
      add_locked_neighbours(instruction.address);
    return;
  }

  place.uses += contested ? 1 : kWorthOfAContestedUse;
  if (++state->traps > kTrapsAtFullDepth || place.uses >= kUsesWatched * kWorthOfAContestedUse) {
    Code(instruction.address).bytes({&instruction.first_byte, 1}).install_in_writable_memory();
    place.stub = instruction.address;
    return;
  }
  place.stub = module_at(instruction.address)->stub;
  Code(place.stub).moved(instruction).jump(instruction.end()).install_in_writable_memory();
}

}  // namespace rankle::runtime::survey
