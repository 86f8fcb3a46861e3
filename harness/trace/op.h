// What an actor announces at a scheduling point. Plain data: it lives in memory that all processes share.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace rankle::trace {

using ActorId = uint32_t;    // From 0, in order of creation.
using ProcessId = uint32_t;  // From 0; the ranks come first.
using ObjectId = uint32_t;   // In order of first use within a schedule.
using Nanos = int64_t;       // Virtual time.

constexpr uint32_t kNone = UINT32_MAX;  // No actor, process or object.
constexpr Nanos kMicrosecond = 1'000;
constexpr Nanos kMillisecond = 1'000'000;
constexpr Nanos kSecond = 1'000'000'000;
constexpr Nanos kForever = INT64_MAX;

constexpr uint32_t kMaxActors = 1 << 17;  // Threads and streams created in one schedule.
constexpr uint32_t kMaxProcesses = 1 << 13;

// These numbers enter trace hashes, which users store: add new kinds at the end.
enum class OpKind : uint8_t {
  kStart,    // An actor's first step.
  kResume,   // Goes on after a wait.
  kProceed,  // Touches nothing that rankle sees: the code after an unlock, a GIL hand-over.
  kSpawn,
  kJoin,
  kExit,
  kLock,
  kTryLock,
  kUnlock,
  kWait,
  kNotify,
  kAtomic,
  kMemory,  // A plain access that raced in an earlier schedule.
  kYield,
  kSleep,
  kFile,
  kChannel,  // Pipes, sockets and polling.
  kProcess,
  kSignal,
  kTool,
  kGpuCall,  // A host thread calls CUDA or NCCL.
  kGpuWork,  // A stream runs an operation.
  kPoint,    // A named point in a test.
};

// Two steps commute unless they touch one object and one of them writes it.
enum class Access : uint8_t { kRead, kWrite };

struct Op {
  OpKind kind = OpKind::kProceed;
  Access access = Access::kWrite;
  // The operation cannot complete while the object's `held` bits meet this mask. Locks and joins use it.
  uint8_t blocked_by = 0;
  // A switch here seldom matters (before and after an unlock), so strategies may pass over it in most schedules.
  bool minor = false;
  ObjectId object = kNone;
  uint64_t site = 0;  // Where in the program the call was made. It repeats from one schedule to the next.
};

// Picks that are not about who runs next. Alternative 0 is always the ordinary one.
enum class ChoiceKind : uint8_t {
  kWaiter,          // Which waiter a signal wakes; 0 is the oldest.
  kKill,            // 1: the injected SIGKILL happens now.
  kKillAtFile,      // The same, just before a change to a file.
  kEarlyTimeout,    // 1: the timer of this wait may fire while others can still run.
  kSpuriousWakeup,  // 1: this wait returns without a signal.
  kToolSpeed,       // 1: a build tool ends before any timer fires.
  kGpuRule,         // Where NVIDIA's rules allow several behaviours.
  kHoldUp,          // Above 0: the thread stands still until a timer has fired, or longer.
  kSlowWriter,      // 1: the thread is held up before and after it opens a file to write.
  kSlowUnlocker,    // 1: the thread is held up after it has given up a file lock.
  kStaleLoad,       // How many stores an atomic load passes over.
  kGpuFault,        // Above 0: an injected GPU fault happens at this operation.
  kShutdown,        // 1: a large interpreter is torn down before its process exits. The world picks it, not a strategy.
};

enum class FindingKind : uint8_t {
  kFailure,
  kDeadlock,
  kLivelock,
  kDataRace,
  kStreamRace,
  kCollectiveMismatch,
  kSyncStall,
};

constexpr std::string_view kFindingNames[] = {
    "failure", "deadlock", "livelock", "data-race", "stream-race", "collective-mismatch", "sync-stall"};

constexpr std::string_view name_of(FindingKind kind) { return kFindingNames[static_cast<int>(kind)]; }

enum class FaultKind : uint8_t { kKill, kStuckCollective, kSlowRank, kNcclError, kFailedAllocation };

// A `--fault`. Fields that the user left out keep these defaults.
struct Fault {
  FaultKind kind = FaultKind::kKill;
  int32_t rank = -1;           // rank=R. -1: any.
  int32_t nth = 0;             // nth=N, from 1. 0: the search picks.
  bool in_collective = false;  // kill:in=collective
  Nanos delay = 0;             // slow-rank:delay=TIME
  char collective[24] = {};    // kind=allreduce, in lower case. Empty: any.
};

// A schedule's picks. The running actor goes on until its turn is over.
struct Turn {
  static constexpr uint32_t kEndless = 1 << 30;  // With so many steps, a guide's turn lasts until its actor waits.

  ActorId actor = 0;
  uint32_t steps = 0;
  bool operator==(const Turn&) const = default;
};

// The alternative taken at an actor's `ordinal`th choice (from 0). Choices that took alternative 0 are not kept.
// The actor is kNone for a choice that holds for the whole schedule.
struct Pick {
  ActorId actor = 0;
  uint32_t ordinal = 0;
  uint32_t value = 0;
  bool operator==(const Pick&) const = default;
};

// The rules that decide which steps and choices a program takes. A schedule replays only under those that recorded it.
constexpr uint32_t kFirstEdition = 1;
constexpr uint32_t kCurrentEdition = 2;

constexpr uint32_t kMostPassedRaces = 1024;
constexpr size_t kMostAbsentBytes = 1 << 16;  // Of the paths that a schedule file lists as absent.

// One step of a 64-bit hash. Trace hashes are made of it, so it never changes.
constexpr uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 32);
}

constexpr uint64_t hash_text(std::string_view text) {
  uint64_t hash = text.size();
  for (const char c : text) hash = mix(hash, static_cast<unsigned char>(c));
  return hash;
}

// Eight times as quick, with other values.
inline uint64_t hash_bytes(uint64_t hash, std::string_view bytes) {
  for (; bytes.size() >= sizeof(uint64_t); bytes.remove_prefix(sizeof(uint64_t))) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data(), sizeof word);
    hash = mix(hash, word);
  }
  return mix(hash, hash_text(bytes));
}

}  // namespace rankle::trace
