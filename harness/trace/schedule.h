// A schedule file: the command, the options and the choices. docs/usage.md describes the format.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "trace/op.h"

namespace rankle::trace {

// Wrong usage, set-up or input. The command prints the message on one line and exits with 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Command {
  std::vector<std::string> argv;
  std::string directory;  // Empty: the current one.
};

// The options that change what a run of the program does, and so belong to a schedule.
struct RunOptions {
  uint32_t edition = kCurrentEdition;
  uint64_t seed = 0;
  uint32_t gpus = 0;
  uint32_t ranks = 1;
  uint32_t cpus = 4;                // What the program sees.
  std::vector<std::string> faults;  // As the user wrote them; see parse_fault.
  Nanos stall_limit = kSecond;
  Nanos max_delay = 200 * kMillisecond;  // How long a schedule may hold threads up, in all.
  uint64_t max_steps = 50'000'000;
  bool early_timeouts = false;
  bool spurious_wakeups = false;
  bool strict_gpu = false;
  bool opaque_kernels = false;
  uint32_t kernel_jitter = 5;       // In percent.
  bool torch_ptx = false;           // PyTorch's operators run from their PTX, and not on the CPU.
  bool ignore_races = false;        // ThreadSanitizer's reports are not findings.
  bool sequential_atomics = false;  // No atomic load reads a stale value.
  // A shell script that replaces itself with the real program, such as a pyenv shim, runs without preemption.
  // The search turns this off for a script that does the work itself.
  bool skip_launcher = true;
  // make, ninja and cmake run under control. The search turns this on when one of them runs more than a build.
  bool control_builds = false;
  std::vector<std::string> python_packages;  // Installed packages in which threads may switch.
  std::vector<std::string> tools;            // More programs to run as opaque build tools.
  std::vector<std::string> real_paths;       // Changes to these are not private.
  std::vector<std::string> empty_folders;    // They look empty.
  std::vector<std::string> absent_paths;     // A finding's schedule made these, so its replay must not find them.
  std::vector<uint64_t> racy_sites;          // Plain accesses that are scheduling points. The search adds them.
  std::vector<uint64_t> passed_races;        // Causes of races past which a schedule goes on. The search adds them.
};

struct Choices {
  std::vector<Turn> turns;
  std::vector<Pick> picks;
  // For a guide: the first turns, one for each actor, are taken in any order, with a switch only where one must wait.
  // They do not count the steps with which an actor comes back from giving way, whose number depends on the order.
  uint32_t pooled_turns = 0;
  bool operator==(const Choices&) const = default;
};

// The critical pair, in terms that outlast a change to the program: one actor stood still while the other ran.
struct Window {
  ActorId paused = 0;
  std::string paused_in;  // A function.
  ActorId runner = 0;
  std::string runner_in;
};

struct Schedule {
  Command command;
  RunOptions options;
  Choices choices;
  std::optional<FindingKind> kind;  // What the schedule gave when it was recorded.
  uint64_t trace_hash = 0;
  std::optional<uint64_t> critical_step;  // Where a debugger stops.
  std::optional<Window> window;
};

// All of these throw UsageError.
Schedule parse_schedule(std::string_view text);
std::string format_schedule(const Schedule& schedule);
Schedule load_schedule(const std::string& path);
void validate(const RunOptions& options);
Fault parse_fault(std::string_view spec);
Nanos parse_duration(std::string_view text);  // "250ms", "90s", "1.5h"
FindingKind parse_finding_kind(std::string_view name);

std::string format_duration(Nanos duration);

}  // namespace rankle::trace
