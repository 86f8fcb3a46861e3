#include "explorer/worker.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "explorer/adapter.h"

namespace rankle::explorer {
namespace {

using protocol::Report;
using trace::kMillisecond;
using world::Ending;

constexpr trace::Nanos kFirstNudge = 4 * kMillisecond;
constexpr trace::Nanos kLongestPause = 100 * kMillisecond;
constexpr uint32_t kTriesInPlace = 4;
constexpr uint64_t kRestoresThatPayOff = 16;

// A script that is shorter is run again in less time than a fork takes.
constexpr uint64_t kStepsWorthAFork = 20'000;
// The processes may be unable to freeze at the very end of a script.
constexpr uint64_t kStepsToFreezeIn = 64;
// A snapshot costs several times what the explorer sees of it: forks, page faults and exits follow.
constexpr int kPausePerCost = 30;
constexpr trace::Nanos kShortestPause = 25 * kMillisecond;

// For tests: a snapshot after each so many steps.
uint64_t forced_interval() {
  static const char* const steps = getenv("RANKLE_SNAPSHOT_EVERY");
  return steps == nullptr ? 0 : std::strtoull(steps, nullptr, 10);
}

}  // namespace

Worker::Worker(const Session& session, const Launch& launch)
    : session_(session), launch_(launch), output_(memfd_create("output", MFD_CLOEXEC)) {
  struct stat info {};
  if (fstat(output_.get(), &info) != 0 || fcntl(output_.get(), F_SETFL, O_APPEND) != 0) fail_to("capture the output");
  station().output_inode = info.st_ino;
  fill(world().set_up(), session, launch);
  world().next_order().strategy = launch.strategy;
  world().start(*reinterpret_cast<const search::Knowledge*>(protocol::kKnowledgeAddress));
}

void Worker::give_order(world::Mode mode, const trace::Choices& script, uint64_t index, bool hasty) {
  if (script.turns.size() > world::kMaxTurns || script.picks.size() > world::kMaxPicks) {
    throw trace::UsageError("the schedule is longer than rankle can run");
  }
  world::Order& order = world().next_order();
  order.mode = mode;
  order.hasty = hasty;
  order.index = index;
  order.pooled_turns = script.pooled_turns;
  order.script.turns.assign(script.turns);
  order.script.picks.assign(script.picks);
  std::sort(order.script.picks.begin(), order.script.picks.end(),
            [](const auto& a, const auto& b) { return std::tie(a.actor, a.ordinal) < std::tie(b.actor, b.ordinal); });
  script_steps_ = 0;
  for (const trace::Turn& turn : script.turns) {
    if (turn.steps >= trace::Turn::kEndless) break;  // No snapshot can lie beyond it.
    script_steps_ += turn.steps;
  }
  // They grow during a search.
  if (has_checkpoint() && world().settings().passed_races.size() != session_.options.passed_races.size())
    snapshots_->drop_all_but_checkpoint();
  world().set_up().passed_races.assign(session_.options.passed_races);
  station().last_index = index;
  station().passed_steps = 0;
}

void Worker::start(uint64_t checkpoint_at) {
  station().checkpoint_at = checkpoint_at;
  station().snapshot_at = protocol::kNever;
  keeper_ = std::make_unique<Keeper>(KeeperPlan{.program = session_.program,
                                                .shared = shared(),
                                                .shared_fd = memory_.fd(),
                                                .knowledge_fd = session_.knowledge_memory.fd(),
                                                .output_fd = output_.get(),
                                                .cpu = cpu(),
                                                .plain_scratch = fmt::format("{}/{:04}", session_.folder, launch_.id),
                                                .session_folder = session_.folder});
  await_report();
  if (station().report != Report::kFrozen || broken_) return;
  snapshots_.emplace(shared(), *keeper_, launch_.snapshot_bytes);
  if (snapshots_->add(checkpoint_at != protocol::kWhenSearchBegins)) return;
  station().report = Report::kBusy;
  snapshots_->thaw();
  await_report();
}

// A process that dies without going through the world would leave everybody waiting.
void Worker::check_pulse() {
  world::World& its = world();
  const uint64_t step = its.scene().step;
  for (const world::Process& process : its.processes()) {
    if (process.state != world::ProcessState::kRunning) continue;
    if (process.real_pid > 0 ? kill(process.real_pid, 0) == 0 : !has_checkpoint() || !snapshots_->is_dead()) continue;
    usleep(20'000);  // It may have been killed by a step that is still in progress.
    if (process.state != world::ProcessState::kRunning || its.scene().step != step || station().report != Report::kBusy)
      return;
    std::string message = raw_output();
    message = message.substr(0, message.find('\n'));
    if (step == 0) throw trace::UsageError(fmt::format("{} did not start: {}", session_.program.path, message));
    its.end(Ending::kLostControl,
            process.is_execing
                ? fmt::format("a program that was started could not be loaded: {}", message)
                : "a process died outside rankle's control: killed from outside, or out of memory or stack");
    broken_ = true;
    return;
  }
}

void Worker::provide_adapter() {
  protocol::AdapterRequest& request = station().adapter;
  const Adapter adapter = build_pytorch_adapter(request.text, session_.folder, [this] { return must_stop(); });
  if ((broken_ = must_stop())) return;
  request.built = adapter.error.empty();
  request.text[(request.built ? adapter.path : adapter.error).copy(request.text, sizeof request.text - 1)] = '\0';
  request.pending = 0;
  futex_wake(&request.pending);
}

void Worker::await_report() {
  world::World& its = world();
  trace::Nanos pause = kFirstNudge;
  for (uint64_t step = UINT64_MAX; station().report == Report::kBusy && !broken_;) {
    const uint64_t index = its.order().index;
    futex_wait(&station().report, static_cast<uint32_t>(Report::kBusy), pause);
    if (station().report != Report::kBusy) break;
    broken_ = must_stop();
    if (real_now() >= snapshot_due_) station().snapshot_at = 0;
    if (station().adapter.pending != 0 && !broken_) {
      provide_adapter();
      continue;
    }
    if (std::exchange(step, its.scene().step) != its.scene().step || index != its.order().index) {
      pause = kFirstNudge;
      continue;
    }
    pause = std::min(pause * 2, kLongestPause);
    check_pulse();
    const world::Process& running = its.processes()[its.actors()[its.current()].process];
    const bool in_program = running.state == world::ProcessState::kRunning && !running.is_tool && !running.is_execing;
    if (in_program && running.real_pid > 0 && !broken_) kill(running.real_pid, protocol::kNudgeSignal);
  }
}

void Worker::kill_schedule() {
  std::vector<Fd> dying;
  const auto end = [&](pid_t process) {
    dying.emplace_back(static_cast<int>(syscall(SYS_pidfd_open, process, 0)));
    kill(process, SIGKILL);
  };
  for (const world::Process& process : world().processes()) {
    if (process.state == world::ProcessState::kRunning && process.real_pid > 0) end(process.real_pid);
  }
  if (std::exchange(stays_, false)) end(station().staying_pid);
  // Their file locks and sockets must be gone before the next schedule starts.
  for (const Fd& process : dying) {
    pollfd gone{process.get(), POLLIN, 0};
    while (process.get() >= 0 && poll(&gone, 1, -1) < 0) {
    }
  }
}

Run Worker::outcome() const {
  Run run = outcome_of(world());
  if (broken_ && run.ending != Ending::kLostControl) run.ending = Ending::kRunning;
  return run;
}

Run Worker::run_once(world::Mode mode, const trace::Choices& script, uint64_t index) {
  give_order(mode, script, index, false);
  start(protocol::kNever);
  Run run = outcome();
  run.choices = choices();
  return run;
}

Run Worker::run_first(world::Mode mode) {
  give_order(mode, {}, 1, false);
  start(protocol::kWhenSearchBegins);
  if (has_checkpoint()) run_order();
  Run run = outcome();
  run.choices = choices();
  return run;
}

bool Worker::freeze(uint64_t step) {
  give_order(world::Mode::kGuide, {}, 0, false);
  start(step);
  return broken_ || has_checkpoint();  // If it is broken, every run says why.
}

// A search goes on from the end of its script again and again. The trials of the shrinker part anywhere.
void Worker::plan_snapshot() {
  station().snapshot_at = protocol::kNever;
  snapshot_due_ = trace::kForever;
  if (script_steps_ == 0 || !snapshots_->wants_more()) return;
  const uint64_t step = world().scene().step;
  // Both kinds of checkpoint lie at the beginning of the search or before it.
  const uint64_t end = (world().state().searching ? world().state().search_began_at : step) + script_steps_;
  if (forced_interval() != 0) {
    station().snapshot_at = step + forced_interval();
  } else if (world().order().mode == world::Mode::kSearch && script_steps_ >= kStepsWorthAFork / 10) {
    if (end >= step + 2 * kStepsToFreezeIn) station().snapshot_at = end - kStepsToFreezeIn;
  } else if (world().order().mode == world::Mode::kGuide) {
    snapshot_due_ = real_now() + std::max(kShortestPause, kPausePerCost * snapshot_cost_);
  }
}

void Worker::take_snapshot() {
  const trace::Nanos began = real_now();
  const bool is_kept = snapshots_->add();
  if (is_kept) snapshot_cost_ = real_now() - began;
  plan_snapshot();
  station().try_in_place = false;
  station().report = Report::kBusy;
  if (!is_kept) return snapshots_->thaw();
  // They are the snapshot's now, and may not be killed with the schedule.
  for (trace::ProcessId id = 0; id < world().processes().size(); ++id) world().note_real_pid(id, 0);
  snapshots_->fork();
}

// A process that restores itself always starts from the checkpoint.
bool Worker::is_better_forked() {
  // A survey patches the code.
  if (world().order().mode == world::Mode::kReplay || world().searcher().race_finder().is_on()) return true;
  if (script_steps_ == 0 || !snapshots_->wants_more()) return false;
  return forced_interval() != 0 || script_steps_ >= kStepsWorthAFork ||
         usual_seconds_ * trace::kSecond > kShortestPause;
}

// Setting up costs several forks' time, so it is given up for a program whose processes seldom stay for long.
void Worker::end_stay() {
  if (station().try_in_place)
    failures_in_place_ = station().restores >= kRestoresThatPayOff ? 0 : failures_in_place_ + 1;
  kill_schedule();
}

void Worker::run_order() {
  broken_ |= must_stop();  // `await_report` looks only during a schedule that takes long.
  if (broken_) return;
  const bool is_check = world().order().mode == world::Mode::kReplay;
  if (stays_ && is_better_forked()) is_check ? kill_schedule() : end_stay();
  if (stays_) {
    snapshots_->restore_files();
    station().report = Report::kBusy;
    ++station().again;
    futex_wake(&station().again);
  } else {
    snapshots_->restore(is_check);
    plan_snapshot();
    station().try_in_place = failures_in_place_ < kTriesInPlace && !is_better_forked() && !world().state().searching &&
                             snapshots_->is_clean() && station().snapshot_at == protocol::kNever && station().forks > 0;
    if (station().try_in_place) snapshot_due_ = trace::kForever;
    station().restores = 0;
    station().report = Report::kBusy;
    snapshots_->fork();
  }
  for (await_report(); station().report == Report::kFrozen && !broken_; await_report()) take_snapshot();
  snapshot_due_ = trace::kForever;
  stays_ = station().report == Report::kOverStays;
  if (!stays_ && !broken_) end_stay();
}

Run Worker::run(world::Mode mode, const trace::Choices& script, bool hasty) {
  give_order(mode, script, 0, hasty);
  const trace::Nanos began = real_now();
  run_order();
  const double seconds = static_cast<double>(real_now() - began) / trace::kSecond;
  usual_seconds_ = usual_seconds_ == 0 ? seconds : (3 * usual_seconds_ + seconds) / 4;
  Run run = outcome();
  run.choices = choices();
  return run;
}

Run Worker::go_on_at_random(const trace::Choices& start, uint64_t number, bool hasty) {
  give_order(world::Mode::kSearch, start, number, hasty);
  world().next_order().strategy = number % 2 == 0 ? search::Strategy::kRandom : search::Strategy::kPos;
  run_order();
  world().next_order().strategy = launch_.strategy;
  return outcome();
}

Batch Worker::search(uint64_t first, uint64_t last) {
  give_order(world::Mode::kSearch, {}, first, false);
  return run_batch(last);
}

Batch Worker::search_from(const trace::Choices& start, uint64_t index) {
  give_order(world::Mode::kSearch, start, index, false);
  return run_batch(index);
}

Batch Worker::run_batch(uint64_t last) {
  const uint64_t first = world().order().index;
  station().last_index = last;
  run_order();
  Batch batch{.first = first, .last = outcome()};
  batch.steps = station().passed_steps + batch.last.steps;
  if (batch.last.ending != Ending::kPass && !broken_) batch.last.choices = choices();
  return batch;
}

std::string Worker::raw_output() const {
  std::string text(4096, '\0');
  text.resize(std::max<ssize_t>(pread(output_.get(), text.data(), text.size(), 0), 0));
  return text;
}

}  // namespace rankle::explorer
