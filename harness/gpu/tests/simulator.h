// Runs the GPU rules without the runtime: gpu/platform.h over coroutines and a seeded random scheduler.
#pragma once

#include <optional>

#include "gpu/process.h"

namespace rankle::gpu::tests {

struct Ending {
  bool hangs = false;  // A thread is blocked for ever, or has stalled.
  std::optional<trace::FindingKind> finding;
  std::string summary;
  uint64_t cause = 0;
};

// One schedule of `main`, in a fresh process in which CUDA is initialised. It goes on until nothing can run.
Ending simulate(uint64_t seed, uint32_t gpus, const std::function<void()>& main);

// For `main`: starts a host thread on the device.
void start_thread(int device, std::function<void()> body);

}  // namespace rankle::gpu::tests
