#pragma once

#include <functional>

#include "explorer/phases.h"
#include "explorer/worker.h"

namespace rankle::explorer {

// Workers that are frozen at one checkpoint, and that share out the schedules of a round.
class Pool {
 public:
  Pool(const Session& session, Launch launch, uint64_t checkpoint)
      : session_(session), launch_(launch), checkpoint_(checkpoint) {}

  // Its launch has this id.
  static constexpr uint32_t kFirstWorker = 1;
  void adopt_first(std::unique_ptr<Worker> worker) { workers_.push_back(std::move(worker)); }
  Phases& phases() { return phases_; }
  // Starts workers until there are that many.
  void grow(uint32_t workers);
  Worker& first();
  std::vector<Worker*> workers() const;

  // Runs the schedules from `first` to `last`, and returns them in order. None is started above one that `ends_round`.
  // `on_progress` gets the number done so far.
  std::vector<Batch> run_round(uint64_t first, uint64_t last, const std::function<bool(const Run&)>& ends_round,
                               const std::function<void(uint64_t)>& on_progress);

 private:
  // Calls `job` for each worker from `first` on, each on that worker's core.
  void in_parallel(size_t first, const std::function<void(size_t)>& job);

  const Session& session_;
  Launch launch_;
  uint64_t checkpoint_;
  Phases phases_;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace rankle::explorer
