// Device, managed and pinned memory. All of it is ordinary memory of this process, so a device pointer is an address.
#pragma once

#include <set>

#include "gpu/shadow.h"
#include "gpu/stream.h"

namespace rankle::gpu {

enum class MemoryKind : uint8_t { kDevice, kManaged, kPinned, kRegistered };

enum class FreedBy : uint8_t { kNoGraph, kItsGraph, kOtherGraphs };

struct Block;

// The locations of cuMemSetAccess are devices, and this one.
constexpr int kHostLocation = -1;

struct Mapping {
  Range range;
  std::shared_ptr<Block> block;
  std::map<int, Rights> rights;  // By location. Those that have none are left out.
};

// What host_access.h keeps for an allocation.
struct Guard {
  Range pages;                  // Empty if the host's accesses are not checked.
  bool closed = false;          // All of them.
  bool listed = false;          // Among the open ones.
  std::set<uint64_t> readable;  // Those that have been opened for reading only.
  Shadow shadow;                // The host's accesses that queued work may race with.
};

struct Allocation {
  bool on_host() const { return kind == MemoryKind::kPinned || kind == MemoryKind::kRegistered; }

  Range range;
  MemoryKind kind = MemoryKind::kDevice;
  Context* context = nullptr;
  unsigned flags = 0;
  bool stream_ordered = false;
  bool in_graph = false;   // It lives again at each launch.
  bool of_module = false;  // A module's variables.
  bool of_nccl = false;    // From ncclMemAlloc, which maps it as cuMemMap does.
  bool reserved = false;   // Only addresses, of which `mappings` have memory.
  bool released = false;   // The program has asked to free it.
  bool live = true;
  bool outstanding = false;              // Stream-ordered: its allocation has been queued, and its free has not.
  FreedBy freed_by = FreedBy::kNoGraph;  // Which graphs have a node that frees it.
  bool has_shared_pages = false;
  SharedMemory* shared = nullptr;  // Once it is exported or imported. A reservation's blocks have their own.
  uint32_t times_opened = 0;       // If it is imported.
  Epoch born;                      // The point in stream order from which it may be used.
  Origin made;
  Origin freed;
  std::vector<Context*> users;           // Of pinned memory: whose streams have copied it.
  std::map<uint64_t, Mapping> mappings;  // By their beginnings.
  Shadow shadow;
  Guard guard;
};
using AllocationPtr = std::shared_ptr<Allocation>;

constexpr uint64_t kDeviceBytes = uint64_t{80} << 30;
constexpr uint64_t kPageBytes = 4096;
constexpr uint64_t whole_pages(uint64_t bytes) { return (bytes + kPageBytes - 1) / kPageBytes * kPageBytes; }

// The address space. Addresses are never used twice, so that any use of freed memory shows.
class Memory {
 public:
  // The allocation, live or recently freed, that holds the address or ends just before it.
  AllocationPtr near(uint64_t address) const;
  AllocationPtr find_live(uint64_t address) const;
  // Whether the address was ever handed out here.
  bool owns(uint64_t address) const;
  bool overlaps(Range range) const;

  uint64_t take_addresses(uint64_t bytes);
  void insert(const AllocationPtr& allocation) { allocations_[allocation->range.begin] = allocation; }
  void erase(const Allocation& allocation) { allocations_.erase(allocation.range.begin); }
  // Keeps a freed allocation for a while, to say where it was freed.
  void bury(const Allocation& allocation);
  std::vector<AllocationPtr> all_of(const Context& context) const;

 private:
  std::map<uint64_t, AllocationPtr> allocations_;
  std::deque<uint64_t> buried_;
  std::vector<Range> arenas_;
  uint64_t next_ = 0;
};

inline Memory& memory() { return *process().memory; }
inline uint64_t address_of(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }
inline std::byte* bytes_at(uint64_t address) { return reinterpret_cast<std::byte*>(address); }

// Takes no step. Null if the device is full.
AllocationPtr make_allocation(Context& context, MemoryKind kind, uint64_t bytes);

cudaError_t allocate(MemoryKind kind, uint64_t bytes, unsigned flags, uint64_t& address);
cudaError_t allocate_async(Stream& stream, Context& context, uint64_t bytes, uint64_t& address);
cudaError_t free_device(uint64_t address);
cudaError_t free_async(Stream& stream, uint64_t address);
// For graphs. The allocation keeps its address, and lives again at each launch.
cudaError_t make_allocation_task(Context& context, uint64_t bytes, Task& task);
Task free_task(const AllocationPtr& allocation);
// cudaIpcCloseMemHandle.
cudaError_t close_import(uint64_t address);
cudaError_t register_host(Range range, unsigned flags);
// `kind` is kPinned or kRegistered.
cudaError_t free_host(uint64_t address, MemoryKind kind);
// Copies whole pages, and discards the source. Pages of zeroes are left out, so that they still cost nothing.
void move_pages(uint64_t to, uint64_t from, uint64_t bytes);
// Drains the context, and frees all that it owns.
void free_everything(Context& context);

}  // namespace rankle::gpu
