// Measures how many PTX instructions the interpreter runs in a second of CPU time, counted once for each thread.
#include <cstdio>
#include <ctime>

#include "gpu/ptx/tests/compiled/images.h"
#include "gpu/ptx/tests/device.h"

using namespace rankle::ptx::testing;

namespace {

template <class... Arguments>
void measure(Device& device, const char* kernel, Shape shape, const Arguments&... arguments) {
  const std::clock_t start = std::clock();
  uint64_t instructions = 0;
  while (std::clock() - start < CLOCKS_PER_SEC / 4)
    instructions += device.run(kernel, shape, arguments...).thread_instructions;
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  std::printf("%-20s %6.0f million instructions/s\n", kernel, instructions / seconds / 1e6);
}

}  // namespace

int main() {
  constexpr int kCount = 1 << 18;
  const auto value = [](int index) { return index % 1009 / 256.0F; };
  Device plain(image_named("kernels.ptx"));
  const auto in = plain.generate(kCount, value), out = plain.allocate<float>(kCount);
  measure(plain, "saxpy", {{kCount / 256}, {256}}, 2.0F, in, out, kCount);
  measure(plain, "float_math", {{64}, {256}}, in, out);
  measure(plain, "collatz", {{64}, {256}}, out);
  measure(plain, "tree_sum", {{kCount / 256}, {256}, 1024}, in, out);
  measure(plain, "tiled_matmul", {{8, 8}, {16, 16}}, in, in, out, 128);
  measure(plain, "softmax", {{256}, {32}}, in, out, 1024);
  measure(plain, "histogram", {{kCount / 256}, {256}}, in, out);

  Device library(image_named("library_kernels.ptx"));
  const auto data = library.generate(kCount, value), results = library.allocate<float>(kCount);
  measure(library, "half_arithmetic", {{256}, {256}}, data, data, results, results);
  measure(library, "cub_radix_sort", {{1}, {64}}, data);
}
