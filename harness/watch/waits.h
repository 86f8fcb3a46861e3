// Which operation held up each recorded wait, and whether the thread had asked for it.
#pragma once

#include "watch/matching.h"

namespace rankle::watch {

struct Delay {
  const Process* process = nullptr;
  const Wait* wait = nullptr;
  Part behind;  // Empty if no unfinished operation explains the wait.
  bool needless = false;
  Time lost = 0;
};

// The longest first. Waits that ended are left out unless a late rank explains them.
std::vector<Delay> explain_waits(const Job& job, const Matching& matching);

std::string_view advice_for(std::string_view call);

}  // namespace rankle::watch
