#include "gpu/ptx/tests/compiled/fixture.h"

namespace rankle::ptx::testing {
namespace {

class Kernels : public ::testing::Test, public Device {
 protected:
  Kernels() : Device(image_named("kernels.ptx")) {}
};

TEST_F(Kernels, Saxpy) {
  const auto x = generate(1000, scattered_float), y = generate(1000, [](int i) { return i * 0.25F; });
  const Result result = run("saxpy", {{4}, {256}}, 3.0F, x, y, 1000);
  expect_each(y, [&](int i) { return 3 * x[i] + i * 0.25F; });
  EXPECT_EQ(result.writes, std::vector{range_of(y)});
}

TEST_F(Kernels, Vectors) {
  const auto in = generate(4000, scattered_float), out = allocate<float>(4000);
  run("scale_vectors", {{2}, {96}}, in, out, 1000);
  expect_each(out, [&](int i) { return 2 * in[i ^ 3]; });
}

TEST_F(Kernels, FloatMath) {
  const auto in = generate(512, scattered_float), out = allocate<float>(512);
  run("float_math", {{4}, {128}}, in, out);
  const auto reference = [&](int i) {
    const double x = in[i];
    return sin(x * 1e5) + exp(x) + log1p(x * x) + erf(x) + tanh(x) + pow(fabs(x), 1.5) + atan2(x, 2);
  };
  expect_each(out, reference, 2e-6);
}

TEST_F(Kernels, DoubleMath) {
  const auto in = generate(512, [](int i) { return scattered(i) / 100.0; }), out = allocate<double>(512);
  run("double_math", {{4}, {128}}, in, out);
  const auto reference = [&](int i) {
    const double x = in[i];
    return cos(x * 1e12) + exp(x) + log(1 + x * x) + cbrt(x) + sqrt(fabs(x)) + fmod(x, 0.3) + 1 / (x + 9);
  };
  expect_each(out, reference, 1e-14);
}

TEST_F(Kernels, Division) {
  const auto in = generate(256, [](int i) { return int64_t{scattered(i)} * 1234567 << i % 28; });
  const auto out = allocate<int64_t>(256);
  run("divide", {{2}, {128}}, in, out);
  expect_each(out, [&](int i) { return in[i] / (i - 1000) + in[i] % 7 + uint64_t(in[i]) / 10 + int16_t(in[i]) / 3; });
}

TEST_F(Kernels, Bytes) {
  const auto out = allocate<uint8_t>(256);
  run("clamp_bytes", {{1}, {256}}, generate(256, [](int i) { return static_cast<int8_t>(i); }), out);
  expect_each(out, [](int i) { return i < 128 ? std::min(3 * i, 255) : 0; });
}

TEST_F(Kernels, DivergentLoops) {
  const auto steps = allocate<int>(1000);
  run("collatz", {{10}, {100}}, steps);
  expect_each(steps, [](int i) {
    int count = 0;
    for (int n = i + 1; n != 1; ++count) n = n % 2 ? 3 * n + 1 : n / 2;
    return count;
  });
}

TEST_F(Kernels, ThreeDimensions) {
  const auto out = allocate<int>(10 * 9 * 8);
  run("coordinates", {{2, 3, 2}, {5, 3, 4}}, out);
  expect_each(out, [](int i) { return i % 10 + 100 * (i / 10 % 9) + 10000 * (i / 90); });
}

TEST_F(Kernels, TreeSum) {
  const auto sums = allocate<int>(3);
  run("tree_sum", {{3}, {512}, 2048}, generate(1536, scattered), sums);
  expect_each(sums, [](int i) { return sum(512 * i, 512 * i + 512, scattered); });
}

TEST_F(Kernels, ShuffleSum) {
  const auto total = allocate<double>(1);
  run("shuffle_sum", {{3}, {64}}, generate(192, [](int i) { return i + 0.5; }), total);
  EXPECT_EQ(total[0], 192 * 96);
}

TEST_F(Kernels, SegmentScan) {
  const auto data = generate(64, scattered);
  run("segment_scan", {{1}, {64}}, data);
  expect_each(data, [](int i) { return sum(i & ~7, i + 1, scattered); });
}

TEST_F(Kernels, BlockScan) {
  const auto data = generate(256, scattered);
  run("block_scan", {{1}, {256}}, data);
  expect_each(data, [](int i) { return sum(0, i + 1, scattered); });
}

TEST_F(Kernels, BlocksWaitForEachOther) {
  const auto totals = allocate<int>(20);
  run("chained_scan", {{20}, {1}}, totals);
  expect_each(totals, [](int i) { return sum(i + 1, 21, std::identity()); });
}

TEST_F(Kernels, Compaction) {
  const auto in = generate(32, scattered), out = allocate<int>(32);
  run("keep_positive", {{1}, {32}}, in, out);
  std::vector<int> expected(32);
  std::copy_if(in.begin(), in.end(), expected.begin(), [](int value) { return value > 0; });
  expect_each(out, [&](int i) { return expected[i]; });
}

TEST_F(Kernels, MatchAndReduce) {
  const auto keys = generate(32, [](int i) { return scattered(i) % 4; }), out = allocate<int>(32);
  run("sum_by_key", {{1}, {32}}, keys, out);
  expect_each(out, [&](int i) { return sum(0, 32, [&](int j) { return keys[j] == keys[i] ? j : 0; }); });
}

TEST_F(Kernels, BarrierReductions) {
  const auto out = allocate<int>(100);
  run("count_positive", {{1}, {100}}, generate(100, scattered), out);
  expect_each(out, [](int) { return 1000 + sum(0, 100, [](int j) { return scattered(j) > 0; }); });
}

TEST_F(Kernels, TiledMatmul) {
  constexpr int kN = 37;
  const auto a = generate(kN * kN, scattered_float), b = generate(kN * kN, [](int i) { return i % 5 - 2.0F; });
  const auto c = allocate<float>(kN * kN);
  run("tiled_matmul", {{3, 3}, {16, 16}}, a, b, c, kN);
  expect_each(c, [&](int i) { return sum(0, kN, [&](int k) { return a[i / kN * kN + k] * b[k * kN + i % kN]; }); });
}

TEST_F(Kernels, Transpose) {
  const auto out = allocate<int>(1024);
  run("transpose", {{1}, {32, 32}}, generate(1024, scattered), out);
  expect_each(out, [](int i) { return scattered(i % 32 * 32 + i / 32); });
}

TEST_F(Kernels, Softmax) {
  const auto in = generate(500, scattered_float), out = allocate<float>(500);
  run("softmax", {{5}, {32}}, in, out, 100);
  const auto weight = [&](int i) { return std::exp(double{in[i]}); };
  expect_each(
      out, [&](int i) { return weight(i) / sum(i / 100 * 100, i / 100 * 100 + 100, weight); }, 1e-7);
}

TEST_F(Kernels, ConstantMemory) {
  const auto in = generate(66, scattered_float), out = allocate<float>(64);
  variable<float>("weights") = 10;
  run("stencil", {{1}, {64}}, in, out);
  expect_each(out, [&](int i) { return 10 * in[i] + 2 * in[i + 1] + 3 * in[i + 2]; });
}

TEST_F(Kernels, Histogram) {
  const auto bins = allocate<int>(16);
  const Result result = run("histogram", {{4}, {200}}, generate(800, scattered), bins);
  expect_each(bins, [](int bin) { return sum(0, 800, [&](int i) { return (scattered(i) & 15) == bin; }); });
  EXPECT_EQ(result.atomics, std::vector{range_of(bins)});
  EXPECT_TRUE(result.writes.empty());
}

TEST_F(Kernels, AtomicExtremes) {
  const auto in = generate(200, scattered), out = allocate<int>(3);
  run("extremes", {{2}, {100}}, in, out);
  int parity = 0;
  for (const int value : in) parity ^= value;
  EXPECT_EQ(out[0], *std::min_element(in.begin(), in.end()));
  EXPECT_EQ(out[1], *std::max_element(in.begin(), in.end()));
  EXPECT_EQ(out[2], parity);
}

TEST_F(Kernels, SpinLockWithinAWarp) {
  const auto counter = allocate<int>(1);
  run("locked_increment", {{4}, {128}}, allocate<int>(1), counter);
  EXPECT_EQ(counter[0], 512);
}

TEST_F(Kernels, Recursion) {
  const auto out = allocate<int>(16);
  run("fibonacci", {{1}, {16}}, out);
  expect_each(out, [&](int i) { return i < 2 ? i : out[i - 1] + out[i - 2]; });
}

TEST_F(Kernels, FunctionPointers) {
  const struct {
    int8_t small = -3;
    double large = 0.25;
  } pair;
  const auto out = allocate<double>(40);
  run("call_through_table", {{1}, {40}}, pair, out);
  expect_each(out, [](int i) { return i % 2 ? 2.75 : -5.5; });
}

TEST_F(Kernels, LocalArrays) {
  const auto in = generate(72, scattered), out = allocate<int>(64);
  run("medians", {{1}, {64}}, in, out);
  expect_each(out, [&](int i) {
    std::vector window(&in[i], &in[i] + 9);
    std::sort(window.begin(), window.end());
    return window[4];
  });
}

TEST_F(Kernels, ModuleVariables) {
  run("bump_counter", {{2}, {50}});
  EXPECT_EQ((variable<std::array<int, 3>>("counters")), (std::array{5, 106, 0}));
}

TEST_F(Kernels, Printf) {
  EXPECT_EQ(run("greet", {{1}, {2}}, generate(3, [](int i) { return "hi"[i]; })).output,
            "hi 000 0.00 -5000000000 x %\nhi 001 0.50 -5000000000 x %\n");
}

TEST_F(Kernels, Assert) {
  run("check_small", {{2}, {64}}, 128);
  const Result result = launch("check_small", {{2}, {64}}, 70);
  EXPECT_EQ(result.status, Status::kAssert);
  EXPECT_NE(result.message.find("block (1,0,0), thread (6,0,0)"), std::string::npos) << result.message;
  EXPECT_NE(result.message.find("`global_index() < limit`"), std::string::npos) << result.message;
}

TEST_F(Kernels, AFaultNamesTheLineThatCallsIntoTheToolkit) {
  const Result result = launch("extremes", {}, allocate<int>(1), allocate<int>(2));
  EXPECT_EQ(result.status, Status::kFault);
  EXPECT_NE(result.message.find("/kernels.cu:"), std::string::npos) << result.message;
}

TEST_F(Kernels, WatchingTheClockTakesVirtualTimeOnly) {
  const Result result = run("spin", {}, 3'000'000'000LL);
  EXPECT_GE(result.duration_ns, 3'000'000'000U);
  EXPECT_LE(result.duration_ns, 3'030'000'000U);
  EXPECT_LT(result.thread_instructions, 20'000U);
}

TEST_F(Kernels, DurationRepeatsAndFollowsTheWork) {
  const auto duration = [&](uint32_t count, uint32_t block) {
    const auto x = allocate<float>(count);
    return run("saxpy", {{count / block}, {block}}, 1.0F, x, x, count).duration_ns;
  };
  EXPECT_EQ(duration(4096, 128), duration(4096, 128));
  EXPECT_LT(duration(4096, 128), duration(65536, 128));
  EXPECT_LT(duration(65536, 128), duration(65536, 32));  // Small blocks cannot fill a multiprocessor.
  EXPECT_LT(duration(4096, 128), duration(4096, 1024));  // Four blocks leave half of the multiprocessors idle.
}

}  // namespace
}  // namespace rankle::ptx::testing
