// One launch of the program, with its own world.
#pragma once

#include <memory>
#include <optional>

#include "explorer/keeper.h"
#include "explorer/launch.h"
#include "explorer/runner.h"
#include "explorer/snapshots.h"

namespace rankle::explorer {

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

  // A worker starts the program once, with one of the next three. This runs it to its end.
  Run run_once(world::Mode mode, const trace::Choices& script, uint64_t index);
  // The same for schedule 1, but the beginning of the search becomes the checkpoint, if it can.
  Run run_first(world::Mode mode);
  // Runs it up to its checkpoint: a step of the start-up, or protocol::kWhenSearchBegins. False if it never got there.
  bool freeze(uint64_t step);
  bool has_checkpoint() const { return snapshots_ && snapshots_->has_checkpoint(); }

  // Mode::kReplay is a fork of the checkpoint, and so checks a run that was restored in any other way.
  Run run(world::Mode mode, const trace::Choices& script, bool hasty) override;
  // Follows `start`, and then makes random choices, which differ with `number`.
  Run go_on_at_random(const trace::Choices& start, uint64_t number, bool hasty);
  // Searches from `first`, and may go on up to `last`.
  Batch search(uint64_t first, uint64_t last);
  // Runs one schedule of the search, from where `start` ends.
  Batch search_from(const trace::Choices& start, uint64_t index);
  // Of the last few calls of `run`.
  double usual_seconds() const { return usual_seconds_; }
  bool is_fast() const { return stays_; }

  trace::Choices choices() const { return choices_of(world()); }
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
  Batch run_batch(uint64_t last);
  bool is_better_forked();
  void end_stay();
  void run_order();
  void plan_snapshot();
  void take_snapshot();
  void await_report();
  void provide_adapter();
  void check_pulse();
  void kill_schedule();
  Run outcome() const;

  const Session& session_;
  Launch launch_;
  SharedMemory memory_{"rankle-world", sizeof(protocol::Shared)};
  Fd output_;
  bool stays_ = false;   // A process waits to run the next schedule in place.
  bool broken_ = false;  // It was stopped in the middle of a schedule.
  uint32_t failures_in_place_ = 0;
  double usual_seconds_ = 0;
  uint64_t script_steps_ = 0;
  trace::Nanos snapshot_due_ = trace::kForever;
  trace::Nanos snapshot_cost_ = 0;
  std::unique_ptr<Keeper> keeper_;
  std::optional<Snapshots> snapshots_;
};

}  // namespace rankle::explorer
