// A launch: the operations that one group gives one rank, as they run on a stream.
#pragma once

#include "gpu/nccl/comm.h"

namespace rankle::gpu::nccl {

struct Operation {
  Signature signature;
  uint64_t input = 0;
  uint64_t output = 0;
  Stream* stream = nullptr;
  Scalar scalar;  // For Reduction::kScaledSum.
  Origin origin;
};

class Launch final : public Collective {
 public:
  // Issues the operations: they take their places in the communicator's order, and are matched with their peers'.
  Launch(CommPtr comm, std::vector<Operation> operations);

  std::span<const Part> parts() const { return parts_; }
  void run(Work& work, bool takes_turn);

  std::string describe() const override;
  bool stuck_by_fault() const override;
  std::vector<Absent> absent() const override;

 private:
  bool has_kind(std::string_view name) const;
  bool is_all_to_all() const;
  void start(const Operation& operation, const Part& part, Work& work) const;
  bool can_finish(const Operation& operation, const Part& part) const;
  void finish(const Operation& operation, const Part& part, Work& work) const;
  Blocked explain() const;

  CommPtr comm_;
  std::vector<Operation> operations_;
  std::vector<Part> parts_;  // By operation.
  uint64_t number_;
  Strike strike_;
};

// `launch` is null when the operations are being captured; each run of the graph then issues them. `with_others` says
// that the group has another launch on this device.
void place_launch(Stream& stream, const CommPtr& comm, const std::vector<Operation>& operations,
                  const std::shared_ptr<Launch>& launch, bool with_others);

}  // namespace rankle::gpu::nccl
