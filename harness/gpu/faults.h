// Where the faults of `--fault` strike.
#pragma once

#include "gpu/process.h"

namespace rankle::gpu {

// What happens to one rank's NCCL operation.
struct Strike {
  bool stuck = false;
  bool error = false;
  bool kill = false;
  Nanos delay = 0;
};

// How many operations of a communicator each fault has seen.
using FaultCounts = std::array<int32_t, decltype(world::Settings::faults)::capacity()>;

// `has_kind` says whether the operation is of a kind such as "allreduce".
Strike strike_operation(const Context& context, FaultCounts& counts,
                        const std::function<bool(std::string_view)>& has_kind);
bool allocation_fails(Context& context);

}  // namespace rankle::gpu
