// Device memory that has more than one address: in two processes, or twice in one. It moves into the memory that
// processes share, with its shadow, so that races show whichever address each side uses.
#pragma once

#include "gpu/memory.h"

namespace rankle::gpu {

// Never freed itself, since handles to it may be anywhere.
struct SharedMemory {
  uint64_t id = 0;  // What a handle holds. It is also its topic.
  ProcessId owner = kNone;
  int gpu = 0;
  bool on_host = false;
  void* block = nullptr;
  uint64_t address = 0;  // The block's first whole page.
  uint64_t bytes = 0;
  uint32_t importers = 0;
  std::optional<Origin> freed;
  Shadow shadow{true};  // By offset.
};

SharedMemory& make_shared_memory(uint64_t bytes, int gpu);
// Null if no handle has this number.
SharedMemory* find_shared_memory(uint64_t id);
// Moves what the start of `memory` is to hold out of `range`, with what `shadow` knows of it, and maps it there.
void move_to_shared(SharedMemory& memory, Range range, const Shadow& shadow);
// An origin that other processes can read. It names the stream, if there is one, and this process.
Origin shared_origin(const Origin& origin, const Stream* stream);

// cudaIpcGetMemHandle and cudaIpcOpenMemHandle.
bool can_be_exported(const Allocation& allocation);
cudaError_t export_allocation(uint64_t address, uint64_t& id);
cudaError_t import_allocation(uint64_t id, uint64_t& address);
inline bool is_import(const Allocation& allocation) {
  return allocation.shared != nullptr && allocation.shared->owner != process().owner;
}
// At the end of the allocation's life in this process.
void stop_sharing(Allocation& allocation);

// Processes tell each other of their waits through pipes and files, which carry no clock. So those that share memory
// also share what they have waited for, as threads do. `access` says whether this process has learned something.
void begin_exchanging_clocks();
void exchange_clocks(Access access);

// The primary context of that GPU, or the current one if this process cannot see it.
Context& context_for(int gpu);

}  // namespace rankle::gpu
