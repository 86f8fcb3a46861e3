// Capturing stacks as raw addresses. The explorer turns them into names.
#include <link.h>
#include <unwind.h>

#include "runtime/base/syscall.h"
#include "runtime/core/hooks.h"
#include "runtime/core/steps.h"
#include "runtime/core/trap.h"

namespace rankle::runtime {
namespace {

using NativeFrames = trace::FixedVector<NativeFrame, 512>;

// Only one actor runs at a time, and a thread's stack may be too small for these.
alignas(NativeFrames) char native_storage[sizeof(NativeFrames)];
alignas(Frames) char frame_storage[sizeof(Frames)];

_Unwind_Reason_Code collect(_Unwind_Context* context, void* argument) {
  auto& frames = *static_cast<NativeFrames*>(argument);
  int exact = 0;
  const uintptr_t address = _Unwind_GetIPInfo(context, &exact);
  if (address == 0 || frames.full()) return _URC_END_OF_STACK;
  if (!is_runtime_code(address)) {
    frames.push_back({address - (exact != 0 ? 0 : 1), _Unwind_GetRegionStart(context), _Unwind_GetCFA(context)});
  }
  return _URC_NO_REASON;
}

const NativeFrames& unwind() {
  auto& frames = *new (native_storage) NativeFrames;
  if (local.inside_unwinder) return frames;  // The unwinder has crashed on a broken stack.
  local.inside_unwinder = true;
  _Unwind_Backtrace(collect, &frames);
  local.inside_unwinder = false;
  return frames;
}

const link_map* module_at(uintptr_t address) {
  dl_find_object found;
  return _dl_find_object(reinterpret_cast<void*>(address), &found) == 0 ? found.dlfo_link_map : nullptr;
}

}  // namespace

world::RawFrame to_raw_frame(uintptr_t address) {
  const link_map* module = module_at(address);
  if (module == nullptr) return {.place = address};
  auto& world = the_world();
  const bool is_program = module->l_name[0] == '\0';
  return {.file = is_program ? world.processes()[local.process].command : world.journal().intern(module->l_name),
          .place = address - module->l_addr};
}

world::StackId capture_stack() {
  if (!the_world().settings().detailed) return 0;
  const NativeFrames& native = unwind();
  auto& frames = *new (frame_storage) Frames;
  if (!python::merge_frames(native, frames)) {
    for (uint32_t i = 0; i < native.size() && !frames.full(); ++i) frames.push_back(to_raw_frame(native[i].address));
  }
  return the_world().journal().intern(frames);
}

uint64_t stack_hash() {
  constexpr uint32_t kDepth = 8;  // Enough to get out of the libraries; callers further out do not make a new cause.
  const NativeFrames& native = unwind();
  uint64_t hash = 0;
  for (uint32_t i = 0; i < std::min(native.size(), kDepth); ++i) hash = trace::mix(hash, native[i].address & 4095);
  return hash;
}

void name_by_address(ObjectId object, const void* address) {
  auto& world = the_world();
  if (world.objects()[object].symbol != 0 || module_at(reinterpret_cast<uintptr_t>(address)) == nullptr) return;
  const world::RawFrame frame = to_raw_frame(reinterpret_cast<uintptr_t>(address));
  world.set_symbol(object, world.journal().intern(std::span(&frame, 1)));
}

}  // namespace rankle::runtime
