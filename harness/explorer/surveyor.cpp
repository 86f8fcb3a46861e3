#include "explorer/surveyor.h"

namespace rankle::explorer {

void Surveyor::survey(const Session& session, Launch launch, uint64_t checkpoint, uint32_t count,
                      std::set<uint64_t>& sites) {
  // Each needless point multiplies the length of a proof, which says itself that it does not cover atomics.
  const bool proves = launch.strategy == search::Strategy::kExhaustive;
  if (worker_ == nullptr) {
    constexpr uint32_t kBeyondThePool = 9999;
    launch.id = kBeyondThePool;
    if (proves) launch.strategy = search::Strategy::kPos;
    worker_ = std::make_unique<Worker>(session, launch);
    if (!worker_->freeze(checkpoint)) return reset();
  }
  search::RaceFinder& finder = worker_->world().searcher().race_finder();
  for (; count > 0; --count) {
    finder.turn_on(!proves);
    ++surveys_;
    worker_->search(surveys_, surveys_);
    sites.insert(finder.sites().begin(), finder.sites().end());
  }
  if (!proves) sites.insert(worker_->station().racy_sites.begin(), worker_->station().racy_sites.end());
}

}  // namespace rankle::explorer
