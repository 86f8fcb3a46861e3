// What a launch reports: faults, waits, the bytes touched, and bad input.
#include <gtest/gtest.h>

#include <cfenv>

#include "gpu/ptx/tests/device.h"

namespace rankle::ptx::testing {
namespace {

void expect_stop(const Result& result, Status status, std::string_view text) {
  EXPECT_EQ(result.status, status) << result.message;
  EXPECT_NE(result.message.find(text), std::string::npos) << result.message;
}

Result launch(std::string_view body, uint32_t threads = 1) {
  Device device(module_with(body));
  device.instruction_limit = 100'000;
  return device.launch("k", {{1}, {threads}}, device.allocate<uint8_t>(18));
}

TEST(Launch, BadAccessesAreFaults) {
  expect_stop(launch("cvt.u64.u32 %d0, %t; add.s64 %d0, %d0, %out; st.u8 [%d0], 0;", 32), Status::kFault,
              "kernel k, block (0,0,0), thread (18,0,0): a write of 1 byte at global address");
  expect_stop(launch("ld.u32 %r0, [%out+16];"), Status::kFault, "past the end of an allocation of 18 bytes");
  expect_stop(launch("ld.u8 %r0, [%out+-1];"), Status::kFault, "outside every live allocation");
  expect_stop(launch("ld.v2.u32 {%r0, %r1}, [%out+4];"), Status::kFault, "misaligned");
  expect_stop(launch(".shared .b32 s[2]; st.shared.b32 [s+8], 0;"), Status::kFault,
              "shared address 0x8 is out of bounds");
  expect_stop(launch(".local .b32 l; ld.local.b32 %r0, [l+-4];"), Status::kFault, "local address");
  expect_stop(launch("st.param.b32 [out], 0;"), Status::kFault, "read-only");
  expect_stop(launch("call %out, (), p;"), Status::kFault, "pointer to no function");
  expect_stop(launch("trap;"), Status::kTrap, "traps");
}

// Each thread puts 100 + its number into a word, and then reads the word at %r0 * 4 + `offset`.
std::string exchange_words(const std::string& space, const std::string& index, int offset) {
  return "." + space + " .align 4 .b32 s[32]; mov.u32 %r3, s; mad.lo.u32 %r1, %t, 4, %r3; add.u32 %r2, %t, 100; st." +
         space + ".u32 [%r1], %r2; bar.sync 0;" + index + "; mad.lo.u32 %r1, %r0, 4, %r3; ld." + space +
         ".u32 %r1, [%r1+" + std::to_string(offset) + "]; mad.wide.u32 %d0, %t, 4, %out; st.u32 [%d0], %r1;";
}

TEST(Launch, AWarpReadsWordsInAnyPatternWithinBounds) {
  struct Pattern {
    std::string space, index;
    uint32_t (*word)(uint32_t thread);
    int beyond;  // The least offset that takes a lane past the end.
  };
  for (const Pattern& pattern :
       std::vector<Pattern>{{"shared", "mov.u32 %r0, %t", [](uint32_t t) { return t; }, 4},
                            {"shared", "and.b32 %r0, %t, 15", [](uint32_t t) { return t & 15; }, 68},
                            {"shared", "and.b32 %r0, %t, 16", [](uint32_t t) { return t & 16; }, 64},
                            {"shared", "xor.b32 %r0, %t, 16", [](uint32_t t) { return t ^ 16; }, 4},
                            {"shared", "shr.u32 %r0, %t, 1", [](uint32_t t) { return t >> 1; }, 68},
                            {"local", "mov.u32 %r0, %t", [](uint32_t t) { return t; }, 4}}) {
    for (const uint32_t threads : {32, 20}) {
      if (threads < 32 && pattern.index.starts_with("xor")) continue;
      Device device(module_with(exchange_words(pattern.space, pattern.index, 0)));
      const auto out = device.allocate<uint32_t>(threads);
      device.run("k", {{1}, {threads}}, out);
      for (uint32_t t = 0; t < threads; ++t) EXPECT_EQ(out[t], 100 + pattern.word(t)) << pattern.index;
    }
    expect_stop(launch(exchange_words(pattern.space, pattern.index, pattern.beyond), 32), Status::kFault,
                pattern.space + " address 0x80 is out of bounds");
    expect_stop(launch(exchange_words(pattern.space, pattern.index, 2), 32), Status::kFault, "misaligned");
  }
}

TEST(Launch, FreedMemoryIsAFault) {
  Device device(module_with("st.global.u32 [%out+4], 1;"));
  const auto out = device.allocate<int>(2);
  device.free(out);
  const Result result = device.launch("k", {}, out);
  EXPECT_EQ(result.status, Status::kFault);
  EXPECT_EQ(result.fault_address, range_of(out).begin + 4);
  EXPECT_EQ(out[1], 0);
}

TEST(Launch, WhatIsNotModelledIsNamedOnlyIfReached) {
  expect_stop(launch("tld4.r.2d.v4.s32.f32 {%r0,%r1,%r2,%r3}, [%out, {%t, %t}];"), Status::kUnsupported,
              "`tld4.r.2d.v4.s32.f32`");
  expect_stop(launch("add.novel.s32 %r0, 1, 2;"), Status::kUnsupported, "modifier `novel`");
  expect_stop(launch("mov.u32 %r0, %clusterid.x;"), Status::kUnsupported, "%clusterid.x");
  expect_stop(launch("call malloc;"), Status::kUnsupported, "`malloc`");
  EXPECT_EQ(launch("setp.ne.u32 %p0, %t, 0; @%p0 wgmma.fence.sync.aligned;").status, Status::kOk);
}

TEST(Launch, EndlessKernelsAreToldApart) {
  expect_stop(launch("again: xor.b32 %r0, %r0, 1; bra again;"), Status::kNeverEnds, "loops for ever");
  expect_stop(launch("shr.u32 %r0, %t, 5; bar.sync %r0;", 64), Status::kNeverEnds, "barrier");
  expect_stop(launch("again: add.s32 %r0, %r0, 1; bra again;"), Status::kTooLong, "100000");
  EXPECT_EQ(launch("setp.lt.u32 %p0, %t, 40; @%p0 exit; bar.sync 0;", 96).status, Status::kOk);
}

TEST(Launch, APollingKernelGoesOnOnceItsFlagIsSet) {
  Device device(module_with(R"(
      again: bar.sync 0; ld.volatile.u32 %r0, [%out]; setp.eq.u32 %p0, %r0, 0; @%p0 bra again;
      red.add.u32 [%out+4], %r0;)"));
  const auto out = device.allocate<int>(2);
  Execution execution = device.start("k", {{3}, {64}}, out);
  const Result waiting = execution.run();
  EXPECT_EQ(waiting.status, Status::kWaiting);
  EXPECT_EQ(waiting.atomic_reads, std::vector{range_of(out.first(1))});
  EXPECT_EQ(execution.run().status, Status::kWaiting);
  out[0] = 2;
  EXPECT_EQ(execution.run().status, Status::kOk);
  EXPECT_EQ(out[1], 3 * 64 * 2);
}

TEST(Launch, LanesMayMeetInDifferentShuffles) {
  Device device(module_with(R"(
      setp.eq.u32 %p0, %t, 0; @%p0 bra first;
      shfl.sync.idx.b32 %r0, 20, 0, 31, 3; st.u32 [%out+4], %r0; exit;
      first: shfl.sync.idx.b32 %r0, 10, 1, 31, 3; st.u32 [%out], %r0;)"));
  const auto out = device.allocate<int>(2);
  device.run("k", {{1}, {2}}, out);
  EXPECT_EQ(std::vector(out.begin(), out.end()), (std::vector{20, 10}));
}

TEST(Launch, NamedBarriersCountWarps) {
  Device device(module_with(R"(
      shr.u32 %r1, %t, 5; setp.eq.u32 %p0, %r1, 0; @%p0 bra consume;
      setp.eq.u32 %p0, %r1, 1; @%p0 bra done;
      st.u32 [%out], 7; bar.arrive 3, 64; bra done;
      consume: bar.sync 3, 64; ld.u32 %r0, [%out]; st.u32 [%out+4], %r0;
      done: bar.sync 0;)"));
  const auto out = device.allocate<int>(2);
  device.run("k", {{1}, {96}}, out);
  EXPECT_EQ(out[1], 7);
}

TEST(Launch, ReportsExactlyTheBytesTouched) {
  Device device(module_with(R"(
      mad.wide.u32 %d0, %t, 8, %out; ld.u64 %d1, [%d0];
      setp.lt.u32 %p0, %t, 2; @%p0 st.u16 [%d0+2], 0; red.or.b32 [%out+8000], 1;)"));
  const auto out = device.allocate<uint8_t>(8192);
  const Result result = device.run("k", {{1}, {999}}, out);
  EXPECT_EQ(result.reads, std::vector{range_of(out.first(999 * 8))});
  EXPECT_EQ(result.writes, (std::vector{range_of(out.subspan(2, 2)), range_of(out.subspan(10, 2))}));
  EXPECT_EQ(result.atomics, std::vector{range_of(out.subspan(8000, 4))});
}

TEST(Launch, TheHostsRoundingModeIsKeptApart) {
  Device device(module_with("add.f32 %r0, 1.0, 1e-20; add.rz.f32 %r1, 1.0, 1.0; st.u32 [%out], %r0;"));
  const auto out = device.allocate<float>(1);
  std::fesetround(FE_UPWARD);
  device.run("k", {}, out);
  const volatile float tiny = 1e-20F, sum = 1 + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(out[0], 1);
  EXPECT_GT(sum, 1);
}

TEST(Launch, ImpossibleShapesAreRefused) {
  expect_stop(launch("", 0), Status::kUnsupported, "invalid shape");
  expect_stop(launch("", 1025), Status::kUnsupported, "invalid shape");
  expect_stop(launch(".shared .b8 s[999999]; ld.shared.b8 %r0, [s];"), Status::kUnsupported, "too much shared memory");
}

TEST(Module, MalformedTextIsAnError) {
  for (const char* text : {"", "hello", ".version 8.0 .entry k() {", ".version 8.0 .global .b8 x[2] = {1, 2, 3};",
                           ".version 8.0 .global .align 0 .b8 x;", ".version 8.0 .global .b64 x[9999999999999999999];",
                           ".version 8.0 /*", ".version 8.0 .file 1 \"a\\", ".version 8.0 .address_size 32"}) {
    Module module(text);
    EXPECT_NE(module.error(), "") << text;
    EXPECT_TRUE(module.kernels().empty());
  }
  expect_stop(launch("bra nowhere;"), Status::kUnsupported, "`nowhere` is not defined");
}

TEST(Module, ReadsNothingUntilItIsUsed) {
  std::string text(1000, 'x');
  Module module(text.data());
  std::strncpy(text.data(), module_with("").c_str(), text.size());
  EXPECT_NE(module.find_kernel("k"), nullptr);
}

}  // namespace
}  // namespace rankle::ptx::testing
