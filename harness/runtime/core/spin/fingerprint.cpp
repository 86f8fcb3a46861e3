#include "runtime/core/spin/fingerprint.h"

#include <unwind.h>

#include "runtime/arch/context.h"
#include "runtime/base/maps.h"
#include "runtime/base/page_map.h"
#include "runtime/core/hooks.h"
#include "runtime/core/spin/spin.h"
#include "runtime/core/steps.h"
#include "runtime/core/trap.h"

namespace rankle::runtime::spin {
namespace {

constexpr uintptr_t kRuntimeFrames = 1 << 16;      // What the runtime may have left below the program's stack.
constexpr uintptr_t kShadow = uintptr_t{1} << 36;  // No mapping of the program itself is as large.

// Only one actor runs at a time, and a thread's stack may be too small for these.
char lines[8192];
uint64_t page_entries[2048];

const ucontext_t* interrupted[trace::kMaxActors];

class Hasher {
 public:
  explicit Hasher(uintptr_t stack) : stack_(stack & -8), pagemap_(sys(SYS_open, "/proc/self/pagemap", O_CLOEXEC)) {}
  ~Hasher() { sys(SYS_close, pagemap_); }
  Hasher(const Hasher&) = delete;
  Hasher& operator=(const Hasher&) = delete;

  uint64_t hash() const { return hash_; }

  void add(const Mapping& mapping) {
    const auto [begin, end] = mapping.range;
    if (!mapping.writable() || end - begin >= kShadow || mapping.is_rankles() || begin == protocol::kRestorerAddress)
      return;
    const bool is_mixed = sanitizers::has_thread_sanitizer() && !mapping.shared;
    const AddressRange range = is_mixed ? sanitizers::programs_part(mapping.range) : mapping.range;
    const bool is_read = PageMap(pagemap_, page_entries).for_each_page(range, [&](uintptr_t page, uint64_t entry) {
      if ((mapping.shared || (entry & PageMap::kFileOrShared) == 0) && !is_runtime_memory(page)) add_page(page);
      return true;
    });
    if (!is_read) hash_ = trace::mix(hash_, ++failures_);  // What cannot be read never repeats.
  }

  // Zeroes add nothing, so it does not matter whether a page of them has been touched yet.
  void add_words(uintptr_t begin, uintptr_t end) {
    for (uintptr_t address = begin; address < end; address += 8) {
      const uint64_t word = *reinterpret_cast<const uint64_t*>(address);
      if (word != 0 && !bytecode_.holds(address) && stack_ - 1 - address >= kRuntimeFrames)
        hash_ += trace::mix(trace::mix(1, address), word);
    }
  }

 private:
  // PyTorch's heap is hundreds of megabytes, so this goes as fast as memory does. A page of zeroes still adds nothing.
  void add_page(uintptr_t page) {
    const bool has_bytecode = bytecode_.begin < page + kPageSize && page < bytecode_.end;
    if (has_bytecode || stack_ - 1 - page < kRuntimeFrames + kPageSize) return add_words(page, page + kPageSize);
    uint64_t lanes[4] = {};
    for (const auto* word = reinterpret_cast<const uint64_t*>(page);
         word != reinterpret_cast<uint64_t*>(page + kPageSize);) {
#pragma GCC unroll 4
      for (uint64_t& lane : lanes) lane = trace::mix(lane, *word++);
    }
    if ((lanes[0] | lanes[1] | lanes[2] | lanes[3]) == 0) return;
    uint64_t hash = trace::mix(1, page);
    for (const uint64_t lane : lanes) hash = trace::mix(hash, lane);
    hash_ += hash;
  }

  static inline uint64_t failures_;
  uintptr_t stack_;
  long pagemap_;
  AddressRange bytecode_ = python::running_bytecode();
  uint64_t hash_ = 0;
};

_Unwind_Reason_Code find_caller(_Unwind_Context* frame, void* argument) {
  const uintptr_t address = _Unwind_GetIP(frame);
  if (is_runtime_code(address)) return _URC_NO_REASON;
  auto& context = *static_cast<Context*>(argument);
  context.stack = _Unwind_GetCFA(frame);
  context.hash = trace::mix(address, context.stack);
  for (const int preserved : {3, 6, 12, 13, 14, 15}) {  // DWARF's numbers for rbx, rbp and r12 to r15.
    context.hash = trace::mix(context.hash, _Unwind_GetGR(frame, preserved));
  }
  return _URC_END_OF_STACK;
}

_Unwind_Reason_Code find_top(_Unwind_Context* frame, void* top) {
  *static_cast<uintptr_t*>(top) = _Unwind_GetCFA(frame);
  return _URC_NO_REASON;
}

void unwind(_Unwind_Trace_Fn visit, void* argument) {
  local.inside_unwinder = true;
  _Unwind_Backtrace(visit, argument);
  local.inside_unwinder = false;
}

}  // namespace

Interrupted::Interrupted(const ucontext_t& context) { interrupted[the_world().current()] = &context; }
Interrupted::~Interrupted() { interrupted[the_world().current()] = nullptr; }

Context context_of_caller() {
  if (const ucontext_t* registers = interrupted[the_world().current()])
    return {hash_registers(*registers), stack_pointer(*registers) - kRedZone};
  Context context{};
  unwind(find_caller, &context);
  return context;
}

uint64_t hash_memory(uintptr_t stack) {
  Hasher hasher(stack);
  if (!for_each_mapping(lines, [&](const Mapping& mapping) { hasher.add(mapping); }))
    lose_control("rankle cannot read /proc/self/maps; the program may have run out of descriptors");
  if (sanitizers::has_thread_sanitizer()) {
    uintptr_t top = 0;
    unwind(find_top, &top);
    hasher.add_words(stack & -8, top);
  }
  return trace::mix(trace::mix(hasher.hash(), sanitizers::instrumented_writes()), the_world().my_process().random);
}

}  // namespace rankle::runtime::spin
