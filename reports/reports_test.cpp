#include "reports/reports.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

#include "reports/progress.h"
#include "reports/result_json.h"
#include "reports/words.h"
#include "trace/files.h"
#include "trace/schedule.h"

namespace rankle::reports {
namespace {

using trace::OpKind;

testing::AssertionResult has(const std::string& text, std::string_view part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess() << "'" << part << "' is in:\n" << text;
  return testing::AssertionFailure() << "'" << part << "' is not in:\n" << text;
}

trace::Result deadlock() {
  trace::Finding finding{trace::FindingKind::kDeadlock, "two threads wait for each other"};
  finding.trace_hash = 0xf00000000000000d;
  finding.replay_command = "rankle replay out/1.schedule";
  finding.actors = {{"main"}, {"thread 1"}, {"thread 2"}};
  finding.stacks = {{{"lock", "/usr/include/mutex", 9, "a.out", false, true},
                     {"transfer", "src/bank.cpp", 12, "a.out", false, false, "  std::lock_guard second(to);"},
                     {"start_thread", "", 0, "libc.so.6", false, true}}};
  finding.steps = {{0, 0, 0, OpKind::kSpawn, "pthread_create", "thread 1"},
                   {1, 1, 0, OpKind::kLock, "pthread_mutex_lock", "mutex 1", "", 0},
                   {2, 2, 0, OpKind::kLock, "pthread_mutex_lock", "mutex 2", "", 0, true}};
  finding.waits = {{0, "pthread_join", "", {1}},
                   {1, "pthread_mutex_lock", "mutex 2", {2}, 0, 0, false, true},
                   {2, "pthread_mutex_lock", "mutex 1", {1}, 0, 0, false, true}};
  finding.critical_pair = {finding.steps[1], finding.steps[2]};
  trace::Result result{"", {"./bank", "two words"}, trace::Verdict::kFail};
  result.findings = {finding};
  return result;
}

void add_step(trace::Finding& finding, trace::ActorId actor, OpKind kind, const char* call, const std::string& object) {
  finding.steps.push_back({finding.steps.size(), actor, 0, kind, call, object});
}

class Folder : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(path_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(path_); }
  std::string path_ = testing::TempDir() + "reports-XXXXXX";
};

TEST(Text, TellsWhoWaitsForWhomAndWhere) {
  const std::string text = render_text(deadlock(), false, Length::kFull);
  EXPECT_TRUE(text.starts_with("deadlock: two threads wait for each other\n"));
  EXPECT_TRUE(has(text, "thread 1 waits in pthread_mutex_lock for mutex 2, which needs thread 2"));
  EXPECT_TRUE(has(text, "transfer at src/bank.cpp:12"));
  EXPECT_TRUE(has(text, "| std::lock_guard second(to);"));
  EXPECT_TRUE(has(text, "... 1 frame in mutex"));
  EXPECT_FALSE(has(text, "start_thread"));
  EXPECT_LT(text.find("thread 2 waits"), text.find("main waits"));
  EXPECT_TRUE(has(text, "./bank 'two words'"));
  EXPECT_FALSE(has(text, "\x1b"));
  EXPECT_TRUE(has(render_text(deadlock(), true), "\x1b[1;31m"));
}

TEST(Text, KeepsAFileOperationThatPollingFollows) {
  trace::Result result = deadlock();
  const std::string path = "/" + std::string(300, 'd') + "/entry.bin";
  add_step(result.findings[0], 1, OpKind::kFile, "open", path);
  for (int i = 0; i < 5000; ++i) add_step(result.findings[0], 1, OpKind::kFile, "stat", "/flag");
  for (int i = 0; i < 50; ++i) add_step(result.findings[0], 1, OpKind::kLock, "lock", std::to_string(i));
  const std::string text = render_text(result, false, Length::kFull);
  EXPECT_TRUE(has(text, path));
  EXPECT_LT(split_lines(text).size(), 60);
}

TEST(Text, ShowsWhoElseUsedTheFileThatTheErrorNames) {
  trace::Result result = deadlock();
  trace::Finding& finding = result.findings[0];
  finding.summary = "/build/a.so: cannot open";
  finding.steps = {{0, 1, 0, OpKind::kFile, "open", "/build/a.so", "ENOENT"},
                   {1, 1, 0, OpKind::kFile, "mkdir", "/build", "EEXIST"},
                   {2, 2, 0, OpKind::kFile, "rename", "/build/a.so"}};
  EXPECT_TRUE(has(render_text(result, false, Length::kFull),
                  "  thread 1: open /build/a.so: ENOENT (step 0)\n  Later, thread 2: rename /build/a.so (step 2)\n"));
}

TEST(Text, SaysBetweenWhichLinesOfACallerAnActorWasPaused) {
  trace::Result result = deadlock();
  trace::Finding& finding = result.findings[0];
  finding.stacks = {{{"bump", "v.py", 3}, {"compile", "c.py", 10}},
                    {{"acquire", "l.py", 5}, {"compile", "c.py", 20}},
                    {{"acquire", "l.py", 6}, {"compile", "c.py", 20}}};
  finding.steps = {{0, 1, 0, OpKind::kFile, "open", "a", "", 0},
                   {1, 1, 0, OpKind::kFile, "stat", "b", "", 1},
                   {2, 2, 0, OpKind::kFile, "open", "c", "", trace::kNone, true},
                   {3, 1, 0, OpKind::kFile, "flock", "b", "", 2}};
  const std::string text = render_text(result, false, Length::kFull);
  EXPECT_TRUE(has(text, "thread 1, from step 2 to 3, before: flock b"));
  EXPECT_TRUE(has(text, "In acquire: from l.py:5 to l.py:6\n    In compile: from c.py:10 to c.py:20\n"));
}

TEST(Text, ShowsTheLongestOfManyPauses) {
  trace::Result result = deadlock();
  std::vector<trace::Step>& steps = result.findings[0].steps;
  steps.clear();
  for (const trace::ActorId actor : {1, 2, 1, 2, 1, 2, 2, 2, 2, 1}) {
    const bool preempts = !steps.empty() && steps.back().actor != actor;
    steps.push_back({steps.size(), actor, 0, OpKind::kFile, "open", "a", "", trace::kNone, preempts});
  }
  const std::string text = render_text(result, false, Length::kFull);
  EXPECT_TRUE(has(text, "thread 1, from step 5 to 9"));
  EXPECT_FALSE(has(text, "thread 1, from step 1 to 2"));
}

TEST(Text, RanksThatAgreeShareAColumn) {
  trace::Result result = deadlock();
  for (int rank = 0; rank < 1024; ++rank) {
    result.findings[0].rank_operations.push_back(
        {rank, 3, rank == 7 ? "ncclBroadcast" : "ncclAllReduce", 0, rank == 7});
  }
  const std::string text = render_text(result, false, Length::kFull);
  EXPECT_TRUE(has(text, "ranks 0-6, 8-1023  rank 7"));
  EXPECT_TRUE(has(text, "ncclBroadcast <<"));
}

TEST(Text, APassRanksShortStallsByTimeLost) {
  trace::Result result;
  result.distinct = 40;
  result.still_growing = true;
  result.short_stalls.emplace().stalls = {{0, "cudaMemcpy", trace::kNone, 5 * trace::kMillisecond},
                                          {0, "cudaFree", trace::kNone, 3 * trace::kMillisecond},
                                          {0, "cudaFree", trace::kNone, 4 * trace::kMillisecond}};
  const std::string text = render_text(result, false, Length::kFull);
  EXPECT_TRUE(has(text, "40 different interleavings ran. New ones were still appearing"));
  EXPECT_TRUE(has(text, "7ms   2      cudaFree"));
  EXPECT_LT(text.find("cudaFree"), text.find("cudaMemcpy"));
}

TEST(Words, CleaningLeavesOnlyHarmlessUtf8) {
  EXPECT_EQ(clean_line("a\x1b]0;b\a\n\xff\xc0\x80\xc2\x9b\u202e\u00e9"),
            "a\\x1b]0;b\\x07\\x0a\\xff\\xc0\\x80\\u009b\\u202e\u00e9");
  EXPECT_EQ(clean_output("\x1b[1;31mred\x1b[0m\r\n\tb\r"), "red\n\tb\\x0d");
}

TEST_F(Folder, ResultsSurviveARoundTrip) {
  trace::Result result = deadlock();
  for (int i = 0; i < 1000; ++i) add_step(result.findings[0], 2, OpKind::kPoint, "point", std::to_string(i));
  result.findings[0].output = "\xff is no UTF-8";
  trace::write_file(path_ + "/mine", "kept");
  write_results(result, path_);
  EXPECT_EQ(format_result(load_results(path_)), format_result(result));
  EXPECT_LT(trace::read_file(path_ + "/result.json").size(), 5000);
  EXPECT_TRUE(has(trace::read_file(path_ + "/result.json"), R"("trace_hash": "f00000000000000d")"));
  EXPECT_EQ(trace::read_file(path_ + "/mine"), "kept");
}

TEST_F(Folder, DamagedResultsAreUsageErrors) {
  const std::string start = R"({"format": 1, "verdict": "fail", "findings": )";
  for (const std::string& text :
       {std::string(), std::string("[]"), std::string(R"({"format": 2, "verdict": "pass"})"), start + "3}",
        start + R"([{"kind": "?"}]})", std::string(100'000, '['), start + R"([{"trace_file": "../x"}]})"}) {
    trace::write_file(path_ + "/result.json", text);
    EXPECT_THROW(load_results(path_), trace::UsageError) << text;
  }
}

TEST_F(Folder, AnExpectedFindingSucceedsAndStaleChecksAreIgnored) {
  trace::Result known = deadlock();
  known.name = "stale";
  write_results(known, path_ + "/stale");
  known.name = "known bug";
  known.expectation = {"deadlock", true};
  write_results(known, path_ + "/known");
  write_summary({known}, path_);
  const auto results = load_all_results(path_);
  ASSERT_EQ(results.size(), 1);
  EXPECT_EQ(overall_verdict(results), trace::Verdict::kPass);
  EXPECT_TRUE(has(render_text(results, false), "deadlock, as expected"));

  trace::Result toothless;
  toothless.expectation = {"deadlock", false, "expected a deadlock"};
  EXPECT_EQ(overall_verdict({known, toothless}), trace::Verdict::kFail);
}

TEST(Progress, PrintsAFewPlainLinesIntoAPipe) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  {
    Progress progress(1000, "racy", ends[1]);
    const auto start = Progress::Clock::now();
    trace::Result so_far;
    for (; so_far.schedules < 15; ++so_far.schedules) {
      progress.update(so_far, start + std::chrono::seconds(so_far.schedules));
    }
  }
  close(ends[1]);
  const std::string text = trace::read_file("/proc/self/fd/" + std::to_string(ends[0]));
  close(ends[0]);
  EXPECT_EQ(text,
            "racy: the search may take 16 more minutes; --schedules or --time-limit bounds it, and Ctrl-C ends it\n"
            "racy: 10 of 1,000 schedules, 0 distinct, 0 findings, 10s\n");
}

}  // namespace
}  // namespace rankle::reports
