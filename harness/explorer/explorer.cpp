// The search: a first schedule from the program's start, which leaves a checkpoint or shows where one can be, and then
// rounds of schedules from there.
#include "explorer/explorer.h"

#include <fmt/core.h>

#include <bit>
#include <set>

#include "explorer/atomics.h"
#include "explorer/divergence.h"
#include "explorer/exhaust.h"
#include "explorer/explain.h"
#include "explorer/inquiry.h"
#include "explorer/light_search.h"
#include "explorer/pool.h"
#include "explorer/replay.h"
#include "explorer/surveyor.h"

namespace rankle::explorer {
namespace {

using trace::Verdict;
using world::Ending;
using world::Mode;

bool passed(const Run& run) { return run.ending == Ending::kPass || run.ending == Ending::kBehindFault; }

bool has_stalls(const world::World& world) {
  const auto notes = world.journal().notes();
  return std::any_of(notes.begin(), notes.end(),
                     [](const world::Note& n) { return n.kind == world::NoteKind::kStall; });
}

bool is_race(const Run& run) {
  return run.ending == Ending::kFinding &&
         (run.kind == trace::FindingKind::kDataRace || run.kind == trace::FindingKind::kStreamRace);
}

class Search {
 public:
  Search(const trace::Command& command, const trace::RunOptions& run, const SearchOptions& options, std::string out)
      : session_(command, run, options.environment),
        options_(options),
        out_(std::move(out)),
        launch_{.strategy = options.strategy,
                .kernel_threads = options.kernel_threads,
                .snapshot_bytes = options.snapshot_mebibytes << 20} {
    result_.command = command.argv;
    if (options.time_limit != trace::kForever) session_.deadline = session_.began + options.time_limit;
  }

  trace::Result run() {
    run_first();
    if (options_.strategy == search::Strategy::kExhaustive) {
      run_exhaustively();
    } else {
      while (!over_ && result_.schedules < options_.schedules) run_round();
    }
    return conclude();
  }

 private:
  void run_first() {
    // Exhaustive search runs its own first schedule; this one only finds the checkpoint.
    const bool counts = options_.strategy != search::Strategy::kExhaustive;
    std::unique_ptr<Worker> worker = first_worker();
    first_ = worker->run_first(counts ? Mode::kSearch : Mode::kGuide);
    if (first_.ending != Ending::kRunning && widen_control(worker->world())) {
      worker.reset();
      return run_first();
    }
    const auto [older, newer] = worker->world().journal().output();
    if (options_.show_output) result_.output = std::string(older).append(newer);
    if (passed(first_) && says_no_test_ran(std::string(older).append(newer))) {
      result_.reason = "the program ran no test; check its filter";
      over_ = true;
    }
    if (!worker->keeper().has_namespace()) {
      remarks_.insert("There are no mount namespaces here, so TMPDIR differs between runs.");
    }
    if (first_.ending != Ending::kRunning) outputs_ = Outputs(session_, *worker);
    may_be_light_ =
        worker->station().has_thread_sanitizer && worker->world().processes().size() == 1 && !launch_.kernel_threads;
    const std::set<trace::Gap> known_gaps = gaps_;
    collect({worker.get()});
    if (!counts) gaps_ = known_gaps;  // The proof's own schedules leave out less.
    if (passed(first_) && has_stalls(worker->world())) stalling_ = first_.choices;
    start_pool(std::move(worker));
    if (passed(first_)) pool_->phases().offer(first_);
    if (counts || first_.ending == Ending::kRunning) account({.first = 1, .steps = first_.steps, .last = first_});
    adopt_racy_sites();
    survey(counts ? 2 : 8);
  }

  std::unique_ptr<Worker> first_worker() const {
    Launch launch = launch_;
    launch.id = Pool::kFirstWorker;
    return std::make_unique<Worker>(session_, launch);
  }

  void start_pool(std::unique_ptr<Worker> first) {
    checkpoint_ = first->has_checkpoint() ? protocol::kWhenSearchBegins : first->world().state().last_clean_step;
    pool_.emplace(session_, launch_, checkpoint_);
    // The notes of an exhaustive search are to be those of its own schedules.
    if (first->has_checkpoint() && options_.strategy != search::Strategy::kExhaustive)
      pool_->adopt_first(std::move(first));
  }

  // Whether the first schedule showed that more must be controlled, or that it ended at a race which is suppressed.
  bool widen_control(const world::World& world) {
    trace::RunOptions& options = session_.options;
    if (world.state().launchers > 0) return options.skip_launcher = false, true;
    if (world.state().build_ran_program && !options.control_builds) return options.control_builds = true;
    return is_race(first_) && is_suppressed(first_) && go_past(first_);
  }

  bool is_suppressed(const Run& run) {
    if (options_.suppressions.empty()) return false;
    const auto [entry, is_new] = suppressed_.try_emplace(run.cause);
    if (!is_new) return entry->second;
    const Replayed replayed = replay_in_detail(session_, launch_, Mode::kReplay, run.choices);
    if (replayed.run.ending != Ending::kFinding) return false;
    for (const Suppression& suppression : options_.suppressions) {
      if (!suppression.matches(replayed.finding)) continue;
      gaps_.insert({fmt::format("{} suppressed a {}{}: {}", suppression.text(), name_of(run.kind),
                                is_race(run) ? "" : ", where its schedules ended", replayed.finding.summary)});
      return entry->second = true;
    }
    return false;
  }

  // Later schedules go on past this race.
  bool go_past(const Run& run) {
    std::vector<uint64_t>& races = session_.options.passed_races;
    const bool is_new = std::find(races.begin(), races.end(), run.cause) == races.end();
    if (!is_new || races.size() == trace::kMostPassedRaces) return false;
    races.push_back(run.cause);
    return true;
  }

  void run_round() {
    consider_light_search();
    const uint64_t done = result_.schedules;
    const uint64_t last =
        std::min(options_.schedules, done + search::round_end(done - restarted_at_) - (done - restarted_at_));
    const uint64_t jobs = options_.jobs != 0 ? options_.jobs : session_.cpus.size();
    (light_ ? light_->pool() : *pool_).grow(std::min({jobs, options_.schedules - done, 2 * done}));
    if (done == 1 && restarted_at_ == 0 && passed(first_) && !first_repeats()) return;

    // A sample is run again, each time the count has doubled, to see that control holds.
    const bool samples = std::bit_width(last) != std::bit_width(done);
    light_ ? run_light_schedules(last, samples) : run_schedules(last, samples);
    adopt_racy_sites();
    // Code that races may have more races on paths that few schedules take.
    constexpr uint64_t kMostSurveysInARound = 16;
    constexpr uint64_t kSchedulesSurveyedOften = 256;
    if (!racy_sites_.empty() && last - restarted_at_ <= kSchedulesSurveyedOften) {
      survey(std::min((last - done) / 4 + 1, kMostSurveysInARound));
    } else if (std::bit_width(last) > std::bit_width(done) && done > 2) {
      survey(1);
    }
  }

  bool ends_round(const Run& run) const {
    const auto known = suppressed_.find(run.cause);
    const bool goes_on = options_.keep_going || (known != suppressed_.end() && known->second);
    return !passed(run) && !(run.ending == Ending::kFinding && goes_on && !is_race(run));
  }

  std::vector<Batch> run_in(Pool& pool, uint64_t last, const std::function<bool(const Run&)>& stops) {
    const uint64_t done = result_.schedules;
    std::vector<Batch> batches =
        pool.run_round(done + 1, last, stops, [&](uint64_t more) { report_progress(done + more); });
    collect(pool.workers());
    return batches;
  }

  void account(const std::vector<Batch>& batches) {
    for (const Batch& batch : batches) {
      if (!over_) account(batch);
    }
  }

  void run_schedules(uint64_t last, bool samples) {
    const std::vector<Batch> batches = run_in(*pool_, last, std::bind_front(&Search::ends_round, this));
    std::optional<Run> sample;
    for (Worker* worker : pool_->workers()) {
      if (!samples || batches.back().last.index != worker->world().order().index) continue;
      sample = batches.back().last;
      sample->choices = worker->choices();
      if (!stalling_ && passed(*sample) && has_stalls(worker->world())) stalling_ = sample->choices;
    }
    account(batches);
    for (const Batch& batch : batches) midway_schedules_ += pool_->phases().begins_midway(batch.first) ? 1 : 0;
    if (!over_ && sample && passed(*sample) &&
        repeats(*sample, pool_->first().run(Mode::kReplay, sample->choices, false)))
      pool_->phases().offer(*sample);
  }

  // Most races show in the first schedules, and a short search would not repay another start-up.
  void consider_light_search() {
    constexpr uint64_t kJudgedFirst = 48;
    const uint64_t done = result_.schedules;
    if (!may_be_light_ || light_ || done - restarted_at_ < kJudgedFirst || options_.schedules < 2 * done) return;
    light_ = LightSearch::start(session_, launch_, checkpoint_, pool_->first());
    may_be_light_ = light_ != nullptr;
    if (light_) start_afresh();
  }

  void run_light_schedules(uint64_t last, bool samples) {
    // The round goes on past a suspect, so that what is learnt does not depend on the workers' speed.
    std::vector<Batch> batches =
        run_in(light_->pool(), last, [](const Run& run) { return run.ending == Ending::kRunning; });
    may_be_light_ = light_->judge(batches, samples, std::bind_front(&Search::ends_round, this), gaps_);
    take_notes(pool_->first());
    light_schedules_ += batches.back().last.index - result_.schedules;
    account(batches);
    if (may_be_light_) return;
    light_.reset();
    start_afresh();
  }

  // The strategies' sites and objects are others from here on.
  void start_afresh() {
    result_.distinct = std::max<uint64_t>(result_.distinct, session_.knowledge().distinct);
    session_.knowledge_memory.zero();
    restarted_at_ = result_.schedules;
  }

  void run_exhaustively() {
    if (over_) return;
    const size_t races = session_.options.passed_races.size();
    const Exhaustion exhaustion = exhaust(pool_->first(), options_.preemption_bound, [&](Run run) {
      run.index = result_.schedules + 1;
      account({.first = run.index, .steps = run.steps, .last = run}, true);
      report_progress(result_.schedules);
      return !over_ && result_.schedules <= options_.schedules && session_.options.passed_races.size() == races &&
             (unexplained_.empty() || !is_race(unexplained_.back()));
    });
    take_notes(pool_->first());
    for (const Run& run : std::exchange(unexplained_, {})) explain(run);
    // Schedules that go on past a race are another tree.
    if (!over_ && session_.options.passed_races.size() > races && result_.schedules < options_.schedules)
      return run_exhaustively();
    for (trace::Gap& gap : unseen_atomics(pool_->first())) gaps_.insert(std::move(gap));
    result_.schedules = std::min(result_.schedules, options_.schedules);
    const bool has_gap = std::any_of(gaps_.begin(), gaps_.end(), [](const auto& gap) { return gap.could_hide_bug; });
    result_.exhaustive = exhaustion.complete && result_.reason.empty() && !has_gap;
    if (exhaustion.complete && has_gap && result_.findings.empty()) {
      remarks_.insert("Every order of the scheduling points was run, but what was not searched makes this no proof.");
    }
    result_.distinct = exhaustion.distinct;
    result_.still_growing = !exhaustion.complete;
    remarks_.insert(exhaustion.assumptions.begin(), exhaustion.assumptions.end());
    if (!exhaustion.complete && result_.findings.empty()) {
      remarks_.insert(
          "The exhaustive search was not complete, so this is no proof. Raise --schedules or --time-limit.");
    }
  }

  void take_notes(const Worker& worker) {
    const world::Journal& journal = worker.world().journal();
    for (const world::TextId remark : journal.remarks_ever()) remarks_.emplace(journal.text(remark));
    for (trace::Gap& gap : unsearched_in(worker.world())) gaps_.insert(std::move(gap));
    faults_struck_ |= worker.station().faults_struck;
    racy_sites_.insert(worker.station().racy_sites.begin(), worker.station().racy_sites.end());
  }

  void collect(const std::vector<Worker*>& workers) {
    std::vector<search::Searcher*> searchers;
    for (Worker* worker : workers) {
      searchers.push_back(&worker->world().searcher());
      take_notes(*worker);
      shares_memory_ |= worker->station().shares_memory;
    }
    search::learn(session_.knowledge(), searchers);
  }

  // New scheduling points open new paths, so it goes on for a while if it finds some.
  void survey(uint32_t count) {
    constexpr uint32_t kMostInARow = 4;
    for (uint32_t times = 0; times < kMostInARow && shares_memory_; ++times) {
      if (over_ || result_.schedules >= options_.schedules || session_.must_stop()) return;
      surveyor_.survey(session_, launch_, checkpoint_, count, racy_sites_);
      if (!adopt_racy_sites()) return;
    }
  }

  // New scheduling points make it another program to the strategies, so the search starts afresh.
  bool adopt_racy_sites() {
    std::vector<uint64_t>& sites = session_.options.racy_sites;
    racy_sites_.insert(sites.begin(), sites.end());
    if (over_ || racy_sites_.size() == sites.size()) return false;
    if (const uint32_t most = decltype(world::Settings::racy_sites)::capacity(); racy_sites_.size() > most) {
      gaps_.insert({fmt::format("More than {} instructions raced, and not all became scheduling points.", most)});
      return false;
    }
    sites.assign(racy_sites_.begin(), racy_sites_.end());
    surveyor_.reset();
    light_.reset();
    pool_.reset();
    std::unique_ptr<Worker> worker = first_worker();
    worker->run_first(Mode::kGuide);
    start_pool(std::move(worker));
    start_afresh();
    stalling_.reset();
    return true;
  }

  void account(const Batch& batch, bool explain_later = false) {
    const Run& run = batch.last;
    result_.schedules = run.ending == Ending::kRunning ? run.index - 1 : run.index;
    result_.steps += batch.steps;
    result_.behind_fault += run.ending == Ending::kBehindFault ? 1 : 0;
    if (passed(run)) return;
    if (run.ending == Ending::kWrongSetUp) throw trace::UsageError(run.summary);
    if (run.ending == Ending::kFinding && is_suppressed(run)) {
      if (is_race(run)) go_past(run);
      return;
    }
    over_ = run.ending != Ending::kFinding || !options_.keep_going;
    if (run.ending == Ending::kFinding) {
      if (++occurrences_[run.cause] > 1) return;
      explain_later ? unexplained_.push_back(run) : explain(run);
    } else if (run.steps > session_.options.max_steps) {
      result_.reason = run.summary;  // A run in detail would say no more.
    } else if (run.ending != Ending::kRunning) {
      const Replayed replayed = replay_in_detail(session_, launch_, Mode::kGuide, run.choices);
      result_.reason = replayed.run.summary == run.summary ? reason_for(replayed) : run.summary;
    }
  }

  // In another launch of the program, so that the start-up is compared too.
  bool first_repeats() {
    const std::vector<Worker*> workers = pool_->workers();
    if (workers.size() == 1 && checkpoint_ == protocol::kWhenSearchBegins)
      return repeats(first_, Worker(session_, launch_).run_once(Mode::kReplay, first_.choices, 1));
    return repeats(first_, workers.back()->run(Mode::kReplay, first_.choices, false));
  }

  bool repeats(const Run& run, const Run& again) {
    if (again.ending == Ending::kRunning || (again.ending == run.ending && again.trace_hash == run.trace_hash))
      return true;
    const std::string reason = explain_divergence(session_, launch_, run.choices);
    if (!interrupted()) result_.reason = reason;
    over_ = true;
    return false;
  }

  void explain(const Run& found) {
    Inquiry inquiry = inquire(
        session_, launch_, [&]() -> Worker& { return pool_->first(); }, options_, found, out_);
    if (inquiry.was_cut_short)
      remarks_.insert("Shrinking ended at --shrink-limit, so another run may report other steps.");
    if (!inquiry.trouble.empty()) {
      result_.reason = inquiry.trouble;
      over_ = true;
      return;
    }
    if (is_race(found) && options_.keep_going) go_past(found);
    if (result_.findings.empty()) outputs_ = std::move(inquiry.outputs);
    result_.findings.push_back(std::move(inquiry.finding));
    causes_.push_back(found.cause);
  }

  void report_progress(uint64_t schedules) {
    if (!options_.on_progress) return;
    trace::Result progress{.schedules = schedules, .steps = result_.steps, .seconds = session_.seconds()};
    progress.distinct = options_.strategy == search::Strategy::kExhaustive ? schedules : session_.knowledge().distinct;
    progress.findings.resize(result_.findings.size());
    options_.on_progress(progress);
  }

  trace::Result conclude() {
    light_.reset();
    pool_.reset();
    surveyor_.reset();
    result_.interrupted = interrupted();
    if (!result_.findings.empty()) result_.output.clear();
    if (result_.reason.empty() && result_.interrupted)
      result_.reason = fmt::format("interrupted after {} schedules", result_.schedules);
    if (result_.reason.empty() && result_.schedules == 0) result_.reason = "no schedule ended within the time limit";
    result_.verdict = !result_.findings.empty() ? Verdict::kFail
                      : result_.reason.empty()  ? Verdict::kPass
                                                : Verdict::kInconclusive;
    for (size_t i = 0; i < causes_.size(); ++i) result_.findings[i].occurrences = occurrences_[causes_[i]];
    if (options_.strategy != search::Strategy::kExhaustive) {
      result_.distinct =
          std::max<uint64_t>({result_.distinct, session_.knowledge().distinct, result_.schedules > 0 ? 1U : 0U});
      result_.still_growing = session_.knowledge().last_new_at > result_.schedules - result_.schedules / 10 - 1;
    }
    if (result_.verdict == Verdict::kPass && stalling_) {
      trace::Finding stalls = replay_in_detail(session_, launch_, Mode::kGuide, *stalling_).finding;
      stalls.steps.clear();
      if (!stalls.stalls.empty()) result_.short_stalls = std::move(stalls);
    }
    if (light_schedules_ > 0) {
      remarks_.insert(fmt::format(
          "{} schedules ran under rankle's own race check, and ThreadSanitizer judged those that it suspected.",
          light_schedules_));
    }
    if (midway_schedules_ > 0) {
      remarks_.insert(fmt::format("{} schedules began as an earlier one did, and were searched from a later phase on.",
                                  midway_schedules_));
    }
    const std::vector<std::string>& faults = session_.options.faults;
    for (size_t i = 0; i < faults.size() && result_.verdict == Verdict::kPass; ++i) {
      if ((faults_struck_ >> i & 1) == 0)
        remarks_.insert(fmt::format("The fault {} never struck, so this pass says nothing about it.", faults[i]));
    }
    for (const trace::Finding& finding : result_.findings) {
      for (const std::string& note : finding.notes) remarks_.erase(note);
    }
    for (std::string& sentence : outputs_.deliver()) remarks_.insert(std::move(sentence));
    result_.notes.assign(remarks_.begin(), remarks_.end());
    result_.unsearched.assign(gaps_.begin(), gaps_.end());
    result_.seconds = session_.seconds();
    return std::move(result_);
  }

  Session session_;
  const SearchOptions& options_;
  std::string out_;
  Launch launch_;
  std::optional<Pool> pool_;
  std::unique_ptr<LightSearch> light_;
  Surveyor surveyor_;
  Run first_;
  Outputs outputs_;  // Of the first finding, or else of the first schedule.
  uint64_t checkpoint_ = 0;
  uint64_t restarted_at_ = 0;
  uint64_t light_schedules_ = 0;
  uint64_t midway_schedules_ = 0;
  uint32_t faults_struck_ = 0;
  bool over_ = false;
  bool shares_memory_ = false;
  bool may_be_light_ = false;
  trace::Result result_;
  std::set<std::string> remarks_;
  std::set<trace::Gap> gaps_;
  std::set<uint64_t> racy_sites_;
  std::map<uint64_t, uint64_t> occurrences_;  // By cause.
  std::map<uint64_t, bool> suppressed_;       // By cause.
  std::vector<uint64_t> causes_;              // Of result_.findings.
  std::vector<Run> unexplained_;              // Shrinking them would disturb the exhaustive search's worker.
  std::optional<trace::Choices> stalling_;    // A passing schedule with needless waits under the limit.
};

}  // namespace

trace::Result explore(const trace::Command& command, const trace::RunOptions& run, const SearchOptions& search,
                      const std::string& out) {
  return Search(command, run, search, out).run();
}

}  // namespace rankle::explorer
