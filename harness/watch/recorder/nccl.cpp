// NCCL's entry points.
#include <nccl.h>

#include "watch/recorder/communicators.h"

namespace {

using Status = ncclResult_t;
constexpr Status kMissing = ncclSystemError;
constexpr Status kNotReady = ncclInProgress;

bool succeeded(Status status) { return status == ncclSuccess || status == ncclInProgress; }

std::string_view bytes_of(const ncclUniqueId& id) { return {id.internal, sizeof id.internal}; }

// A user's reduction is a handle, which differs between ranks.
int reduction(ncclRedOp_t op) { return op < ncclNumOps ? static_cast<int>(op) : rankle::watch::kCustomReduction; }

}  // namespace

bool rankle::watch::describe_communicator(Ring& ring, Caller caller, const void* handle, int32_t& rank, int32_t& size) {
  static RealFunction rank_function;
  static RealFunction count_function;
  const auto ask = [&](RealFunction& function, const char* name, int32_t& answer) {
    const auto real = reinterpret_cast<decltype(&ncclCommCount)>(function.find(name, &ring, caller.address));
    return real && real(static_cast<ncclComm_t>(const_cast<void*>(handle)), &answer) == ncclSuccess;
  };
  return ask(count_function, "ncclCommCount", size) && ask(rank_function, "ncclCommUserRank", rank);
}

// clang-format off
#define RANKLE_WATCH_OPERATION(symbol, parameters, arguments, ...) \
  RANKLE_WATCH_AS(symbol, #symbol, false, parameters, arguments, \
                  Issue issue(call, comm, stream, (Arguments{count, type, __VA_ARGS__})), issue.confirm())
#define RANKLE_WATCH_INIT(symbol, parameters, arguments, ...) \
  RANKLE_WATCH_AS(symbol, #symbol, false, parameters, arguments, \
                  Initialisation init(call, __VA_ARGS__), init.confirm(made ? *made : nullptr, status == ncclSuccess))

RANKLE_WATCH_OPERATION(ncclAllReduce,
    (const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream),
    (in, out, count, type, op, comm, stream), reduction(op))
RANKLE_WATCH_OPERATION(ncclReduceScatter,
    (const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream),
    (in, out, count, type, op, comm, stream), reduction(op))
RANKLE_WATCH_OPERATION(ncclReduce,
    (const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op, int root, ncclComm_t comm,
     cudaStream_t stream),
    (in, out, count, type, op, root, comm, stream), reduction(op), root)
RANKLE_WATCH_OPERATION(ncclBroadcast,
    (const void* in, void* out, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream),
    (in, out, count, type, root, comm, stream), kNoReduction, root)
RANKLE_WATCH_OPERATION(ncclBcast,
    (void* data, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream),
    (data, count, type, root, comm, stream), kNoReduction, root)
RANKLE_WATCH_OPERATION(ncclGather,
    (const void* in, void* out, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream),
    (in, out, count, type, root, comm, stream), kNoReduction, root)
RANKLE_WATCH_OPERATION(ncclScatter,
    (const void* in, void* out, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream),
    (in, out, count, type, root, comm, stream), kNoReduction, root)
RANKLE_WATCH_OPERATION(ncclAllGather,
    (const void* in, void* out, size_t count, ncclDataType_t type, ncclComm_t comm, cudaStream_t stream),
    (in, out, count, type, comm, stream), kNoReduction)
RANKLE_WATCH_OPERATION(ncclAlltoAll,
    (const void* in, void* out, size_t count, ncclDataType_t type, ncclComm_t comm, cudaStream_t stream),
    (in, out, count, type, comm, stream), kNoReduction)
RANKLE_WATCH_OPERATION(ncclSend,
    (const void* in, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream),
    (in, count, type, peer, comm, stream), kNoReduction, peer)
RANKLE_WATCH_OPERATION(ncclRecv,
    (void* out, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream),
    (out, count, type, peer, comm, stream), kNoReduction, peer)

RANKLE_WATCH(ncclGroupStart, (), (), , start_group(call))
RANKLE_WATCH(ncclGroupEnd, (), (), end_group(call), ended_group(call))

RANKLE_WATCH_INIT(ncclCommInitRank, (ncclComm_t* made, int size, ncclUniqueId id, int rank),
    (made, size, id, rank), bytes_of(id), rank, size)
RANKLE_WATCH_INIT(ncclCommInitRankConfig, (ncclComm_t* made, int size, ncclUniqueId id, int rank, ncclConfig_t* config),
    (made, size, id, rank, config), bytes_of(id), rank, size)
RANKLE_WATCH_INIT(ncclCommInitRankScalable,
    (ncclComm_t* made, int size, int rank, int id_count, ncclUniqueId* ids, ncclConfig_t* config),
    (made, size, rank, id_count, ids, config), ids && id_count > 0 ? bytes_of(*ids) : "", rank, size)
RANKLE_WATCH_INIT(ncclCommSplit, (ncclComm_t parent, int colour, int key, ncclComm_t* made, ncclConfig_t* config),
    (parent, colour, key, made, config), parent, colour, colour != NCCL_SPLIT_NOCOLOR)
RANKLE_WATCH_INIT(ncclCommShrink,
    (ncclComm_t parent, int* excluded, int count, ncclComm_t* made, ncclConfig_t* config, int flags),
    (parent, excluded, count, made, config, flags), parent, 0, true)
RANKLE_WATCH(ncclCommInitAll, (ncclComm_t* made, int count, const int* devices), (made, count, devices),
    call.take_stack(), add_local_communicators(call, reinterpret_cast<void**>(made), count, devices))

RANKLE_WATCH(ncclCommFinalize, (ncclComm_t comm), (comm), waits_for_communicator(call, comm, false), )
RANKLE_WATCH(ncclCommDestroy, (ncclComm_t comm), (comm),
    waits_for_communicator(call, comm, true), closed_communicator(call, comm))
RANKLE_WATCH(ncclCommAbort, (ncclComm_t comm), (comm),
    waits_for_communicator(call, comm, true); closed_communicator(call, comm), )
// clang-format on
