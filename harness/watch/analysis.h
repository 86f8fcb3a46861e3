// From a folder of ring files or Flight Recorder dumps to a result.
#pragma once

#include "watch/job.h"

namespace rankle::watch {

bool has_rings(const std::string& folder);
bool has_flight_records(const std::string& folder);

// Files that cannot be used, and those of earlier jobs, become notes. With a `session`, the job is the one that this
// run of `rankle watch` takes part in; without, the newest.
Job load_job(const std::vector<std::string>& folders, Time session = 0);

// A wait counts once it has lasted for the job's stall limit or, if it has not ended, for `patience`.
trace::Result analyse(const Job& job, const Resolver& resolve, Time patience = trace::kForever);

}  // namespace rankle::watch
