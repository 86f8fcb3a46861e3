// The references for 16-bit floats are the toolkit's own host functions.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <bit>

#include "gpu/ptx/tests/compiled/fixture.h"

namespace rankle::ptx::testing {
namespace {

class LibraryKernels : public ::testing::Test, public Device {
 protected:
  LibraryKernels() : Device(image_named("library_kernels.ptx")) {}

  // Every value of the type, each with some other one.
  template <class Half, class Raw>
  void check_arithmetic(std::string_view kernel) {
    const auto a = generate(65536, [](int i) { return static_cast<uint16_t>(i); });
    const auto b = generate(65536, [](int i) { return static_cast<uint16_t>(i * 40503); });
    const auto sums = allocate<uint16_t>(65536), products = allocate<uint16_t>(65536);
    run(kernel, {{128}, {256}}, a, b, sums, products);
    const auto value = [](uint16_t bits) { return static_cast<float>(Half(Raw{bits})); };
    expect_each(sums, [&](int i) { return Raw(Half(value(a[i]) + value(b[i]))).x; });
    expect_each(products, [&](int i) { return Raw(Half(value(a[i]) * value(b[i]))).x; });
  }
};

TEST_F(LibraryKernels, HalfArithmetic) { check_arithmetic<__half, __half_raw>("half_arithmetic"); }

TEST_F(LibraryKernels, Bfloat16Arithmetic) {
  check_arithmetic<__nv_bfloat16, __nv_bfloat16_raw>("bfloat16_arithmetic");
}

TEST_F(LibraryKernels, NarrowingInEachRoundingMode) {
  const auto in = generate(16384, [](uint32_t i) { return std::bit_cast<float>(i * 2654435761U & ~0U << i % 16); });
  const auto out = allocate<uint16_t>(6 * in.size());
  run("narrow_floats", {{64}, {256}}, in, out);
  expect_each(out, [&](int i) {
    const float x = in[i / 6];
    const __half_raw halves[] = {__float2half_rn(x), __float2half_rz(x), __float2half_ru(x), __float2half_rd(x)};
    const __nv_bfloat16_raw bfloats[] = {__float2bfloat16_rn(x), __float2bfloat16_rz(x)};
    return i % 6 < 4 ? halves[i % 6].x : bfloats[i % 6 - 4].x;
  });
}

TEST_F(LibraryKernels, TensorCoreMatmul) {
  const auto halves = generate(256, [](int i) { return __half_raw(__half(scattered_float(i))).x; });
  const auto c = allocate<float>(128);
  run("tensor_core_matmul", {{1}, {32}}, halves, halves, c);
  expect_each(c, [](int i) {
    return sum(0, 16, [&](int k) { return scattered_float(i / 8 * 16 + k) * scattered_float(k * 8 + i % 8); });
  });
}

TEST_F(LibraryKernels, CubBlockReduce) {
  const auto sums = allocate<int>(2);
  run("cub_block_reduce", {{2}, {96}}, generate(192, scattered), sums);
  expect_each(sums, [](int i) { return sum(96 * i, 96 * i + 96, scattered); });
}

TEST_F(LibraryKernels, CubWarpReduce) {
  const auto sums = allocate<float>(8);
  run("cub_warp_reduce", {{1}, {64}}, generate(64, scattered_float), sums);
  expect_each(sums, [](int i) { return sum(8 * i, 8 * i + 8, scattered_float); });
}

TEST_F(LibraryKernels, CubBlockLoadAndScan) {
  const auto in = generate(512, [](int i) { return int64_t{scattered(i)} << 25; }), out = allocate<int64_t>(512);
  run("cub_block_scan", {{1}, {128}}, in, out);
  expect_each(out, [&](int i) { return sum(0, i, [&](int j) { return in[j]; }); });
}

TEST_F(LibraryKernels, CubRadixSort) {
  const auto data = generate(256, scattered_float);
  std::vector expected(data.begin(), data.end());
  std::sort(expected.begin(), expected.end());
  run("cub_radix_sort", {{1}, {64}}, data);
  expect_each(data, [&](int i) { return expected[i]; });
}

TEST_F(LibraryKernels, GridBarrier) {
  const auto data = generate(640, scattered);
  EXPECT_TRUE(run("reverse_across_grid", {{10}, {64}}, data).atomics.empty());
  expect_each(data, [](int i) { return scattered(639 - i); });
}

TEST_F(LibraryKernels, CoalescedGroup) {
  const auto out = allocate<int>(32);
  run("rank_among_active", {{1}, {32}}, out);
  expect_each(out, [](int i) { return i % 3 ? 0 : 100 * (i / 3) + 30; });
}

// ---- Images

void expect_signature(const Kernel* kernel) {
  ASSERT_NE(kernel, nullptr);
  std::vector<uint32_t> layout;
  for (const Parameter& parameter : kernel->parameters) layout.insert(layout.end(), {parameter.offset, parameter.size});
  EXPECT_EQ(layout, (std::vector<uint32_t>{0, 1, 8, 8, 16, 8}));
  EXPECT_EQ(kernel->parameter_bytes, 24U);
  EXPECT_EQ(kernel->max_threads, 128U);
}

TEST(Images, PtxIsFoundInEachForm) {
  for (const char* name : {"plain.fatbin", "default.fatbin", "lz4.fatbin", "lineinfo.cubin"}) {
    SCOPED_TRACE(name);
    Device device(image_named(name));
    expect_signature(device.module().find_kernel("add_up"));
    const auto out = device.allocate<int>(1);
    device.run("add_up", {}, uint8_t{2}, out, std::array{0, 300});
    EXPECT_EQ(out[0], 342);
  }
}

TEST(Images, MachineCodeGivesOnlySignaturesAndVariables) {
  for (const char* name : {"small.cubin", "no_ptx.fatbin"}) {
    SCOPED_TRACE(name);
    Device device(image_named(name));
    expect_signature(device.module().find_kernel("add_up"));
    EXPECT_EQ(device.variable<int>("bias"), 40);
    const Result result = device.launch("add_up", {});
    EXPECT_EQ(result.status, Status::kUnsupported);
    EXPECT_NE(result.message.find("no PTX"), std::string::npos) << result.message;
  }
}

TEST(Images, AWrapperLeadsToItsFatBinary) {
  const std::string image = image_named("default.fatbin");
  const struct {
    int magic, version;
    const void *data, *unused;
  } wrapper{0x466243b1, 1, image.data(), nullptr};
  Module module(&wrapper);
  expect_signature(module.find_kernel("add_up"));
  EXPECT_EQ(module.resources(module.kernels()[0]).architecture, 80U);
}

TEST(Images, AFatBinaryThatIsCutShortIsAnError) {
  const std::string image = image_named("lz4.fatbin");
  for (size_t size = 0; size < image.size(); ++size) ASSERT_NE(Module(image.data(), size).error(), "") << size;
}

}  // namespace
}  // namespace rankle::ptx::testing
