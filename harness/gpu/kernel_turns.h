// When a running kernel lets others run: after atomic and volatile accesses that they could see, and while it polls.
#pragma once

#include "gpu/memory.h"

namespace rankle::gpu {

class KernelTurns {
 public:
  explicit KernelTurns(Work& work) : work_(work) {}

  // For ptx::Launch. A kernel may make millions of such accesses, so it pauses only at the first of each kind.
  bool pauses_after(uint64_t address, bool writes);
  void pause();

  // After kWaiting or kSpinning. Returns by how much the kernel's clock has fallen behind.
  Nanos await_memory(const ptx::Result& result);
  // Ends the waits of the kernels that poll these bytes.
  void wake_watchers(std::span<const Range> written);

 private:
  enum Kind : uint8_t { kRead, kWrite, kWatchedWrite, kKinds };

  bool is_visible(uint64_t address);
  bool has_company() const;

  Work& work_;
  uint32_t pauses_[kKinds] = {};
  // These hold until it next gives way.
  std::optional<bool> has_company_;
  AllocationPtr last_used_;
};

}  // namespace rankle::gpu
