#include "scenarios/autotuner/tuning.h"

#include <numeric>

#include "scenarios/common/program.h"

namespace scenarios {
namespace {

using fixtures::autotuner::Argument;
using fixtures::device::Array;

constexpr unsigned kElements = 64;
constexpr std::chrono::seconds kWatchdogTimeout(2);

constexpr const char* kScaleSource = R"(
extern "C" __global__ void scale(float* data, float factor, unsigned size) {
  const unsigned first = blockIdx.x * BLOCK_SIZE * ITEMS_PER_THREAD + threadIdx.x;
  for (unsigned item = 0; item < ITEMS_PER_THREAD; ++item) {
    const unsigned index = first + item * BLOCK_SIZE;
    if (index < size) data[index] *= factor;
  }
}
)";

void tune_and_launch(fixtures::autotuner::Autotuner& tuner) {
  const fixtures::device::Stream stream = fixtures::device::make_stream();
  const Array data(std::vector<float>(kElements, 1), stream.get());
  const fixtures::device::Event data_ready = fixtures::device::record_event(stream.get());
  const std::vector<Argument> arguments = {Argument::written(data.data(), data.bytes()), Argument::value(3.0F),
                                           Argument::value(kElements)};
  tuner.launch({kElements, arguments, {data_ready.get()}}, stream.get());
  require(data.to_host() == std::vector<float>(kElements, 3), "the data to be scaled exactly once");
}

}  // namespace

fixtures::autotuner::Kernel scale_kernel() { return {"scale", kScaleSource, {{32, 1}, {32, 2}, {64, 1}}}; }

void warm_kernel_cache() {
  const fixtures::autotuner::Cache cache;
  const fixtures::autotuner::Kernel kernel = scale_kernel();
  for (const auto& config : kernel.candidates) cache.ptx(kernel, config);
}

bool tune_behind_all_to_all(fixtures::autotuner::Variant variant, Communicator& communicator) {
  const auto tuner = fixtures::autotuner::make_autotuner(variant, scale_kernel());
  const fixtures::device::Stream stream = fixtures::device::make_stream();
  const Array sent(std::vector<float>(communicator.ranks(), communicator.rank()), stream.get());
  const Array received(sent.size(), stream.get());

  communicator.all_to_all(sent, received);
  tune_and_launch(*tuner);

  if (!communicator.finish(stream.get(), kWatchdogTimeout)) return false;
  std::vector<float> every_rank(received.size());
  std::iota(every_rank.begin(), every_rank.end(), 0.0F);
  require(received.to_host() == every_rank, "one value from each rank");
  return true;
}

}  // namespace scenarios
