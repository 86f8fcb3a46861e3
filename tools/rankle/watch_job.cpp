// Starts a job with the watcher preloaded, looks at its rings now and then, and writes the reports.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "explorer/explorer.h"
#include "explorer/symbolizer.h"
#include "explorer/system.h"
#include "reports/reports.h"
#include "reports/story.h"
#include "reports/words.h"
#include "tools/rankle/watch.h"
#include "tools/rankle/watch_process.h"
#include "watch/analysis.h"
#include "watch/folder.h"

namespace rankle::tools {
namespace {

using trace::Result;
using watch::Time;

// A ring on a network file system is written out only every so often.
constexpr int kTicksOfSilence = 20;
constexpr int kLockAttempts = 600;

Time now() { return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count(); }

void print(const std::string& text) { std::fwrite(text.data(), 1, text.size(), stderr); }

void preload_watcher(const WatchOptions& options, Time session) {
  const std::string library = explorer::library_folder() + "/librankle_watch.so";
  if (access(library.c_str(), R_OK) != 0) {
    throw trace::UsageError("this rankle was built without the CUDA toolkit and nccl.h, which `rankle watch` needs");
  }
  const char* others = std::getenv("LD_PRELOAD");
  setenv("LD_PRELOAD", (others && *others ? library + ":" + others : library).c_str(), 1);
  setenv(watch::kOutVariable, std::filesystem::absolute(options.out).c_str(), 1);
  setenv(watch::kLimitVariable, std::to_string(options.stall_limit).c_str(), 1);
  setenv(watch::kSessionVariable, std::to_string(session).c_str(), 1);
}

class Watch {
 public:
  Watch(const WatchOptions& options, Time session)
      : options_(options), session_(session), job_(options.argv, options.end_on_stall) {}

  int run() {
    const int verdict = follow();
    if (!options_.job_status) return verdict;
    constexpr int kSignalled = 128;  // As a shell gives it.
    const int status = job_.status().value_or(SIGKILL);
    return WIFEXITED(status) ? WEXITSTATUS(status) : kSignalled + WTERMSIG(status);
  }

 private:
  int follow() {
    Time reported_up_to = 0;
    for (job_.wait_for(tick()); !job_.status(); job_.wait_for(tick())) {
      if (WatchedProcess::report_requested()) {
        publish(report(now() - tick(), kPatienceOnRequest));
        job_.forward_signal();
        continue;
      }
      const Time since = watch::glance_at(options_.out, session_).overdue_since;
      // Ranks enter one stall at slightly different times.
      if (since == 0 || since - reported_up_to < options_.stall_limit) continue;
      reported_up_to = since;
      publish(report(since + options_.stall_limit, trace::kForever));
      if (!options_.end_on_stall) continue;
      print("rankle: ending the job, as --end-on-stall asks\n");
      job_.end();
      return worst_ ? 1 : trace::exit_status(trace::Verdict::kInconclusive);
    }
    return finish(*job_.status());
  }

  struct Report {
    Result result;
    bool own = true;  // Otherwise another rank's `rankle watch` has written it.
    explorer::Fd lock{-1};
  };

  Time tick() const { return watch::tick_for(options_.stall_limit); }

  // A launcher may start `rankle watch` once for each rank. One of them then reads all the files, for all.
  bool shares_job() const {
    const watch::Glance glance = watch::glance_at(options_.out, session_);
    return glance.rings < glance.world_size;
  }

  std::optional<Result> stored_since(Time time) const {
    struct stat info {};
    if (stat((options_.out + "/result.json").c_str(), &info) != 0) return std::nullopt;
    if (info.st_mtim.tv_sec * trace::kSecond + info.st_mtim.tv_nsec < time) return std::nullopt;
    try {
      return reports::load_results(options_.out);
    } catch (const trace::UsageError&) {
      return std::nullopt;
    }
  }

  // Uses a result that was written after `fresh`, if there is one. Where locks do not work, each does the work itself.
  Report report(Time fresh, trace::Nanos patience) const {
    if (!shares_job()) return {report_on_job({options_.out}, session_, patience, options_.argv)};
    explorer::Fd lock(open((options_.out + "/.watch-lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    for (int i = 0; i < kLockAttempts && flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++i)
      usleep(50'000);
    if (auto stored = fresh > last_written_ ? stored_since(fresh) : std::nullopt) return {std::move(*stored), false};
    return {report_on_job({options_.out}, session_, patience, options_.argv), true, std::move(lock)};
  }

  // A full disk does not end the job, and a later report that finds nothing does not replace a finding.
  void publish(Report report) {
    Result& result = report.result;
    result.command = options_.argv;
    result.seconds = static_cast<double>(now() - session_) / trace::kSecond;
    if (!result.findings.empty()) worst_ = result;
    if (!report.own) return print(fmt::format("rankle: {}\n", reports::clean_line(reports::outcome_of(result))));
    print(reports::render_text(result, reports::wants_color(STDERR_FILENO)));
    write(worst_ ? *worst_ : result);
  }

  void write(const Result& result) {
    try {
      reports::write_results(result, options_.out);
      last_written_ = now();
    } catch (const trace::UsageError& error) {
      print(fmt::format("rankle: {}\n", reports::clean_line(error.what())));
    }
  }

  // The last `rankle watch` of a job to finish writes the result.
  int finish(int status) {
    const bool failed = status != 0 && !WatchedProcess::interrupted();
    if (shares_job() && watch::others_alive(options_.out, session_, now() - kTicksOfSilence * tick())) {
      if (status != 0)
        print(fmt::format("rankle: this rank failed: `rankle report` on {} shows the others\n",
                          reports::clean_line(options_.out)));
      return worst_ || status != 0 ? 1 : 0;
    }
    if (auto stored = shares_job() ? stored_since(session_) : std::nullopt; stored && !stored->findings.empty())
      worst_ = stored;
    if (worst_) {
      if (status == 0) worst_->notes.emplace_back("The wait ended after this report, and the job ran to its end.");
      write(*worst_);
      const bool died = worst_->findings.front().kind == trace::FindingKind::kFailure;
      print(fmt::format("rankle: the job {}: see {}/report.txt\n", died ? "failed" : "stalled",
                        reports::clean_line(options_.out)));
      return 1;
    }
    Result result = report_on_job({options_.out}, session_, kPatienceOnRequest, options_.argv);
    if (watch::glance_at(options_.out, session_).rings == 0) {
      result.notes.emplace_back(
          "Nothing was recorded. Either the job made no CUDA or NCCL call, or it links them statically and is "
          "stripped (nvcc -cudart shared avoids that), or the folder could not be written.");
      result.verdict = trace::Verdict::kInconclusive;
      result.reason = "no CUDA or NCCL call was recorded";
    }
    if (failed) add_failure(result, status);
    if (status != 0 && result.verdict == trace::Verdict::kPass) {
      result.verdict = trace::Verdict::kInconclusive;
      result.reason = "the job was interrupted";
    }
    const int exit_status = trace::exit_status(result.verdict);
    publish({std::move(result)});
    return exit_status;
  }

  static void add_failure(Result& result, int status) {
    result.verdict = trace::Verdict::kFail;
    result.findings.push_back({trace::FindingKind::kFailure,
                               WIFEXITED(status) ? fmt::format("the job exited with status {}", WEXITSTATUS(status))
                                                 : fmt::format("the job died of signal {} ({})", WTERMSIG(status),
                                                               strsignal(WTERMSIG(status)))});
  }

  const WatchOptions& options_;
  Time session_;
  WatchedProcess job_;
  std::optional<Result> worst_;  // The last result with a finding.
  Time last_written_ = 0;
};

}  // namespace

Result report_on_job(const std::vector<std::string>& folders, int64_t session, trace::Nanos patience,
                     const std::vector<std::string>& command) {
  explorer::Symbolizer symbolizer;
  const auto resolve = [&](const std::string& module, uint64_t address) { return symbolizer.resolve(module, address); };
  watch::Job job = watch::load_job(folders, session);
  job.command = command;
  Result result = watch::analyse(job, resolve, patience);
  for (trace::Finding& finding : result.findings) {
    for (trace::Stack& stack : finding.stacks) {
      for (trace::Frame& frame : stack) {
        // A dump is someone else's data, so only Python files are opened on its word.
        if (frame.python && !frame.library && frame.file.ends_with(".py")) {
          frame.source = symbolizer.source_line(frame.file, frame.line);
        }
      }
    }
  }
  return result;
}

int watch_job(const WatchOptions& options) {
  if (options.argv.empty()) throw trace::UsageError("name the program: rankle watch [OPTIONS] -- PROGRAM [ARGS...]");
  std::error_code error;
  std::filesystem::create_directories(options.out, error);
  if (error) throw trace::UsageError(fmt::format("cannot create {}: {}", options.out, error.message()));
  const Time session = now();
  preload_watcher(options, session);
  return Watch(options, session).run();
}

}  // namespace rankle::tools
