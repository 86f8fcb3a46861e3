#include "watch/recorder/stack_cache.h"

#include <unwind.h>

#include "trace/op.h"
#include "watch/recorder/modules.h"

namespace rankle::watch {

// Going outwards, each slot is read only once the frames inside it have matched.
bool StackCache::Path::is_current(Caller now) const {
  if (caller.address != now.address || caller.frame != now.frame) return false;
  for (uint32_t i = 0; i < depth; ++i) {
    if (*slots[i] != stack.addresses[i]) return false;
  }
  return true;
}

void StackCache::Path::unwind(Ring& ring) {
  const auto visit = [](_Unwind_Context* context, void* data) {
    Path& path = *static_cast<Path*>(data);
    const uint64_t address = _Unwind_GetIP(context);
    if (path.depth == 0 && address != path.caller.address) return _URC_NO_REASON;
    // On x86-64 a call leaves its return address just below the caller's stack pointer.
    const uint64_t* slot = reinterpret_cast<const uint64_t*>(_Unwind_GetCFA(context)) - 1;
    if (address == 0 || *slot != address) return _URC_END_OF_STACK;
    path.slots[path.depth] = slot;
    path.stack.addresses[path.depth] = address;
    return ++path.depth == kMaxFrames ? _URC_END_OF_STACK : _URC_NO_REASON;
  };
  _Unwind_Backtrace(visit, this);
  for (uint32_t i = 0; i < depth; ++i) note_module(ring, stack.addresses[i]);
}

uint64_t StackCache::take(Ring& ring, Caller caller) {
  auto& set = paths_[trace::mix(caller.address, caller.frame << 16) % kSets];
  Path* path = set;
  while (path != std::end(set) && path->number != 0 && !path->is_current(caller)) ++path;
  if (path == std::end(set) || path->number == 0) {
    if (path == std::end(set)) path = &set[trace::mix(0, ++misses_) % kWays];
    *path = {caller};
    path->unwind(ring);
  }
  if (!ring.stacks.find(path->number)) path->number = ring.stacks.append(path->stack);
  return path->number;
}

}  // namespace rankle::watch
