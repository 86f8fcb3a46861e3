// One rank's handle on a communicator, from its making to its end.
#pragma once

#include <optional>

#include "gpu/faults.h"
#include "gpu/nccl/clique.h"
#include "gpu/stream.h"

namespace rankle::gpu::nccl {

// The factor of ncclRedOpCreatePreMulSum.
struct Scalar {
  ncclDataType_t type = ncclInt8;
  uint64_t device_address = 0;  // Read when the collective runs; if 0, `bytes` holds the value.
  std::byte bytes[8] = {};
};

struct Comm {
  Member& member() const { return clique->members[rank]; }
  // False while it is being made or used in the background, and after its end has been asked for.
  bool usable() const { return formed && !in_progress && !finalized && !destroyed; }

  Context* context = nullptr;
  Clique* clique = nullptr;
  int rank = 0;
  int size = 0;
  bool blocking = true;
  bool connects_lazily = true;   // NCCL_RUNTIME_CONNECT
  bool orders_launches = false;  // NCCL_LAUNCH_ORDER_IMPLICIT
  bool has_windows = true;       // NCCL_WIN_ENABLE
  bool may_use_trees = true;     // NCCL_ALGO
  Topic topic = kNoTopic;

  bool formed = false;
  bool in_progress = false;
  bool finalized = false;
  bool destroyed = false;
  bool aborted = false;
  bool noticed_death = false;
  ncclResult_t async_error = ncclSuccess;
  std::optional<Origin> freed;  // The destroy or abort, once it has returned.

  uint64_t operations = 0;
  uint64_t meetings = 0;
  FaultCounts fault_counts{};
  WorkPtr last_launch;
  uint32_t graph_holds = 0;  // Captured launches that still exist.
  std::vector<std::optional<Scalar>> scalars;
};
using CommPtr = std::shared_ptr<Comm>;

ncclUniqueId make_unique_id();
// NCCL_COMM_BLOCKING overrides `blocking`.
CommPtr make_comm(Context& context, bool blocking);

// Within a group, these take effect at its end.
ncclResult_t init(const CommPtr& comm, const ncclUniqueId& id, int size, int rank);
// `child` is null for NCCL_SPLIT_NOCOLOR.
ncclResult_t split(const CommPtr& parent, int color, int key, const CommPtr& child);
ncclResult_t shrink(const CommPtr& parent, std::span<const int> excluded, bool aborts, const CommPtr& child);
ncclResult_t finalize(const CommPtr& comm);
ncclResult_t destroy(const CommPtr& comm, bool aborts);
ncclResult_t async_error(Comm& comm);
// Ends the schedule if the communicator has been freed. NCCL's handle is then a dangling pointer.
void check_not_freed(const Comm& comm);
// Every rank calls it, and it returns when all have.
ncclResult_t register_window(const CommPtr& comm, uint64_t address);
// The first half of an abort: the rank's operations end, stuck ones too.
void end_operations(Comm& comm);

std::vector<Part> connections_for(const Comm& comm, const Signature& signature);

struct Condition {
  std::function<bool()> holds;
  std::function<Blocked()> explain;
  bool depends_on_processes = false;
};
// Takes one step, whether it has to wait or not. Whoever makes the condition hold wakes the rank's Member.
void await(Comm& comm, trace::OpKind kind, const Origin& origin, const Condition& condition);

// Who has to go on before a rank does anything more on the host.
Collective::Absent find_host(const Clique& clique, int rank);
// "rank 1" or "ranks 1, 2 and 5", and their actors as blockers.
Blocked waiting_for(const std::vector<Collective::Absent>& absent, std::string_view to_do);

}  // namespace rankle::gpu::nccl
