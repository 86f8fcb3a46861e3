// Two GPUs, a thread for each, and one bug that the argument picks. With "none" there is no bug.
#include <cuda_runtime_api.h>
#include <nccl.h>

#include <mutex>
#include <string_view>
#include <thread>

namespace {

constexpr size_t kCount = 64;
std::string_view bug;
ncclComm_t comms[2][2];
std::mutex pool;

void run_rank(int rank) {
  cudaSetDevice(rank);
  cudaStream_t stream{};
  cudaStreamCreateWithFlags(&stream, bug == "legacy-copy" ? cudaStreamDefault : cudaStreamNonBlocking);
  void* data = nullptr;
  void* spare = nullptr;
  cudaMalloc(&data, kCount * sizeof(int));
  cudaMalloc(&spare, sizeof(int));
  const auto reduce = [&](int group, size_t count = kCount) {
    ncclAllReduce(data, data, count, ncclInt, ncclMax, comms[group][rank], stream);
  };
  reduce(0);
  reduce(1);
  cudaStreamSynchronize(stream);

  if (rank == 1) std::this_thread::sleep_for(std::chrono::seconds(bug == "free-under-lock" ? 1 : 20));
  if (rank == 1) const std::lock_guard take_a_block(pool);
  reduce(bug == "opposite-orders" ? rank : 0, bug == "counts" ? kCount - rank : kCount);
  reduce(bug == "opposite-orders" ? 1 - rank : 1);

  int value = 0;
  if (bug == "legacy-copy" || bug == "none") cudaMemcpy(&value, spare, sizeof value, cudaMemcpyDeviceToHost);
  if (bug == "device") cudaDeviceSynchronize();
  if (bug == "free-under-lock") {
    const std::lock_guard release_blocks(pool);
    cudaFree(spare);
  }
  cudaStreamSynchronize(stream);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  bug = argv[1];
  for (auto& group : comms) ncclCommInitAll(group, 2, nullptr);
  const std::jthread first(run_rank, 0);
  const std::jthread second(run_rank, 1);
}
