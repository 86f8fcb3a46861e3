// Groups. Every call that involves peers is part of one; a call outside a group is a group of its own.
#pragma once

#include "gpu/nccl/launch.h"

namespace rankle::gpu::nccl {

// A call that makes or ends a communicator. A group runs the first phase of all its calls, then the second, and so on,
// so one thread can act for several ranks.
struct Setup {
  std::vector<CommPtr> comms;
  bool makes_comm = false;
  bool always_blocks = false;  // Even on a non-blocking communicator.
  std::vector<std::function<ncclResult_t()>> phases;
};

void group_start();
ncclResult_t group_end();
ncclResult_t add_to_group(Setup setup);
ncclResult_t add_to_group(const CommPtr& comm, const Operation& operation);
// Returns `error`. The open group, if any, does nothing and returns it too.
ncclResult_t refuse_in_group(ncclResult_t error);

}  // namespace rankle::gpu::nccl
