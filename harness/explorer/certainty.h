// At which step a failure became certain: the schedule is cut at several points, and goes on at random from each.
#pragma once

#include "explorer/worker.h"
#include "trace/finding.h"

namespace rankle::explorer {

// `turning_point` is a step that is known to matter. Empty if there was too little time.
std::vector<trace::Odds> measure_certainty(Worker& worker, const Run& failing, std::optional<uint64_t> turning_point,
                                           const std::function<bool(bool has_a_rough_curve)>& has_time);

}  // namespace rankle::explorer
