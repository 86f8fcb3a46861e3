// Median schedules to the first bug, for each strategy on each program of scenarios/corpus, beside plain reruns.
//
// Prints a Markdown table, and then each bug that the portfolio misses or needs over 3 times the best single strategy's
// schedules for. Exits with 1 if it misses one or reports a fix. All searches of a program share one worker, and a
// finding is neither shrunk nor explained, so this is much faster than the same searches through `rankle run`.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <map>
#include <utility>

#include "explorer/worker.h"

namespace rankle {
namespace {

using search::Strategy;

constexpr uint64_t kLimit = 1000;
constexpr double kMissed = INFINITY;
constexpr uint64_t kSeedsPerFix = 3;
constexpr unsigned kHangSeconds = 2;
constexpr Strategy kSingles[] = {Strategy::kRandom,    Strategy::kPct,   Strategy::kPos,     Strategy::kSurw,
                                 Strategy::kReadsFrom, Strategy::kPause, Strategy::kOvertake};

struct Options {
  uint64_t seeds = 20;
  uint64_t first_seed = 0;
  uint64_t reruns = kLimit;
  std::vector<std::string> names;
};

class Subject {
 public:
  Subject(const std::string& name, const char* form) : session_({{RANKLE_CORPUS, name, form}}, {}, {}) {
    explorer::Worker scout(session_, {});
    scout.run_once(world::Mode::kGuide, {}, 1);
    checkpoint_ = scout.world().state().last_clean_step;
    launch();
  }

  double schedules_to_finding(Strategy strategy, uint64_t seed) {
    constexpr uint64_t kWorthALaunch = 16;  // Schedules.
    session_.knowledge_memory.zero();
    explorer::Run run{.ending = world::Ending::kPass};
    for (bool relaunched = false; run.ending == world::Ending::kPass && run.index < kLimit;) {
      // A worker whose schedules often fail goes back to forking each one.
      if (run.index >= kWorthALaunch && !worker_->is_fast() && !std::exchange(relaunched, true)) launch();
      world::World& world = worker_->world();
      world.set_up().seed = seed;
      world.next_order().strategy = strategy;
      const uint64_t last = std::min(kLimit, search::round_end(run.index));
      while (run.ending == world::Ending::kPass && run.index < last) run = worker_->search(run.index + 1, last).last;
      search::Searcher* searcher = &world.searcher();
      search::learn(session_.knowledge(), {&searcher, 1});
    }
    if (run.ending == world::Ending::kPass) return kMissed;
    if (run.ending != world::Ending::kFinding) throw std::runtime_error("control was lost: " + run.summary);
    return static_cast<double>(run.index);
  }

  // Sorted. A single strategy is stopped once its median is known to be a miss.
  std::vector<double> sample(Strategy strategy, const Options& options) {
    std::vector<double> counts(options.seeds, kMissed);
    for (uint64_t seed = 0, misses = 0; seed < options.seeds; ++seed) {
      counts[seed] = schedules_to_finding(strategy, options.first_seed + seed);
      if (counts[seed] == kMissed && 2 * ++misses >= options.seeds && strategy != Strategy::kPortfolio) break;
    }
    std::sort(counts.begin(), counts.end());
    return counts;
  }

 private:
  void launch() {
    worker_.reset();
    worker_ = std::make_unique<explorer::Worker>(session_, explorer::Launch{});
    if (!worker_->freeze(checkpoint_)) throw std::runtime_error("the corpus does not start");
  }

  explorer::Session session_;
  uint64_t checkpoint_ = 0;
  std::unique_ptr<explorer::Worker> worker_;
};

double median(const std::vector<double>& sorted) {
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

bool fails_plainly(const std::string& name, const std::string& scratch) {
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("cannot fork");
  if (child == 0) {
    dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    setenv("TMPDIR", scratch.c_str(), 1);
    alarm(kHangSeconds);
    execl(RANKLE_CORPUS, RANKLE_CORPUS, name.c_str(), "bad", nullptr);
    _exit(127);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFSIGNALED(status);
}

// Estimated from the share of runs that fail or hang.
double median_reruns(const std::string& name, uint64_t most) {
  constexpr double kEnoughFailures = 5;
  const explorer::Session scratch({{RANKLE_CORPUS}}, {}, {});
  double failures = 0;
  uint64_t runs = 0;
  for (; runs < most && failures < kEnoughFailures; ++runs) {
    failures += fails_plainly(name, scratch.folder) ? 1 : 0;
  }
  return failures == 0 ? kMissed
                       : std::max(1.0, std::ceil(std::log(0.5) / std::log(1 - failures / static_cast<double>(runs))));
}

std::string cell(double count) { return count == kMissed ? " - |" : fmt::format(" {:g} |", count); }

// Prints the program's row, and returns whether the portfolio always finds the bug and never reports the fix.
bool measure(const std::string& name, const Options& options, std::string& remarks) {
  std::string row =
      fmt::format("| `{}` |", name) + (options.reruns > 0 ? cell(median_reruns(name, options.reruns)) : " |");
  Subject bug(name, "bad");
  double best = kMissed;
  for (const Strategy strategy : kSingles) {
    const double single = median(bug.sample(strategy, options));
    best = std::min(best, single);
    row += cell(single);
  }
  const std::vector<double> portfolio = bug.sample(Strategy::kPortfolio, options);
  fmt::print("{}{}{}\n", row, cell(median(portfolio)), cell(portfolio.back()));
  std::fflush(stdout);

  Subject fix(name, "ok");
  bool fix_passes = true;
  for (uint64_t seed = 0; seed < kSeedsPerFix; ++seed) {
    fix_passes &= fix.schedules_to_finding(Strategy::kPortfolio, options.first_seed + seed) == kMissed;
  }
  if (!fix_passes) remarks += name + ": a finding in the fix\n";
  if (portfolio.back() == kMissed) remarks += name + ": missed on some seed\n";
  if (median(portfolio) > 3 * best)
    remarks += fmt::format("{}: {:.1f} times the best\n", name, median(portfolio) / best);
  return fix_passes && portfolio.back() != kMissed;
}

std::vector<std::string> all_names() {
  std::vector<std::string> names;
  FILE* listing = popen("'" RANKLE_CORPUS "' --list", "r");
  for (char name[64]; listing != nullptr && std::fscanf(listing, "%63s %*s", name) == 1;) names.emplace_back(name);
  if (listing == nullptr || pclose(listing) != 0) throw std::runtime_error("cannot run " RANKLE_CORPUS);
  std::sort(names.begin(), names.end());
  return names;
}

Options parse(const std::vector<std::string>& words) {
  Options options;
  const std::map<std::string, uint64_t*> numbers = {
      {"--seeds", &options.seeds}, {"--first-seed", &options.first_seed}, {"--reruns", &options.reruns}};
  const std::vector<std::string> known = all_names();
  bool valid = true;
  for (size_t next = 0; next < words.size() && valid; ++next) {
    if (const auto number = numbers.find(words[next]); number != numbers.end()) {
      valid = ++next < words.size() && words[next].find_first_not_of("0123456789") == std::string::npos;
      if (valid) *number->second = std::stoull(words[next]);
    } else {
      valid = std::binary_search(known.begin(), known.end(), words[next]);
      options.names.push_back(words[next]);
    }
  }
  if (!valid || options.seeds == 0) {
    throw std::runtime_error("usage: search_benchmark [--seeds N] [--first-seed N] [--reruns N] [CORPUS_PROGRAM...]");
  }
  if (options.names.empty()) options.names = known;
  return options;
}

int run(const Options& options) {
  std::string heads = "| Program | plain |";
  std::string rule = "|---|--:|--:|--:|";
  for (const Strategy strategy : kSingles) {
    heads += fmt::format(" {} |", search::kStrategyNames[static_cast<int>(strategy)]);
    rule += "--:|";
  }
  fmt::print("{} portfolio | its worst seed |\n{}\n", heads, rule);
  std::string remarks;
  bool holds = true;
  for (const std::string& name : options.names) holds &= measure(name, options, remarks);
  fmt::print("\n{}", remarks);
  return holds ? 0 : 1;
}

}  // namespace
}  // namespace rankle

int main(int argc, char** argv) {
  try {
    return rankle::run(rankle::parse({argv + 1, argv + argc}));
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
