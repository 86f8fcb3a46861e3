#include "explorer/pool.h"

#include <sched.h>

#include <algorithm>
#include <mutex>
#include <thread>

namespace rankle::explorer {

void Pool::in_parallel(size_t first, const std::function<void(size_t)>& job) {
  std::vector<std::exception_ptr> errors(workers_.size());
  {
    std::vector<std::jthread> threads;
    for (size_t id = first; id < workers_.size(); ++id) {
      threads.emplace_back([&, id] {
        cpu_set_t cpus{};
        CPU_SET(session_.cpus[(id + kFirstWorker) % session_.cpus.size()], &cpus);
        sched_setaffinity(0, sizeof cpus, &cpus);
        try {
          job(id);
        } catch (...) {
          errors[id] = std::current_exception();
        }
      });
    }
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

void Pool::grow(uint32_t workers) {
  const size_t started = workers_.size();
  if (workers <= started) return;
  workers_.resize(workers);
  in_parallel(started, [&](size_t id) {
    Launch launch = launch_;
    launch.id = static_cast<uint32_t>(id) + kFirstWorker;
    // A start-up that differs from the first run's may never reach the checkpoint. Step 0 is always reached.
    for (const uint64_t step : {checkpoint_, uint64_t{0}}) {
      workers_[id].reset();
      workers_[id] = std::make_unique<Worker>(session_, launch);
      if (workers_[id]->freeze(step)) return;
    }
    throw trace::UsageError("the program ended before its first step");
  });
}

Worker& Pool::first() {
  grow(1);
  return *workers_[0];
}

std::vector<Worker*> Pool::workers() const {
  std::vector<Worker*> list;
  list.reserve(workers_.size());
  for (const auto& worker : workers_) list.push_back(worker.get());
  return list;
}

std::vector<Batch> Pool::run_round(uint64_t first, uint64_t last, const std::function<bool(const Run&)>& ends_round,
                                   const std::function<void(uint64_t)>& on_progress) {
  std::mutex mutex;
  std::vector<Batch> batches;
  uint64_t next = first;
  uint64_t done = 0;
  in_parallel(0, [&](size_t id) {
    Worker& worker = *workers_[id];
    std::unique_lock lock(mutex);
    while (next <= last) {
      // Shares shrink towards the end of the round, so that the workers finish together.
      const uint64_t share =
          worker.is_fast() && !phases_.has_trunk() ? (last - next) / (2 * workers_.size() - 1) + 16 : 1;
      uint64_t from = next;
      const uint64_t to = std::min(last, from + share - 1);
      for (next = to + 1; from <= std::min(to, last);) {
        lock.unlock();
        Batch batch = phases_.has_trunk() ? worker.search_from(phases_.start_of(from), from) : worker.search(from, to);
        lock.lock();
        done += batch.last.index + 1 - from;
        from = batch.last.index + 1;
        if (ends_round(batch.last)) last = std::min(last, batch.last.index);
        batches.push_back(std::move(batch));
        on_progress(done);
      }
    }
  });
  std::erase_if(batches, [&](const Batch& batch) { return batch.first > last; });
  std::sort(batches.begin(), batches.end(), [](const Batch& a, const Batch& b) { return a.first < b.first; });
  return batches;
}

}  // namespace rankle::explorer
