// Learning which instructions of a plain build use shared memory. See runtime/core/survey.h.
#pragma once

#include <set>

#include "explorer/worker.h"

namespace rankle::explorer {

class Surveyor {
 public:
  // Runs that many surveys, of schedules that it has not surveyed yet, and adds what they find to `sites`.
  void survey(const Session& session, Launch launch, uint64_t checkpoint, uint32_t count, std::set<uint64_t>& sites);
  // The session's scheduling points have changed.
  void reset() { worker_.reset(); }

 private:
  std::unique_ptr<Worker> worker_;  // Its own, since a survey would end a process that is restored in place.
  uint64_t surveys_ = 0;
};

}  // namespace rankle::explorer
