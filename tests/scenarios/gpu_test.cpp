// Regression tests of the autotuner and the replicas, each explored by rankle on virtual GPUs.
#include <rankle/gtest.h>

#include <numeric>

#include "fixtures/replicas/data_parallel.h"
#include "fixtures/replicas/parallel_apply.h"
#include "scenarios/autotuner/tuning.h"

namespace scenarios {
namespace {

using fixtures::autotuner::Argument;
using fixtures::autotuner::Variant;
using fixtures::device::Array;
using fixtures::device::check;
using fixtures::device::make_stream;

constexpr const char* kStuck = "--schedules 50 --gpus 2 --fault stuck-collective:nth=1";

void tune_on_two_ranks(Variant variant, bool exchange_finishes) {
  fixtures::autotuner::request_eager_loading();
  warm_kernel_cache();
  std::vector<Communicator> communicators = Communicator::for_threads(2);
  fixtures::replicas::parallel_apply({0, 1}, [&](fixtures::replicas::Replica rank) {
    check(cudaSetDevice(rank.device), "cudaSetDevice");
    EXPECT_EQ(tune_behind_all_to_all(variant, communicators[rank.index]), exchange_finishes);
  });
}

TEST(StallingAutotuner, WaitsBehindAStuckAllToAll) {
  rankle::expect_finding("sync-stall", kStuck, {"precompile_config", "cudaDeviceSynchronize", "all_to_all"},
                         [] { tune_on_two_ranks(Variant::kStalling, false); });
}

RANKLE_TEST(StallingAutotuner, IsRightWhileTheNetworkIsHealthy, "--schedules 50 --gpus 2") {
  tune_on_two_ranks(Variant::kStalling, true);
}

RANKLE_TEST(FixedAutotuner, TunesBehindAStuckAllToAll, kStuck) { tune_on_two_ranks(Variant::kFixed, false); }

RANKLE_TEST(FixedAutotuner, LeavesAHealthyAllToAllAlone, "--schedules 50 --gpus 2") {
  tune_on_two_ranks(Variant::kFixed, true);
}

// The input is written on another stream, and only the event tells the tuner so.
void tune_on_fresh_input(bool pass_the_event) {
  fixtures::autotuner::request_eager_loading();
  warm_kernel_cache();
  const auto tuner = make_autotuner(Variant::kFixed, scale_kernel());
  const auto producer = make_stream();
  const Array data(64, producer.get());
  check(cudaStreamSynchronize(producer.get()), "cudaStreamSynchronize");
  check(cudaMemsetAsync(data.data(), 0, data.bytes(), producer.get()), "cudaMemsetAsync");
  const auto written = fixtures::device::record_event(producer.get());

  fixtures::autotuner::Call call{
      64, {Argument::written(data.data(), data.bytes()), Argument::value(3.0F), Argument::value(64U)}};
  if (pass_the_event) call.inputs_ready = {written.get()};
  const auto best = tuner->tune(call);
  EXPECT_EQ(make_autotuner(Variant::kFixed, scale_kernel())->tune(call), best);
}

RANKLE_TEST(FixedAutotuner, WaitsForItsOwnInputs, "--schedules 50 --gpus 1") { tune_on_fresh_input(true); }

TEST(FixedAutotuner, RacesWithAProducerThatItIsNotToldOf) {
  rankle::expect_finding("stream-race", "--schedules 50 --gpus 1", {}, [] { tune_on_fresh_input(false); });
}

Array copy_of(const Array& input) {
  Array output(input.size(), input.stream());
  fixtures::device::copy(output.data(), input.data(), input.bytes(), input.stream());
  return output;
}

RANKLE_TEST(DataParallel, GathersRowsInOrder, "--schedules 50 --gpus 3") {
  std::vector<float> values(14);
  std::iota(values.begin(), values.end(), 0.0F);
  const fixtures::replicas::DataParallel model({0, 1, 2}, copy_of);
  const auto stream = make_stream();
  EXPECT_EQ(model(Array(values, stream.get()), 7).to_host(), values);
}

}  // namespace
}  // namespace scenarios
