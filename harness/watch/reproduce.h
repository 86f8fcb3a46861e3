// The `rankle run` command that puts a real job's stall on virtual GPUs.
#pragma once

#include "watch/matching.h"

namespace rankle::watch {

// What the world did to the job. It is empty if the ranks' own calls explain the stall.
struct Culprit {
  Part stuck;
  int32_t dead_rank = -1;
};

std::string command_to_reproduce(const Job& job, const Matching& matching, Culprit culprit);

}  // namespace rankle::watch
