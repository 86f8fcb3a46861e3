// Trying a finding's window on a program that has changed since, as a fixed one has. Step numbers no longer fit, so the
// window is known by its two threads and the functions that they were in.
#pragma once

#include "explorer/replay.h"

namespace rankle::explorer {

std::optional<trace::Window> window_of(const trace::Finding& finding);

struct WindowTrial {
  std::string sentence;  // What was tried, and with what result.
  std::optional<trace::Choices> failing;
};

// `guided` is a passing run, in detail, that followed the old schedule where it could.
WindowTrial try_window(const Session& session, const Launch& launch, const trace::Window& window,
                       const Replayed& guided);

}  // namespace rankle::explorer
