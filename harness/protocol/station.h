// The memory that the explorer shares with one worker's processes, and how they take turns.
#pragma once

#include <atomic>
#include <csignal>

#include "protocol/addresses.h"
#include "world/world.h"

namespace rankle::protocol {

// Every process of the program inherits these descriptors, and may not close them.
constexpr int kParcelFd = 1021;  // A socket that is connected to itself; see runtime/entry/syscalls/parcels.h.
constexpr int kKnowledgeFd = 1022;
constexpr int kSharedFd = 1023;
constexpr bool is_reserved(int fd) { return fd >= kParcelFd && fd <= kSharedFd; }

// With one malloc arena and a large cache of stacks, threads seldom map or unmap memory. Restartable sequences belong
// to a kernel thread.
constexpr std::string_view kTunables =
    "glibc.malloc.arena_max=1:glibc.pthread.stack_cache_size=17179869184:glibc.pthread.rseq=0";

// The explorer sends this to the running process whenever it has taken no step for a few milliseconds.
constexpr int kNudgeSignal = SIGURG;  // Not queued, and debuggers pass it on silently.

// Later values of Settings::stop_at.
constexpr uint64_t kAwaitingDebugger = UINT64_MAX - 1;
constexpr uint64_t kDebuggerAttached = UINT64_MAX - 2;

enum class Report : uint32_t {
  kBusy,
  kFrozen,     // Each process now forks when asked, through Station::next_slot.
  kOver,       // The schedule is over, and its processes wait to be killed.
  kOverStays,  // The same, but its process can put its own memory back, and waits for `again`.
};

// A process asks with the path of PyTorch's CUDA library. The answer is the adapter's path, or why there is none.
struct AdapterRequest {
  std::atomic<uint32_t> pending;
  bool built;
  char text[4096];
};

// Hashes of paths. Those that do not fit are left out.
class PathSet {
 public:
  void insert(uint64_t hash) {
    if (uint64_t& slot = slot_for(hash); slot == 0 && size_ < std::size(slots_) / 2) slot = hash, ++size_;
  }
  bool contains(uint64_t hash) { return slot_for(hash) != 0; }

 private:
  uint64_t& slot_for(uint64_t hash) {
    uint64_t index = hash;
    while (slots_[index %= std::size(slots_)] != 0 && slots_[index] != hash) ++index;
    return slots_[index];
  }

  uint64_t size_;
  uint64_t slots_[1 << 17];
};

// Where the processes of one snapshot wait. The checkpoint's is the first.
struct Slot {
  std::atomic<uint32_t> calls;  // Raised to make each of them fork, or exit if the tenancy has changed.
  std::atomic<uint32_t> tenancy;
  bool is_kept;  // If not, they go on themselves when they are called.
};
constexpr uint32_t kSlots = 24;

// Values of Station::checkpoint_at and Station::snapshot_at that are no step.
constexpr uint64_t kNever = UINT64_MAX;
constexpr uint64_t kWhenSearchBegins = UINT64_MAX - 1;

struct Station {
  std::atomic<Report> report;     // This and the next two are futexes.
  std::atomic<uint32_t> again;    // Raised to make a process that stayed run more schedules.
  std::atomic<uint32_t> arrived;  // Processes that have started, frozen or been forked.
  uint64_t checkpoint_at;         // The step of the start-up before which to freeze.
  // The processes also freeze as soon as they can from this step on, while they follow the script.
  std::atomic<uint64_t> snapshot_at;
  uint32_t next_slot;
  Slot slots[kSlots];
  uint64_t forks;              // Of all slots.
  std::atomic<bool> declined;  // A process that has just frozen holds something that it cannot put back.
  bool has_attic;              // See world::kAttic.
  int32_t keeper;
  uint64_t output_inode;
  uint32_t faults_struck;  // In any schedule. A bit for each of Settings::faults.
  bool files_changed;      // In the scratch folder, or anywhere else.
  bool private_files_changed;
  bool try_in_place;
  bool shares_memory;  // A process of a plain build does, so surveys may find something.
  bool has_thread_sanitizer;
  // A process that restores itself goes on, while schedules pass, up to this one. It counts all but the last it ran.
  uint64_t last_index;
  uint64_t passed_steps;
  int32_t staying_pid;
  uint64_t restores;                              // How often it has put itself back.
  trace::FixedVector<uint64_t, 4096> racy_sites;  // Seen to race by ThreadSanitizer, or guessed at by a survey.
  AdapterRequest adapter;
  uint64_t private_device;  // Of Settings::private_folder.
  PathSet lookups;          // What the program has asked about, in any schedule.
};

struct Shared {
  world::World world;
  Station station;
  world::Checkpoint checkpoint;
};

}  // namespace rankle::protocol
