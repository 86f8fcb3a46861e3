#include "trace/schedule.h"

#include <gtest/gtest.h>

namespace rankle::trace {
namespace {

TEST(Schedule, SurvivesWritingAndReading) {
  const Schedule written{.command = {{"./a b", "\"\n", "\xff\xfe"}, "/src"},
                         .options = {.seed = UINT64_MAX, .gpus = 2, .faults = {"stuck-collective:nth=2"}},
                         .choices = {{{0, 3}, {1, 4'000'000'000}}, {{1, 0, 2}}},
                         .kind = FindingKind::kSyncStall,
                         .trace_hash = 0xfedcba9876543210,
                         .critical_step = 9};
  const Schedule read = parse_schedule(format_schedule(written));
  EXPECT_EQ(read.command.argv, written.command.argv);
  EXPECT_EQ(read.choices, written.choices);
  EXPECT_EQ(read.options.seed, UINT64_MAX);
  EXPECT_EQ(format_schedule(read), format_schedule(written));
}

TEST(Schedule, OptionsThatAFileLacksKeepTheirDefaults) {
  const Schedule read = parse_schedule(
      R"({"format": 1, "command": ["a"], "directory": "", "options": {}, "trace_hash": "0", "turns": [], "picks": []})");
  EXPECT_EQ(read.options.ranks, 1U);
  EXPECT_EQ(read.options.stall_limit, kSecond);
}

TEST(Schedule, ANumberThatWouldWrapIsRefused) {
  const std::string start = R"({"format": 1, "command": ["a"], "trace_hash": "0", "turns": [], "picks": [], )";
  const std::string window = R"("directory": "", "options": {}, "window": {"paused_in": "", "runner_in": "", )";
  EXPECT_TRUE(parse_schedule(start + window + R"("paused": 1, "runner": 0}})").window.has_value());
  for (const std::string& rest : std::vector<std::string>{
           R"("directory": "", "options": {"seed": -1}})", R"("directory": "", "options": {"racy_sites": [1, -1]}})",
           R"("directory": "", "options": {}, "critical_step": -2})", R"("directory": [256], "options": {}})",
           window + R"("paused": 4294967296, "runner": 0}})"}) {
    EXPECT_THROW(parse_schedule(start + rest), UsageError) << rest;
  }
}

TEST(Duration, HasUnits) {
  EXPECT_EQ(parse_duration("250ms"), 250 * kMillisecond);
  EXPECT_EQ(parse_duration("1.5h"), 5400 * kSecond);
  EXPECT_EQ(parse_duration("90"), 90 * kSecond);
  EXPECT_EQ(format_duration(90 * kSecond), "1.5m");
  for (const char* wrong : {"", "s", "-1s", "1 s", "1y", "nan", "1e30s"})
    EXPECT_THROW(parse_duration(wrong), UsageError);
}

TEST(Fault, HasFields) {
  const Fault fault = parse_fault("stuck-collective:nth=2,kind=all-to-all:rank=1");
  EXPECT_EQ(fault.kind, FaultKind::kStuckCollective);
  EXPECT_EQ(fault.nth, 2);
  EXPECT_EQ(fault.rank, 1);
  EXPECT_STREQ(fault.collective, "alltoall");
  for (const char* wrong :
       {"", "kill:rank", "kill:rank=-1", "kill:delay=1s", "stuck-collective:nth=0", "nccl-error:kind=x"}) {
    EXPECT_THROW(parse_fault(wrong), UsageError) << wrong;
  }
}

}  // namespace
}  // namespace rankle::trace
