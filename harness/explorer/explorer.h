// Searching and replaying, as the commands use them. Wrong usage or set-up throws trace::UsageError.
#pragma once

#include <functional>

#include "explorer/suppressions.h"
#include "search/searcher.h"
#include "trace/finding.h"
#include "trace/schedule.h"

namespace rankle::explorer {

struct SearchOptions {
  uint64_t schedules = 1000;
  trace::Nanos time_limit = trace::kForever;
  search::Strategy strategy = search::Strategy::kPortfolio;
  uint32_t jobs = 0;                   // 0: the usable cores.
  uint64_t snapshot_mebibytes = 1024;  // For each worker.
  bool keep_going = false;
  std::vector<Suppression> suppressions;
  bool shrink = true;
  trace::Nanos shrink_limit = 60 * trace::kSecond;
  bool show_output = false;
  std::optional<uint32_t> preemption_bound;  // For exhaustive search.
  bool kernel_threads = false;
  std::vector<std::string> environment;  // NAME=VALUE, on top of rankle's own.
  // Called now and then with the counts so far.
  std::function<void(const trace::Result&)> on_progress;
  // Called with a sentence when something is found, and now and then while it is shrunk.
  std::function<void(const std::string&)> on_note;
};

// Searches, and writes each finding's schedule below `out`. The caller writes the result.
trace::Result explore(const trace::Command& command, const trace::RunOptions& run, const SearchOptions& search,
                      const std::string& out);

enum class Debugger : uint8_t { kNone, kGdb, kRr };

struct ReplayOptions {
  // Follow the schedule where it fits, instead of calling a run that leaves it inconclusive.
  bool as_guide = false;
  // Say of a run that leaves it what it gives as a guide.
  bool looks_further = true;
  bool kernel_threads = false;
  Debugger debugger = Debugger::kNone;
  std::optional<uint64_t> stop_at;
  std::vector<std::string> debugger_arguments;
  std::vector<std::string> environment;
};

trace::Result replay(const trace::Schedule& schedule, const ReplayOptions& options, const std::string& out);

// Makes SIGINT and SIGTERM end a search early, with what it has found.
void stop_on_interrupt();
bool interrupted();

// The folder with the preloaded library and the stand-in GPU libraries.
std::string library_folder();

}  // namespace rankle::explorer
