// The reported hang: each rank issues an all-to-all, and then tunes a kernel that needs nothing from it.
#pragma once

#include "fixtures/autotuner/autotuner.h"
#include "scenarios/autotuner/communicator.h"

namespace scenarios {

// data[i] *= factor, in three configurations.
fixtures::autotuner::Kernel scale_kernel();

// Compiles the candidates into the cache, as an earlier job would have. Done before the first thread starts, it costs
// rankle once for a whole search. The pool still runs precompile_config for each, and loads it.
void warm_kernel_cache();

// One rank's work, with its device current. Throws if a result is wrong. Returns whether the all-to-all finished.
bool tune_behind_all_to_all(fixtures::autotuner::Variant variant, Communicator& communicator);

}  // namespace scenarios
