// A training loop with one thread for each GPU: gpu_ranks ITERATIONS.
#include <cuda_runtime_api.h>
#include <nccl.h>

#include <cstdlib>
#include <thread>
#include <vector>

namespace {

void check(int result) {
  if (result != 0) std::abort();
}

void train(int rank, ncclComm_t comm, long iterations) {
  constexpr size_t kCount = 1024;
  constexpr size_t kModelBytes = size_t{1} << 30;  // Nearly all of it is never written.
  cudaStream_t compute = nullptr;
  cudaStream_t communicate = nullptr;
  cudaEvent_t ready = nullptr;
  void* gradients = nullptr;
  check(cudaSetDevice(rank));
  check(cudaStreamCreateWithFlags(&compute, cudaStreamNonBlocking));
  check(cudaStreamCreateWithFlags(&communicate, cudaStreamNonBlocking));
  check(cudaEventCreate(&ready));
  check(cudaMalloc(&gradients, kModelBytes));
  for (long iteration = 0; iteration < iterations; ++iteration) {
    check(cudaMemsetAsync(gradients, 1, kCount * sizeof(float), compute));
    check(cudaEventRecord(ready, compute));
    check(cudaStreamWaitEvent(communicate, ready, 0));
    check(ncclAllReduce(gradients, gradients, kCount, ncclFloat, ncclSum, comm, communicate));
    check(cudaStreamSynchronize(communicate));
  }
  check(ncclCommDestroy(comm));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 64;
  int ranks = 0;
  check(cudaGetDeviceCount(&ranks));
  std::vector<ncclComm_t> comms(ranks);
  check(ncclCommInitAll(comms.data(), ranks, nullptr));
  std::vector<std::jthread> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) threads.emplace_back(train, rank, comms[rank], std::atol(argv[1]));
}
