#pragma once

#include <nccl.h>

#include <chrono>
#include <vector>

#include "fixtures/device/device.h"

namespace scenarios {

// One rank of an NCCL communicator.
class Communicator {
 public:
  // All ranks in this process, rank R on device R.
  static std::vector<Communicator> for_threads(int ranks);

  // This process's rank, on the current device. The ranks meet through a file in the user's cache.
  static Communicator for_process(int rank, int ranks);

  int rank() const { return rank_; }
  int ranks() const { return ranks_; }

  // Queues an exchange in which part P of `in` goes to rank P, and part P of `out` comes from it.
  void all_to_all(const fixtures::device::Array& in, const fixtures::device::Array& out) const;

  // Waits for `stream` as a watchdog does. Returns true and destroys the communicator if the stream finishes within
  // `timeout`. Otherwise it aborts the communicator, which lets the stream go on.
  bool finish(cudaStream_t stream, std::chrono::milliseconds timeout);

 private:
  Communicator(ncclComm_t handle, int rank, int ranks) : handle_(handle), rank_(rank), ranks_(ranks) {}

  std::unique_ptr<ncclComm, fixtures::device::Destroyer<ncclCommAbort>> handle_;
  int rank_;
  int ranks_;
};

}  // namespace scenarios
