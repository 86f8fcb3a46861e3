// What a search found, as data. Reports are rendered from this alone.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trace/op.h"

namespace rankle::trace {

struct Frame {
  std::string function;
  std::string file;  // Empty without debug information.
  uint32_t line = 0;
  std::string module;  // The executable or library; empty for Python.
  bool python = false;
  bool library = false;  // Code of the system or the language, which a reader passes over.
  std::string source;    // The text of the line, if the file could be read.
};

using Stack = std::vector<Frame>;  // Innermost first.
using StackId = uint32_t;          // An index into Finding::stacks, or kNone.

struct ActorInfo {
  std::string name;  // "main", "thread 2", "stream 1 on GPU 0", or what the program called it.
  bool stream = false;
  ProcessId process = 0;
  int32_t rank = 0;  // Of the process that rankle started and that this one descends from.
  bool finished = false;
};

struct Step {
  uint64_t index = 0;  // From 0. A long trace keeps its last steps only.
  ActorId actor = 0;
  Nanos time = 0;
  OpKind kind = OpKind::kProceed;
  std::string call;    // "pthread_mutex_lock"
  std::string object;  // "mutex 2", a path, or empty.
  std::string detail;  // "ENOENT", or empty.
  StackId stack = kNone;
  bool preempts = false;  // The actor of the step before could have gone on.
};

// An actor that was blocked or polling when the schedule ended: a node of the wait-for graph.
struct Wait {
  ActorId actor = 0;
  std::string call;
  std::string object;             // What it waits for, in words.
  std::vector<ActorId> blockers;  // Who could end the wait, where that is known.
  StackId stack = kNone;
  Nanos since = 0;
  bool polling = false;
  bool in_cycle = false;
};

// A place that the finding is about: the crash, each side of a race, where memory was freed.
struct Evidence {
  std::string label;  // "write of 4 bytes"
  ActorId actor = kNone;
  StackId stack = kNone;
};

// A rank that has not joined a collective.
struct AbsentRank {
  int32_t rank = 0;
  ActorId actor = kNone;  // The thread that last used the rank's communicator.
  std::string doing;
  StackId stack = kNone;
};

// A needless wait behind a collective.
struct Stall {
  ActorId actor = 0;
  std::string call;  // "cudaDeviceSynchronize"
  StackId stack = kNone;
  Nanos waited = 0;
  bool ended = true;
  std::string collective;  // "all-to-all (ncclSend, ncclRecv), operation 2 of communicator 1"
  StackId collective_stack = kNone;
  std::vector<AbsentRank> absent;
  std::string advice;  // What to call instead.
};

// One cell of the table that sets the ranks' last operations side by side.
struct RankOperation {
  int32_t rank = 0;
  uint64_t sequence = 0;  // From 1, on the communicator.
  std::string text;       // "ncclAllReduce(1024 x float32, sum)"
  StackId stack = kNone;
  bool differs = false;
  std::string communicator;  // Needed only where a finding is about several.
};

// The schedule fails when `first` comes before `second`; the other order was run, and passes.
struct CriticalPair {
  Step first;
  Step second;
};

// Of some runs that followed the schedule up to a step and went on at random, how many gave this kind of finding.
struct Odds {
  uint64_t step = 0;  // The first that was not followed.
  uint32_t runs = 0;
  uint32_t failures = 0;
};

struct Finding {
  FindingKind kind = FindingKind::kFailure;
  std::string summary;  // One line.
  uint64_t found_at = 1;
  uint64_t occurrences = 1;  // Schedules with this cause, under --keep-going.
  uint32_t preemptions = 0;
  Nanos delay = 0;       // For which its schedule holds threads up, in all.
  std::string schedule;  // A path relative to the result's folder. Empty under `watch`.
  uint64_t trace_hash = 0;
  std::string replay_command;  // Quoted for a shell.

  std::vector<ActorInfo> actors;  // By ActorId.
  std::vector<Stack> stacks;
  std::vector<Step> steps;
  std::vector<Wait> waits;
  std::vector<Evidence> evidence;
  std::vector<Stall> stalls;
  std::vector<RankOperation> rank_operations;
  std::optional<CriticalPair> critical_pair;
  std::vector<Odds> certainty;      // By step.
  std::vector<std::string> advice;  // The usual fix for this shape of bug.
  std::vector<std::string> notes;
  std::string output;  // The end of what the program printed. Any bytes.
};

enum class Verdict : uint8_t { kPass, kFail, kInconclusive };

constexpr std::string_view kVerdictNames[] = {"pass", "fail", "inconclusive"};

constexpr std::string_view name_of(Verdict verdict) { return kVerdictNames[static_cast<int>(verdict)]; }

// How a gate judged a check. A finding that the suite expects is a success.
struct Expectation {
  std::string expected;  // "pass", or a kind of finding.
  bool met = false;
  std::string explanation;  // Why it is not met, in one line.
};

// Something that a run left unsearched.
struct Gap {
  std::string what;
  bool could_hide_bug = true;
  auto operator<=>(const Gap&) const = default;
};

struct Result {
  std::string name;  // The gate's name for the check; empty under `run`.
  std::vector<std::string> command;
  Verdict verdict = Verdict::kPass;
  std::string reason;       // Why the verdict is inconclusive.
  bool exhaustive = false;  // Every order was run, and nothing in `unsearched` could hide a bug.
  bool interrupted = false;
  uint64_t schedules = 0;
  uint64_t steps = 0;
  double seconds = 0;
  uint64_t distinct = 0;           // Different interleavings seen.
  bool still_growing = false;      // The last schedules still brought new ones.
  uint64_t behind_fault = 0;       // Schedules that ended in a wait that the injected fault asked for.
  std::vector<std::string> notes;  // Assumptions, and what was not modelled.
  std::vector<Gap> unsearched;
  std::vector<Finding> findings;
  // For a pass: one schedule's needless waits that stayed under the limit, with their actors and stacks.
  std::optional<Finding> short_stalls;
  std::string output;  // Of the first schedule, if there is no finding and the user asked for it.
  std::optional<Expectation> expectation;
  std::string subfolder;  // Where its files are, below the folder of a gate. Not stored.
  bool watched = false;   // From a real job: there are no schedules, and times are wall-clock.
  int64_t session = 0;    // When that job was started, which tells it from others in its folder.
};

inline bool succeeded(const Result& result) {
  return result.expectation ? result.expectation->met : result.verdict == Verdict::kPass;
}

constexpr int exit_status(Verdict verdict) { return verdict == Verdict::kPass ? 0 : verdict == Verdict::kFail ? 1 : 3; }

}  // namespace rankle::trace
