// `rankle watch`, apart from its command line.
#pragma once

#include <string>
#include <vector>

#include "trace/finding.h"

namespace rankle::tools {

struct WatchOptions {
  std::vector<std::string> argv;
  std::string out = "rankle-out";
  trace::Nanos stall_limit = 60 * trace::kSecond;
  bool end_on_stall = false;
  bool job_status = false;
};

// Runs the job to its end, and returns the exit status.
int watch_job(const WatchOptions& options);

// The report on the ring files or Flight Recorder dumps in `folders`. See watch/analysis.h for the other two.
trace::Result report_on_job(const std::vector<std::string>& folders, int64_t session, trace::Nanos patience,
                            const std::vector<std::string>& command);

// When someone asks for a report, a wait that is still going on counts after this long.
constexpr trace::Nanos kPatienceOnRequest = trace::kSecond;

}  // namespace rankle::tools
