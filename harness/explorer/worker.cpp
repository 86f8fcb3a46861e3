#include "explorer/worker.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "explorer/adapter.h"
#include "protocol/station.h"

namespace rankle::explorer {
namespace {

using protocol::Report;
using trace::kMillisecond;
using world::Ending;

constexpr trace::Nanos kFirstNudge = 4 * kMillisecond;
constexpr trace::Nanos kLongestPause = 100 * kMillisecond;
constexpr uint32_t kTriesInPlace = 4;
constexpr uint64_t kSchedulesThatPayOff = 16;

template <size_t kSize>
void copy_text(char (&to)[kSize], const std::string& from) {
  if (from.size() >= kSize) throw trace::UsageError(fmt::format("this is too long: {}", from));
  from.copy(to, from.size());
}

void fill(world::Settings& settings, const Session& session, const Launch& launch) {
  const trace::RunOptions& options = session.options;
  settings.edition = options.edition;
  settings.seed = options.seed;
  settings.gpus = options.gpus;
  settings.ranks = options.ranks;
  settings.cpus = options.cpus;
  settings.stall_limit = options.stall_limit;
  settings.max_delay = options.max_delay;
  settings.max_steps = std::min(options.max_steps, launch.most_steps);
  settings.early_timeouts = options.early_timeouts;
  settings.spurious_wakeups = options.spurious_wakeups;
  settings.strict_gpu = options.strict_gpu;
  settings.opaque_kernels = options.opaque_kernels;
  settings.kernel_jitter = options.kernel_jitter;
  settings.torch_ptx = options.torch_ptx;
  settings.ignore_races = options.ignore_races;
  settings.sequential_atomics = options.sequential_atomics;
  settings.skip_launcher = options.skip_launcher;
  settings.control_builds = options.control_builds;
  settings.detailed = launch.detailed;
  settings.kernel_threads = launch.kernel_threads;
  settings.light = launch.light;
  settings.worker = launch.id;
  settings.stop_at = launch.stop_at;
  for (const std::string& fault : options.faults) settings.faults.push_back(trace::parse_fault(fault));
  settings.racy_sites.assign(options.racy_sites);
  copy_text(settings.python_packages, fmt::format("{}", fmt::join(options.python_packages, ",")));
  copy_text(settings.tools, fmt::format("{}", fmt::join(options.tools, ",")));
  copy_text(settings.real_paths, fmt::format("{}", fmt::join(options.real_paths, "\n")));
  copy_text(settings.empty_folders, fmt::format("{}", fmt::join(options.empty_folders, "\n")));
  copy_text(settings.absent_paths, fmt::format("{}", fmt::join(options.absent_paths, "\n")));
  copy_text(settings.session, session.folder);
  copy_text(settings.preload, session.program.preload);
  static std::atomic<uint32_t> launches;
  copy_text(settings.socket_prefix,
            fmt::format("rankle-{}-{:06}", session.folder.substr(session.folder.size() - 6), ++launches));
}

bool is_gone(pid_t pid) { return pid > 0 && kill(pid, 0) != 0; }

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
  world().set_up().passed_races.assign(session_.options.passed_races);  // They grow during a search.
  station().last_index = index;
  station().passed_steps = 0;
}

void Worker::start(uint64_t checkpoint_at) {
  station().checkpoint_at = checkpoint_at;
  keeper_ = std::make_unique<Keeper>(KeeperPlan{.program = session_.program,
                                                .shared = shared(),
                                                .shared_fd = memory_.fd(),
                                                .knowledge_fd = session_.knowledge_memory.fd(),
                                                .output_fd = output_.get(),
                                                .cpu = cpu(),
                                                .plain_scratch = fmt::format("{}/{:04}", session_.folder, launch_.id),
                                                .session_folder = session_.folder});
  await_report();
}

// A process that dies without going through the world would leave everybody waiting.
void Worker::check_pulse() {
  world::World& its = world();
  const uint64_t step = its.scene().step;
  for (const world::Process& process : its.processes()) {
    if (process.state != world::ProcessState::kRunning || !is_gone(process.real_pid)) continue;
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
  for (const world::Process& process : world().processes()) {
    if (process.state != world::ProcessState::kRunning || process.real_pid <= 0) continue;
    dying.emplace_back(static_cast<int>(syscall(SYS_pidfd_open, process.real_pid, 0)));
    kill(process.real_pid, SIGKILL);
  }
  // Their file locks and sockets must be gone before the next schedule starts.
  for (const Fd& process : dying) {
    pollfd gone{process.get(), POLLIN, 0};
    while (process.get() >= 0 && poll(&gone, 1, -1) < 0) {
    }
  }
}

Run Worker::outcome() const {
  const world::World& its = world();
  const world::Outcome& outcome = its.state().outcome;
  const bool cut_off = broken_ && outcome.ending != Ending::kLostControl;
  return {.ending = cut_off ? Ending::kRunning : outcome.ending,
          .kind = outcome.kind,
          .summary = std::string(its.journal().text(outcome.summary)),
          .cause = outcome.cause,
          .index = its.order().index,
          .trace_hash = its.state().trace_hash,
          .steps = its.scene().step,
          .first_choice = its.state().search_began_at,
          .preemptions = its.state().preemptions,
          .delay = its.state().delay};
}

trace::Choices Worker::choices() const {
  const world::Script& taken = world().taken();
  return {{taken.turns.begin(), taken.turns.end()}, {taken.picks.begin(), taken.picks.end()}};
}

Run Worker::run_once(world::Mode mode, const trace::Choices& script, uint64_t index) {
  give_order(mode, script, index, false);
  start(UINT64_MAX);
  Run run = outcome();
  run.choices = choices();
  return run;
}

bool Worker::freeze(uint64_t step) {
  give_order(world::Mode::kGuide, {}, 0, false);
  start(step);
  if (broken_) return true;  // Every run then says why.
  if (station().report != Report::kFrozen) return false;
  // Each fork fills in its own.
  for (trace::ProcessId id = 0; id < world().processes().size(); ++id) world().note_real_pid(id, 0);
  world().save(shared().checkpoint);
  scratch_.emplace(keeper_->scratch_folder());
  private_files_.emplace(keeper_->private_folder());
  station().files_changed = station().private_files_changed = false;
  return true;
}

void Worker::run_from_checkpoint() {
  broken_ |= must_stop();  // `await_report` looks only during a schedule that takes long.
  if (broken_) return;
  if (std::exchange(station().files_changed, false)) scratch_->restore();
  if (std::exchange(station().private_files_changed, false)) private_files_->restore();
  station().report = Report::kBusy;
  if (stays_) {
    ++station().again;
    futex_wake(&station().again);
  } else {
    world().restore(shared().checkpoint);
    station().try_in_place = failures_in_place_ < kTriesInPlace && world().order().mode == world::Mode::kSearch;
    ++station().forks;
    futex_wake(&station().forks);
  }
  await_report();
  stays_ = station().report == Report::kOverStays;
  if (stays_ || broken_) return;
  // Setting up costs several forks' time, so it is given up for a program whose schedules keep reaching the kernel.
  const bool paid_off = world().order().index - station().in_place_since >= kSchedulesThatPayOff;
  if (station().try_in_place) failures_in_place_ = paid_off ? 0 : failures_in_place_ + 1;
  kill_schedule();
}

Run Worker::run(world::Mode mode, const trace::Choices& script, bool hasty) {
  give_order(mode, script, 0, hasty);
  run_from_checkpoint();
  Run run = outcome();
  run.choices = choices();
  return run;
}

Run Worker::go_on_at_random(const trace::Choices& start, uint64_t number, bool hasty) {
  give_order(world::Mode::kSearch, start, number, hasty);
  world().next_order().strategy = number % 2 == 0 ? search::Strategy::kRandom : search::Strategy::kPos;
  run_from_checkpoint();
  world().next_order().strategy = launch_.strategy;
  return outcome();
}

Batch Worker::search(uint64_t first, uint64_t last) {
  give_order(world::Mode::kSearch, {}, first, false);
  station().last_index = last;
  run_from_checkpoint();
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
