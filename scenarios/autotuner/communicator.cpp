#include "scenarios/autotuner/communicator.h"

#include <thread>

#include "fixtures/support/files.h"
#include "scenarios/common/program.h"

namespace scenarios {
namespace {

constexpr std::chrono::milliseconds kPollInterval(500);

void check(ncclResult_t status, const char* call) {
  if (status != ncclSuccess) throw std::runtime_error(std::string(call) + ": " + ncclGetErrorString(status));
}

ncclUniqueId publish_id(const std::string& path) {
  ncclUniqueId id;
  check(ncclGetUniqueId(&id), "ncclGetUniqueId");
  fixtures::publish_file(path, {id.internal, sizeof id.internal});
  return id;
}

ncclUniqueId await_id(const std::string& path) {
  std::optional<std::string> text;
  while (!(text = fixtures::read_file(path))) std::this_thread::sleep_for(kPollInterval);
  ncclUniqueId id{};
  text->copy(id.internal, sizeof id.internal);
  return id;
}

}  // namespace

std::vector<Communicator> Communicator::for_threads(int ranks) {
  std::vector<ncclComm_t> handles(ranks);
  check(ncclCommInitAll(handles.data(), ranks, first_devices(ranks).data()), "ncclCommInitAll");
  std::vector<Communicator> communicators;
  communicators.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) communicators.push_back({handles[rank], rank, ranks});
  return communicators;
}

Communicator Communicator::for_process(int rank, int ranks) {
  const std::string path = fixtures::user_cache("nccl-id-" + std::to_string(launcher_variable("MASTER_PORT", 0)));
  if (rank == 0) fixtures::make_directories(fixtures::user_cache());
  const ncclUniqueId id = rank == 0 ? publish_id(path) : await_id(path);
  ncclComm_t handle = nullptr;
  check(ncclCommInitRank(&handle, ranks, id, rank), "ncclCommInitRank");
  if (rank == 0) fixtures::remove_tree(path);  // Every rank has read it, and the next job must not.
  return {handle, rank, ranks};
}

void Communicator::all_to_all(const fixtures::device::Array& in, const fixtures::device::Array& out) const {
  const size_t part = in.size() / ranks_;
  check(ncclGroupStart(), "ncclGroupStart");
  for (int peer = 0; peer < ranks_; ++peer) {
    check(ncclSend(in.data() + peer * part, part, ncclFloat, peer, handle_.get(), in.stream()), "ncclSend");
    check(ncclRecv(out.data() + peer * part, part, ncclFloat, peer, handle_.get(), out.stream()), "ncclRecv");
  }
  check(ncclGroupEnd(), "ncclGroupEnd");
}

bool Communicator::finish(cudaStream_t stream, std::chrono::milliseconds timeout) {
  for (auto left = timeout; left.count() > 0; left -= kPollInterval) {
    std::this_thread::sleep_for(kPollInterval);
    const cudaError_t status = cudaStreamQuery(stream);
    if (status == cudaErrorNotReady) continue;
    fixtures::device::check(status, "cudaStreamQuery");
    check(ncclCommDestroy(handle_.release()), "ncclCommDestroy");
    return true;
  }
  check(ncclCommAbort(handle_.release()), "ncclCommAbort");
  return false;
}

}  // namespace scenarios
