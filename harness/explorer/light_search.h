// The search of a ThreadSanitizer build without the sanitizer, which is many times as fast. See
// runtime/adapters/sanitizers/light. The real one judges each schedule that is no clean pass, and a sample of the rest.
#pragma once

#include <set>

#include "explorer/pool.h"
#include "trace/finding.h"

namespace rankle::explorer {

class LightSearch {
 public:
  // `judge` has the sanitizer. Null if the program does not take the same steps without it, or is suspect at once.
  static std::unique_ptr<LightSearch> start(const Session& session, Launch launch, uint64_t checkpoint, Worker& judge);

  LightSearch(const Session& session, const Launch& launch, uint64_t checkpoint, Worker& judge)
      : pool_(session, launch, checkpoint), judge_(judge) {}

  Pool& pool() { return pool_; }

  // Puts the judge's runs in the place of those that need one, and of the last if `samples`. It drops the batches after
  // one that `ends_round`. False if the search must go on with the sanitizer.
  bool judge(std::vector<Batch>& batches, bool samples, const std::function<bool(const Run&)>& ends_round,
             std::set<trace::Gap>& gaps);

 private:
  Pool pool_;
  Worker& judge_;
  uint64_t schedules_ = 0;
  uint64_t judged_ = 0;
};

}  // namespace rankle::explorer
