// Native stacks at the price of a few loads.
//
// Unwinding takes microseconds, so it is done once per path. The cache keeps where on the stack each return address
// was found. A later call is on the same path if all of them are still there.
#pragma once

#include "watch/recorder/recorder.h"

namespace rankle::watch {

// Belongs to one thread.
class StackCache {
 public:
  // The number of the caller's stack in Ring::stacks.
  uint64_t take(Ring& ring, Caller caller);

 private:
  struct Path {
    Caller caller;
    uint64_t number;
    uint32_t depth;
    const uint64_t* slots[kMaxFrames];
    StackRecord stack;

    bool is_current(Caller now) const;
    void unwind(Ring& ring);
  };

  static constexpr uint32_t kSets = 16;
  static constexpr uint32_t kWays = 16;

  Path paths_[kSets][kWays];
  uint32_t misses_;
};

}  // namespace rankle::watch
