#include "gpu/sharing.h"

#include <algorithm>

#include "gpu/access.h"

namespace rankle::gpu {
namespace {

uint64_t block_bytes(const SharedMemory& memory) { return whole_pages(memory.bytes) + kPageBytes; }

const char* shared_text(const std::string& words) {
  const char*& kept = shared().texts[trace::hash_text(words)];
  if (kept == nullptr) {
    char* copy = SharedAllocator<char>().allocate(words.size() + 1);
    std::copy_n(words.c_str(), words.size() + 1, copy);
    kept = copy;
  }
  return kept;
}

AllocationPtr find_import(const SharedMemory& memory, Context& context) {
  for (const AllocationPtr& allocation : gpu::memory().all_of(context)) {
    if (allocation->shared == &memory && allocation->times_opened > 0) return allocation;
  }
  return nullptr;
}

}  // namespace

SharedMemory& make_shared_memory(uint64_t bytes, int gpu) {
  SharedMemory& memory = *make_in_shared_memory<SharedMemory>();
  memory.id = subtopic(process().topic, "export", ++process().exports);
  memory.owner = process().owner;
  memory.gpu = gpu;
  memory.bytes = bytes;
  memory.block = platform::shared_allocate(block_bytes(memory));
  memory.address = whole_pages(address_of(memory.block));
  platform::discard_shared(memory.address, whole_pages(bytes));
  if (detailed()) platform::label(memory.id, text("shared memory of GPU ", gpu));
  return *(shared().memories[memory.id] = &memory);
}

SharedMemory* find_shared_memory(uint64_t id) {
  const auto entry = shared().memories.find(id);
  return entry != shared().memories.end() ? entry->second : nullptr;
}

void move_to_shared(SharedMemory& memory, Range range, const Shadow& shadow) {
  const uint64_t bytes = whole_pages(range.end - range.begin);
  move_pages(memory.address, range.begin, bytes);
  platform::alias(range.begin, memory.address, bytes);
  shadow.for_each(range, [&](const Shadow::Visit& visit) {
    const Range offsets{visit.range.begin - range.begin, visit.range.end - range.begin};
    memory.shadow.record({offsets, visit.use, visit.epoch, nullptr, shared_origin(visit.origin, visit.stream)});
  });
}

Origin shared_origin(const Origin& origin, const Stream* stream) {
  const std::string place = stream != nullptr ? text(" on ", stream->name) : "";
  return {.call = shared_text(text(describe(origin), place, " in process ", process().owner)),
          .site = origin.site,
          .stack = origin.stack,
          .actor = origin.actor};
}

bool can_be_exported(const Allocation& allocation) {
  return allocation.kind == MemoryKind::kDevice && !allocation.stream_ordered && !allocation.reserved &&
         !allocation.of_module && !allocation.of_nccl && !is_import(allocation);
}

cudaError_t export_allocation(uint64_t address, uint64_t& id) {
  platform::end_startup();  // Whatever is shared before the checkpoint is copied for each schedule.
  host_step(current_context().topic, Access::kWrite);
  const AllocationPtr allocation = memory().find_live(address);
  if (allocation == nullptr || !can_be_exported(*allocation)) return cudaErrorInvalidValue;
  if (allocation->shared == nullptr) {
    allocation->shared = &make_shared_memory(allocation->range.end - allocation->range.begin, allocation->context->gpu);
    allocation->has_shared_pages = true;
    move_to_shared(*allocation->shared, allocation->range, std::exchange(allocation->shadow, {}));
  }
  begin_exchanging_clocks();
  id = allocation->shared->id;
  return cudaSuccess;
}

cudaError_t import_allocation(uint64_t id, uint64_t& address) {
  SharedMemory* exported = find_shared_memory(id);
  if (exported == nullptr) return cudaErrorInvalidValue;
  host_step(id, Access::kWrite);
  if (exported->owner == process().owner) return cudaErrorDeviceUninitialized;
  if (exported->freed.has_value() || platform::fate(exported->owner) != platform::Fate::kAlive) {
    return cudaErrorInvalidResourceHandle;
  }
  Context& user = current_context();
  Context& home = context_for(exported->gpu);
  AllocationPtr allocation = find_import(*exported, home);
  if (allocation == nullptr) {
    const uint64_t begin = memory().take_addresses(exported->bytes);
    platform::alias(begin, exported->address, whole_pages(exported->bytes));
    allocation = std::make_shared<Allocation>(Allocation{.range = {begin, begin + exported->bytes},
                                                         .context = &home,
                                                         .has_shared_pages = true,
                                                         .shared = exported,
                                                         .made = here(),
                                                         .users = {&home}});
    memory().insert(allocation);
    ++exported->importers;
  }
  if (&user != &home && std::count(user.peers.begin(), user.peers.end(), &home) == 0) user.peers.push_back(&home);
  if (&user != &home) allocation->users.push_back(&user);
  ++allocation->times_opened;
  begin_exchanging_clocks();
  address = allocation->range.begin;
  return cudaSuccess;
}

void stop_sharing(Allocation& allocation) {
  SharedMemory& memory = *allocation.shared;
  platform::touch(memory.id, Access::kWrite);
  platform::unalias(allocation.range.begin, whole_pages(memory.bytes));
  if (is_import(allocation)) {
    --memory.importers;
    allocation.times_opened = 0;
  } else {
    memory.freed = shared_origin(allocation.freed, nullptr);
    if (strict() && memory.importers > 0) {
      add_evidence(allocation.freed.call, allocation.freed);
      platform::report(trace::FindingKind::kFailure,
                       text(allocation.freed.call, " frees memory that another process has not closed with ",
                            "cudaIpcCloseMemHandle"),
                       allocation.freed.site);
    }
  }
  if (!memory.freed.has_value() || memory.importers > 0) return;
  platform::discard_shared(memory.address, whole_pages(memory.bytes));
  platform::shared_release(memory.block, block_bytes(memory));
}

void begin_exchanging_clocks() {
  process().shares_memory = true;
  exchange_clocks(Access::kWrite);
}

void exchange_clocks(Access access) {
  if (!process().shares_memory) return;
  platform::touch(subtopic(kNoTopic, "hosts' clock"), access);
  if (access == Access::kWrite) raise_clock(shared().host_clock, process().clock.entries());
  process().clock.join(shared().host_clock);
}

Context& context_for(int gpu) {
  if (current_context().gpu == gpu) return current_context();
  for (Context* context : process().primaries) {
    if (context->gpu == gpu) return *context;
  }
  return current_context();
}

}  // namespace rankle::gpu
