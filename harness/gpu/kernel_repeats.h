// Spares the interpreter a long launch that is repeated, as benchmarks and autotuners repeat theirs.
//
// What a kernel does follows from its launch and the bytes that it reads. The first run shows which bytes those are,
// and the second keeps them with what it writes. A later launch that finds the same bytes gets the same writes,
// accesses and duration, so no program can tell.
#pragma once

#include "gpu/memory.h"

namespace rankle::gpu {

class RepeatedLaunch {
 public:
  // `launch` must outlive it.
  RepeatedLaunch(const ptx::Kernel& kernel, const ptx::Launch& launch);

  // Before the kernel runs. If this gives a result, the writes have been made.
  std::optional<ptx::Result> replay();
  // After each of its runs otherwise.
  void learn(const ptx::Result& result);

 private:
  bool is_usable(std::span<const Range> ranges) const;

  const ptx::Launch& launch_;
  std::string key_;
  std::optional<std::string> inputs_;  // What lay in the bytes that the last such launch read.
  bool is_first_run_ = true;
};

}  // namespace rankle::gpu
