// Spreading a search over the phases of a long run. Most later schedules begin as an earlier one did, the *trunk*, and
// are searched from the start of one of its phases, where a worker keeps a snapshot.
#pragma once

#include "explorer/runner.h"

namespace rankle::explorer {

class Phases {
 public:
  // Takes a run that passed as the trunk, if the program's runs are costly enough.
  void offer(const Run& run);
  bool has_trunk() const { return trunk_.steps > 0; }
  bool begins_midway(uint64_t index) const;
  // The script of a schedule: empty if it is searched from the beginning.
  trace::Choices start_of(uint64_t index) const;

 private:
  Run trunk_;
};

}  // namespace rankle::explorer
