// What the explorer tells a run of the program.
#pragma once

#include "search/searcher.h"

namespace rankle::world {

using trace::FixedVector;

// In Settings::private_folder: a mirror of the paths that a schedule has changed, and a lasting name for each copy.
constexpr std::string_view kPrivateTree = "/tree", kPrivateCopies = "/copies";
// There too: one more link, named by its inode, to each file that a snapshot has. The program is not told of it.
constexpr std::string_view kAttic = "/attic";

// trace::RunOptions as plain data, and what else stays the same for a whole search.
struct Settings {
  // An old schedule is being replayed, so the program must take the steps and choices that it took then.
  bool first_edition() const { return edition == trace::kFirstEdition; }

  uint32_t edition;
  uint64_t seed;
  uint32_t gpus;
  uint32_t ranks;
  uint32_t cpus;
  uint32_t kernel_jitter;
  trace::Nanos stall_limit;
  trace::Nanos max_delay;
  uint64_t max_steps;
  bool early_timeouts;
  bool spurious_wakeups;
  bool strict_gpu;
  bool opaque_kernels;
  bool torch_ptx;
  bool ignore_races;
  bool sequential_atomics;
  bool skip_launcher;
  bool control_builds;
  bool detailed;              // Keep every step with its stack, and label objects.
  bool light;                 // A ThreadSanitizer build runs without the sanitizer.
  bool kernel_threads;        // One kernel thread per actor, for debuggers.
  bool trap_by_seccomp;       // For rr, and for kernels without Syscall User Dispatch.
  uint32_t worker;            // Never show it to the program.
  uint64_t stop_at;           // The step before which the running thread stops for a debugger, or UINT64_MAX.
  uint64_t journalled_steps;  // At the end of the run, or 0 if that is not known.
  FixedVector<trace::Fault, 16> faults;
  FixedVector<uint64_t, 4096> racy_sites;
  FixedVector<uint64_t, trace::kMostPassedRaces> passed_races;
  char python_packages[2048];  // Separated by commas.
  char tools[2048];            // The same.
  char scratch[1024];          // TMPDIR.
  char private_folder[1024];   // For this worker's copies of the user's files.
  char real_paths[8192];       // Each of these three lists has a path on each line.
  char empty_folders[8192];
  char absent_paths[trace::kMostAbsentBytes + 1];
  char session[1024];      // A folder that all workers share, and that lives as long as the search.
  char socket_prefix[48];  // Unique to this worker on this machine. Never show it to the program.
  char preload[4096];      // rankle's part of LD_PRELOAD.
};

enum class Mode : uint8_t {
  kSearch,  // Follow the script, if there is one; then the strategy picks.
  kReplay,  // Follow the script. A run that leaves it is inconclusive.
  kGuide,   // Follow the script where it fits, and skip turns that do not. After it, switch only when an actor waits.
};

constexpr uint32_t kMaxTurns = 1 << 26;
constexpr uint32_t kMaxPicks = 1 << 22;

// Choices since the first real one.
struct Script {
  FixedVector<trace::Pick, kMaxPicks> picks;
  FixedVector<trace::Turn, kMaxTurns> turns;
};

// How to run one schedule.
struct Order {
  Mode mode;
  search::Strategy strategy;
  bool hasty;  // Call a livelock after few polls. For trial runs whose result is confirmed later.
  uint64_t index;
  uint32_t pooled_turns;  // See trace::Choices.
  Script script;          // Its picks are sorted by actor and ordinal.
};

}  // namespace rankle::world
