// NCCL's entry points.
#include <cstring>

#include "gpu/nccl/group.h"
#include "runtime/entry/cuda/handles.h"

using namespace rankle::cuda;       // NOLINT(google-build-using-namespace)
using namespace rankle::gpu::nccl;  // NOLINT(google-build-using-namespace)

namespace {

constexpr int kNcclVersion = 22809;
constexpr int kNcclTypes = 12;
constexpr unsigned kConfigMagic = 0xcafebeef;
constexpr int kShrinkAborts = 1;

using Comms = Handles<ncclComm_t, CommPtr>;
using Windows = Handles<ncclWindow_t, CommPtr>;

template <class Body>
[[gnu::always_inline]] inline ncclResult_t nccl_api(Body body, const char* name = __builtin_FUNCTION()) {
  const Entry entry(name, __builtin_return_address(0));
  return entry.admit(Needs::kDevices) == cudaSuccess ? body() : ncclUnhandledCudaError;
}

template <class Body>
ncclResult_t with_comm(ncclComm_t handle, Body body) {
  const CommPtr comm = Comms::find(handle);
  if (comm == nullptr) return refuse_in_group(ncclInvalidArgument);
  check_not_freed(*comm);
  return body(comm);
}

template <class T>
ncclResult_t tell(ncclComm_t handle, T* place, T Comm::*field) {
  return with_comm(handle, [&](const CommPtr& comm) {
    return comm->formed && give(place, (*comm).*field) == cudaSuccess ? ncclSuccess : ncclInvalidArgument;
  });
}

// Makes a handle, and takes it back if `begin` fails. `blocking` holds unless the configuration says otherwise.
template <class Begin>
ncclResult_t make(ncclComm_t* handle, Context& context, const ncclConfig_t* config, int blocking, Begin begin) {
  if (config != nullptr && config->magic == kConfigMagic && config->blocking != NCCL_CONFIG_UNDEF_INT)
    blocking = config->blocking;
  const bool is_sound = config == nullptr || config->magic == kConfigMagic;
  if (handle == nullptr || !is_sound || (blocking != 0 && blocking != 1)) return refuse_in_group(ncclInvalidArgument);
  const CommPtr comm = make_comm(context, blocking);
  *handle = Comms::add(comm);
  const ncclResult_t result = begin(comm);
  if (result != ncclSuccess && result != ncclInProgress) Comms::take(std::exchange(*handle, nullptr));
  return result;
}

ncclResult_t init_rank(ncclComm_t* handle, Context& context, int size, const ncclUniqueId& id, int rank,
                       const ncclConfig_t* config) {
  context.active = true;
  return make(handle, context, config, 1, [&](const CommPtr& comm) { return init(comm, id, size, rank); });
}

ncclResult_t end(ncclComm_t handle, bool aborts) {
  if (handle == nullptr) return ncclSuccess;
  // The handle stays, so that a later use of it can be reported.
  return with_comm(handle, [&](const CommPtr& comm) { return destroy(comm, aborts); });
}

struct Buffers {
  const void* input;
  void* output;
};

ncclResult_t issue(Kind kind, Buffers buffers, size_t count, ncclDataType_t type, std::optional<ncclRedOp_t> op,
                   std::optional<int> root, ncclComm_t handle, cudaStream_t stream) {
  return with_comm(handle, [&](const CommPtr& comm) {
    Operation operation{{kind, type, count, Reduction::kNone, root.value_or(-1)},
                        address_of(buffers.input),
                        address_of(buffers.output)};
    if (static_cast<unsigned>(type) >= kNcclTypes || root.value_or(0) < 0 || count > kDeviceBytes)
      return refuse_in_group(ncclInvalidArgument);
    if (op.has_value()) operation.signature.reduction = static_cast<Reduction>(*op);
    if (op.has_value() && static_cast<unsigned>(*op) >= ncclNumOps) {
      const size_t index = static_cast<unsigned>(*op) - ncclNumOps;
      if (index >= comm->scalars.size() || !comm->scalars[index].has_value() || comm->scalars[index]->type != type) {
        return refuse_in_group(ncclInvalidArgument);
      }
      operation.signature.reduction = Reduction::kScaledSum;
      operation.scalar = *comm->scalars[index];
    }
    if (process().sticky_error != cudaSuccess || find_stream(stream, operation.stream, comm->context) != cudaSuccess) {
      return refuse_in_group(ncclUnhandledCudaError);
    }
    operation.origin = here();
    return add_to_group(comm, operation);
  });
}

}  // namespace

extern "C" {

ncclResult_t ncclGetVersion(int* version) {
  return give(version, kNcclVersion) == cudaSuccess ? ncclSuccess : ncclInvalidArgument;
}

const char* ncclGetErrorString(ncclResult_t result) {
  constexpr const char* kMeanings[] = {"no error",
                                       "unhandled cuda error",
                                       "unhandled system error",
                                       "internal error",
                                       "invalid argument",
                                       "invalid usage",
                                       "remote process exited or there was a network error",
                                       "NCCL operation in progress"};
  return static_cast<size_t>(result) < std::size(kMeanings) ? kMeanings[result] : "unknown result code";
}

const char* ncclGetLastError(ncclComm_t) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const Entry entry(__func__, __builtin_return_address(0));
  if (entry.admit(Needs::kNothing) != cudaSuccess) return ncclSystemError;
  return give(id, make_unique_id()) == cudaSuccess ? ncclSuccess : ncclInvalidArgument;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
  return nccl_api([&] { return init_rank(comm, current_context(), size, id, rank, nullptr); });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank, ncclConfig_t* config) {
  return nccl_api([&] { return init_rank(comm, current_context(), size, id, rank, config); });
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t* comm, int size, int rank, int id_count, ncclUniqueId* ids,
                                      ncclConfig_t* config) {
  return nccl_api([&] {
    if (id_count < 1 || ids == nullptr) return refuse_in_group(ncclInvalidArgument);
    return init_rank(comm, current_context(), size, ids[0], rank, config);
  });
}

ncclResult_t ncclCommInitAll(ncclComm_t* comms, int count, const int* devices) {
  return nccl_api([&] {
    if (comms == nullptr || count < 1) return ncclInvalidArgument;
    const auto context_of = [&](int rank) { return primary_context(devices != nullptr ? devices[rank] : rank); };
    for (int rank = 0; rank < count; ++rank) {
      if (context_of(rank) == nullptr) return ncclInvalidArgument;
    }
    const ncclUniqueId id = make_unique_id();
    group_start();
    for (int rank = 0; rank < count; ++rank) init_rank(comms + rank, *context_of(rank), count, id, rank, nullptr);
    return group_end();
  });
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* child, ncclConfig_t* config) {
  return nccl_api([&] {
    return with_comm(comm, [&](const CommPtr& parent) {
      if (color != NCCL_SPLIT_NOCOLOR) {
        return make(child, *parent->context, config, parent->blocking,
                    [&](const CommPtr& made) { return split(parent, color, key, made); });
      }
      give_if_asked(child, nullptr);
      return split(parent, color, key, nullptr);
    });
  });
}

ncclResult_t ncclCommShrink(ncclComm_t comm, int* excluded, int count, ncclComm_t* child, ncclConfig_t* config,
                            int flags) {
  return nccl_api([&] {
    if (excluded == nullptr || count < 1) return refuse_in_group(ncclInvalidArgument);
    return with_comm(comm, [&](const CommPtr& parent) {
      return make(child, *parent->context, config, parent->blocking, [&](const CommPtr& made) {
        return shrink(parent, std::span(excluded, count), (flags & kShrinkAborts) != 0, made);
      });
    });
  });
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return nccl_api([&] { return comm != nullptr ? with_comm(comm, finalize) : ncclSuccess; });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return nccl_api([&] { return end(comm, false); });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return nccl_api([&] { return end(comm, true); });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  return nccl_api([&] {
    return with_comm(comm, [&](const CommPtr& found) {
      return give(error, async_error(*found)) == cudaSuccess ? ncclSuccess : ncclInvalidArgument;
    });
  });
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* size) {
  return nccl_api([&] { return tell(comm, size, &Comm::size); });
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return nccl_api([&] { return tell(comm, rank, &Comm::rank); });
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  return nccl_api([&] {
    return with_comm(comm, [&](const CommPtr& found) {
      return give(device, found->context->device) == cudaSuccess ? ncclSuccess : ncclInvalidArgument;
    });
  });
}

// Registration only makes transfers faster.
ncclResult_t ncclCommRegister(ncclComm_t comm, void* buffer, size_t, void** handle) {
  give_if_asked(handle, buffer);
  return nccl_api([&] { return with_comm(comm, [](const CommPtr&) { return ncclSuccess; }); });
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void*) {
  return nccl_api([&] { return with_comm(comm, [](const CommPtr&) { return ncclSuccess; }); });
}

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* buffer, size_t bytes, ncclWindow_t* window, int) {
  return nccl_api([&] {
    return with_comm(comm, [&](const CommPtr& found) {
      if (buffer == nullptr || bytes == 0) return ncclSuccess;
      if (window == nullptr) return refuse_in_group(ncclInvalidArgument);
      const ncclResult_t result = register_window(found, address_of(buffer));
      *window = result == ncclSuccess || result == ncclInProgress ? Windows::add(found) : nullptr;
      return result;
    });
  });
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window) {
  return nccl_api([&] {
    if (window == nullptr) return ncclSuccess;
    return with_comm(comm, [&](const CommPtr& found) {
      if (Windows::find(window) != found) return ncclInvalidArgument;
      Windows::take(window);
      return ncclSuccess;
    });
  });
}

ncclResult_t ncclMemAlloc(void** pointer, size_t bytes) {
  return nccl_api([&] {
    uint64_t address = 0;
    if (allocate(MemoryKind::kDevice, bytes, 0, address) != cudaSuccess) return ncclUnhandledCudaError;
    if (address != 0) memory().near(address)->of_nccl = true;
    return give(pointer, bytes_at(address)) == cudaSuccess ? ncclSuccess : ncclInvalidArgument;
  });
}

ncclResult_t ncclMemFree(void* pointer) {
  return nccl_api(
      [&] { return free_device(address_of(pointer)) == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError; });
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* value, ncclDataType_t type,
                                      ncclScalarResidence_t residence, ncclComm_t comm) {
  return nccl_api([&] {
    if (op == nullptr || value == nullptr || static_cast<unsigned>(type) >= kNcclTypes) return ncclInvalidArgument;
    return with_comm(comm, [&](const CommPtr& found) {
      Scalar scalar{type, residence == ncclScalarDevice ? address_of(value) : 0};
      if (residence != ncclScalarDevice) std::memcpy(scalar.bytes, value, size_of(type));
      auto& scalars = found->scalars;
      const size_t index = std::find(scalars.begin(), scalars.end(), std::nullopt) - scalars.begin();
      scalars.resize(std::max(scalars.size(), index + 1));
      scalars[index] = scalar;
      *op = static_cast<ncclRedOp_t>(ncclNumOps + index);
      return ncclSuccess;
    });
  });
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
  return nccl_api([&] {
    return with_comm(comm, [&](const CommPtr& found) {
      const size_t index = static_cast<size_t>(op) - ncclNumOps;
      const bool exists =
          index < found->scalars.size() && std::exchange(found->scalars[index], std::nullopt).has_value();
      return exists ? ncclSuccess : ncclInvalidArgument;
    });
  });
}

ncclResult_t ncclGroupStart() {
  return nccl_api([] { return group_start(), ncclSuccess; });
}

ncclResult_t ncclGroupEnd() {
  return nccl_api([] { return group_end(); });
}

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  return nccl_api([&] { return issue(Kind::kAllReduce, {input, output}, count, type, op, {}, comm, stream); });
}

ncclResult_t ncclReduce(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op, int root,
                        ncclComm_t comm, cudaStream_t stream) {
  return nccl_api([&] { return issue(Kind::kReduce, {input, output}, count, type, op, root, comm, stream); });
}

ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
  return nccl_api([&] { return issue(Kind::kReduceScatter, {input, output}, count, type, op, {}, comm, stream); });
}

ncclResult_t ncclBroadcast(const void* input, void* output, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return nccl_api([&] { return issue(Kind::kBroadcast, {input, output}, count, type, {}, root, comm, stream); });
}

ncclResult_t ncclBcast(void* buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream) {
  return nccl_api([&] { return issue(Kind::kBroadcast, {buffer, buffer}, count, type, {}, root, comm, stream); });
}

ncclResult_t ncclAllGather(const void* input, void* output, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  return nccl_api([&] { return issue(Kind::kAllGather, {input, output}, count, type, {}, {}, comm, stream); });
}

ncclResult_t ncclAlltoAll(const void* input, void* output, size_t count, ncclDataType_t type, ncclComm_t comm,
                          cudaStream_t stream) {
  return nccl_api([&] { return issue(Kind::kAllToAll, {input, output}, count, type, {}, {}, comm, stream); });
}

ncclResult_t ncclGather(const void* input, void* output, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                        cudaStream_t stream) {
  return nccl_api([&] { return issue(Kind::kGather, {input, output}, count, type, {}, root, comm, stream); });
}

ncclResult_t ncclScatter(const void* input, void* output, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                         cudaStream_t stream) {
  return nccl_api([&] { return issue(Kind::kScatter, {input, output}, count, type, {}, root, comm, stream); });
}

ncclResult_t ncclSend(const void* input, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return nccl_api([&] { return issue(Kind::kSend, {input, nullptr}, count, type, {}, peer, comm, stream); });
}

ncclResult_t ncclRecv(void* output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
  return nccl_api([&] { return issue(Kind::kRecv, {nullptr, output}, count, type, {}, peer, comm, stream); });
}
}
