// From a schedule that fails to a finding: shrinking, the critical pair, the odds along it, and a run in detail.
#pragma once

#include "explorer/explorer.h"
#include "explorer/replay.h"

namespace rankle::explorer {

struct Inquiry {
  std::string trouble;  // Why there is no finding after all.
  trace::Finding finding;
  Outputs outputs;
  bool was_cut_short = false;
};

// `worker` is frozen at the checkpoint. The schedule is saved in `out`.
Inquiry inquire(const Session& session, const Launch& launch, const std::function<Worker&()>& worker,
                const SearchOptions& options, const Run& found, const std::string& out);

}  // namespace rankle::explorer
