// Ranks issue an all-to-all and then tune. They are threads, or processes if a launcher has set WORLD_SIZE above 1.
#include <cstdio>

#include "fixtures/support/parallel.h"
#include "scenarios/autotuner/tuning.h"
#include "scenarios/common/program.h"

namespace scenarios {
namespace {

using fixtures::autotuner::Variant;

void select_device(int device) { fixtures::device::check(cudaSetDevice(device), "cudaSetDevice"); }

void run_rank(Variant variant, Communicator& communicator) {
  const bool exchanged = tune_behind_all_to_all(variant, communicator);
  std::printf("rank %d tuned; the all-to-all %s\n", communicator.rank(), exchanged ? "finished" : "was aborted");
}

void run(Arguments arguments) {
  const bool cold = std::erase(arguments, "--cold") > 0;
  const Variant variant = fixtures::autotuner::parse_variant(arguments.empty() ? "" : arguments[0]);
  const int threads = count_argument(arguments, 1, 2);
  const int processes = launcher_variable("WORLD_SIZE", 1);
  const int rank = launcher_variable("RANK", 0);
  fixtures::autotuner::request_eager_loading();
  if (!cold && rank == 0) warm_kernel_cache();

  if (processes > 1) {
    select_device(launcher_variable("LOCAL_RANK", rank));
    Communicator communicator = Communicator::for_process(rank, processes);
    return run_rank(variant, communicator);
  }
  std::vector<Communicator> communicators = Communicator::for_threads(threads);
  fixtures::rethrow_first(fixtures::run_in_parallel(threads, threads, [&](size_t index) {
    select_device(index);
    run_rank(variant, communicators[index]);
  }));
}

}  // namespace
}  // namespace scenarios

int main(int argc, char** argv) {
  return scenarios::run_program(argc, argv, "autotuner_ranks stalling|fixed [THREADS] [--cold]", scenarios::run);
}
