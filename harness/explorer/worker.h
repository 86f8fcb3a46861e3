// One launch of the program, with its own world.
#pragma once

#include <memory>
#include <optional>

#include "explorer/keeper.h"
#include "explorer/runner.h"
#include "explorer/scratch.h"
#include "explorer/session.h"

namespace rankle::explorer {

struct Launch {
  uint32_t id = 0;
  search::Strategy strategy = search::Strategy::kPortfolio;
  bool detailed = false;
  bool kernel_threads = false;
  bool light = false;
  bool must_finish = false;  // It explains a finding, so only a second interrupt stops it.
  uint64_t stop_at = UINT64_MAX;
  uint64_t most_steps = UINT64_MAX;  // Below --max-steps.
};

// Schedules that followed one another. All but the last passed.
struct Batch {
  uint64_t first = 0;
  uint64_t steps = 0;
  Run last;  // Its choices are left out if it passed; see Worker::choices.
};

// A Run that ends as Ending::kRunning was cut off by the time limit or the user.
class Worker final : public Runner {
 public:
  Worker(const Session& session, const Launch& launch);

  // Runs the program from its start to its end. A worker does either this, once, or `freeze`.
  Run run_once(world::Mode mode, const trace::Choices& script, uint64_t index);

  // Runs the program up to a step of its start-up, from where it is then forked. False if it never got there.
  bool freeze(uint64_t step);
  Run run(world::Mode mode, const trace::Choices& script, bool hasty) override;
  // Follows `start`, and then makes random choices, which differ with `number`.
  Run go_on_at_random(const trace::Choices& start, uint64_t number, bool hasty);
  // Searches from `first`, and may go on up to `last`.
  Batch search(uint64_t first, uint64_t last);
  bool is_fast() const { return stays_; }

  trace::Choices choices() const;
  world::World& world() override { return shared().world; }
  const world::World& world() const { return shared().world; }
  protocol::Station& station() const { return shared().station; }
  const Keeper& keeper() const { return *keeper_; }
  const std::string& directory() const { return session_.program.command.directory; }
  bool must_stop() const override { return launch_.must_finish ? interrupts() > 1 : session_.must_stop(); }
  int cpu() const { return session_.cpus[launch_.id % session_.cpus.size()]; }
  // What went to the real standard output and error, past the runtime: the dynamic loader's messages.
  std::string raw_output() const;

 private:
  protocol::Shared& shared() const { return memory_.as<protocol::Shared>(); }
  void give_order(world::Mode mode, const trace::Choices& script, uint64_t index, bool hasty);
  void start(uint64_t checkpoint_at);
  void run_from_checkpoint();
  void await_report();
  void provide_adapter();
  void check_pulse();
  void kill_schedule();
  Run outcome() const;

  const Session& session_;
  Launch launch_;
  SharedMemory memory_{"rankle-world", sizeof(protocol::Shared)};
  Fd output_;
  std::optional<ScratchCopy> scratch_, private_files_;
  bool stays_ = false;   // A process waits to run the next schedule in place.
  bool broken_ = false;  // It was stopped in the middle of a schedule.
  uint32_t failures_in_place_ = 0;
  std::unique_ptr<Keeper> keeper_;
};

}  // namespace rankle::explorer
