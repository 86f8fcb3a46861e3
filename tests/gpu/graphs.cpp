// The rules for stream capture and graphs.
#include "gpu_test.h"

template <class Body>
cudaGraphExec_t captured(cudaStream_t stream, Body body) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  body();
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  OK(cudaGraphDestroy(graph));
  return executable;
}

void order(cudaStream_t later, cudaStream_t earlier) {
  cudaEvent_t event = new_event();
  OK(cudaEventRecord(event, earlier));
  OK(cudaStreamWaitEvent(later, event, 0));
}

BEHAVIOUR(capture_records_work) {
  float *source = on_device(1), *target = on_device();
  cudaStream_t stream = new_stream();
  static int runs = 0;
  cudaGraphExec_t graph = captured(stream, [&] {
    void* scratch = nullptr;
    OK(cudaMallocAsync(&scratch, kBytes, stream));
    OK(cudaMemcpyAsync(scratch, source, kBytes, cudaMemcpyDefault, stream));
    OK(cudaMemcpyAsync(target, scratch, kBytes, cudaMemcpyDefault, stream));
    OK(cudaFreeAsync(scratch, stream));
    OK(cudaLaunchHostFunc(
        stream, [](void*) { ++runs; }, nullptr));
  });
  CHECK(value_at(target, stream) == 0 && runs == 0);
  OK(cudaGraphLaunch(graph, new_stream()));
  OK(cudaGraphLaunch(graph, stream));
  OK(cudaGraphExecDestroy(graph));
  CHECK(value_at(target, stream) == 1 && runs == 2);
}

BEHAVIOUR(graph_branches) {
  float* data = on_device(1);
  cudaStream_t stream = new_stream(), side = new_stream();
  cudaGraphExec_t graph = captured(stream, [&] {
    order(side, stream);
    OK(cudaMemsetAsync(data, 0, 8, stream));
    OK(cudaMemsetAsync(data + (bad ? 1 : 2), 0, 8, side));
    order(stream, side);
  });
  OK(cudaGraphLaunch(graph, stream));
  CHECK(value_at(data + 2, stream) == 0);
}

BEHAVIOUR(capture_errors) {
  float* data = on_device();
  cudaStream_t stream = new_stream(cudaStreamDefault), side = new_stream();
  cudaEvent_t event = new_event();
  void* more = nullptr;
  const auto ends_with = [&](cudaStreamCaptureMode mode, auto body) {
    cudaGraph_t graph = nullptr;
    OK(cudaStreamBeginCapture(stream, mode));
    body();
    return cudaStreamEndCapture(stream, &graph);
  };
  const auto spoils = [&](cudaError_t error, auto call) {
    return ends_with(cudaStreamCaptureModeGlobal, [&] { CHECK(call() == error); }) == cudaErrorStreamCaptureInvalidated;
  };
  const auto malloc_elsewhere = [&] {
    cudaError_t error = cudaSuccess;
    on_threads(1, [&](int) { error = cudaMalloc(&more, 4); });
    return error;
  };
  CHECK(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal) == cudaErrorStreamCaptureUnsupported);
  CHECK(spoils(cudaErrorStreamCaptureUnsupported, [&] { return cudaStreamSynchronize(stream); }));
  CHECK(spoils(cudaErrorStreamCaptureUnsupported, [&] { return cudaDeviceSynchronize(); }));
  CHECK(spoils(cudaErrorCapturedEvent, [&] { return cudaEventRecord(event, stream), cudaEventQuery(event); }));
  CHECK(spoils(cudaErrorStreamCaptureImplicit, [&] { return cudaMemsetAsync(data, 0, 4, cudaStreamLegacy); }));
  CHECK(spoils(cudaErrorStreamCaptureUnsupported, malloc_elsewhere));
  OK(ends_with(cudaStreamCaptureModeThreadLocal, [&] { OK(malloc_elsewhere()); }));
  OK(ends_with(cudaStreamCaptureModeRelaxed, [&] { OK(cudaMalloc(&more, 4)); }));
  const auto fork_only = [&] {
    order(side, stream);
    OK(cudaMemsetAsync(data, 0, 4, side));
  };
  CHECK(ends_with(cudaStreamCaptureModeGlobal, fork_only) == cudaErrorStreamCaptureUnjoined);
  OK(cudaStreamSynchronize(side));
}

BEHAVIOUR(graph_from_nodes) {
  auto* data = reinterpret_cast<unsigned*>(on_device());
  cudaGraph_t graph = nullptr, child = nullptr;
  cudaGraphNode_t fill = nullptr, copy = nullptr, nested = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaMemsetParams parameters{.dst = data, .value = 7, .elementSize = 4, .width = 1, .height = 1};
  size_t count = 0;
  OK(cudaGraphCreate(&graph, 0), cudaGraphCreate(&child, 0));
  OK(cudaGraphAddMemcpyNode1D(&copy, child, nullptr, 0, data + 1, data, 4, cudaMemcpyDefault));
  OK(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &parameters));
  OK(cudaGraphAddChildGraphNode(&nested, graph, &fill, bad ? 0 : 1, child));
  OK(cudaGraphGetNodes(graph, nullptr, &count));
  CHECK(count == 2);
  OK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  OK(cudaGraphLaunch(executable, nullptr));
  CHECK(value_at(data + 1, nullptr) == 7);
  parameters.value = 8;
  OK(cudaGraphExecMemsetNodeSetParams(executable, fill, &parameters));
  OK(cudaGraphLaunch(executable, nullptr));
  CHECK(value_at(data + 1, nullptr) == 8);
  cudaGraphExecUpdateResultInfo info{};
  CHECK(cudaGraphExecUpdate(executable, child, &info) == cudaErrorGraphExecUpdateFailure);
  OK(cudaGraphExecUpdate(executable, graph, &info), cudaGraphLaunch(executable, nullptr));
  CHECK(value_at(data + 1, nullptr) == 7);
}

BEHAVIOUR(captured_collective) {
  Ranks().on_their_threads([&](const Rank& r) {
    cudaGraphExec_t graph = captured(r.stream, [&] { OK(r.all_reduce()); });
    for (int launch = 0; launch < 3; ++launch) OK(cudaGraphLaunch(graph, r.stream));
    CHECK(r.first() == 12);
    if (!bad) OK(cudaGraphExecDestroy(graph));
    OK(ncclCommFinalize(r.comm));
  });
}

BEHAVIOUR(query_during_a_capture) {
  cudaStream_t stream = new_stream();
  cudaEvent_t event = new_event();
  cudaGraph_t graph = nullptr;
  OK(cudaEventRecord(event, stream), cudaEventSynchronize(event));
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  on_threads(1, [&](int) {
    cudaStreamCaptureMode mode = cudaStreamCaptureModeThreadLocal;
    if (!bad) OK(cudaThreadExchangeStreamCaptureMode(&mode));
    CHECK(cudaEventQuery(event) == (bad ? cudaErrorStreamCaptureUnsupported : cudaSuccess));
  });
  OK(cudaStreamEndCapture(stream, &graph));
}

// A graph that allocates, and fills what it got.
struct Allocating {
  Allocating() {
    cudaMemAllocNodeParams wanted{.bytesize = kBytes};
    wanted.poolProps = {.allocType = cudaMemAllocationTypePinned, .location = {cudaMemLocationTypeDevice, 0}};
    OK(cudaGraphCreate(&graph, 0));
    OK(cudaGraphAddMemAllocNode(&allocation, graph, nullptr, 0, &wanted));
    data = static_cast<float*>(wanted.dptr);
    const cudaMemsetParams ones{.dst = data, .value = 1, .elementSize = 1, .width = kBytes, .height = 1};
    OK(cudaGraphAddMemsetNode(&fill, graph, &allocation, 1, &ones));
  }

  cudaGraph_t graph = nullptr;
  cudaGraphNode_t allocation = nullptr;
  cudaGraphNode_t fill = nullptr;
  float* data = nullptr;
};

BEHAVIOUR(graph_frees_its_memory) {
  const Allocating g;
  cudaGraphNode_t free = nullptr;
  cudaGraph_t other = nullptr;
  cudaGraphExec_t executable = nullptr, second = nullptr;
  OK(cudaGraphAddMemFreeNode(&free, g.graph, bad ? &g.allocation : &g.fill, 1, g.data), cudaGraphCreate(&other, 0));
  for (cudaGraph_t graph : {g.graph, other})
    CHECK(cudaGraphAddMemFreeNode(&free, graph, nullptr, 0, g.data) == cudaErrorInvalidValue);
  CHECK(cudaGraphClone(&other, g.graph) != cudaSuccess && cudaGraphDestroyNode(g.fill) != cudaSuccess);
  OK(cudaGraphInstantiate(&executable, g.graph));
  CHECK(cudaGraphInstantiate(&second, g.graph) != cudaSuccess);
  OK(cudaGraphLaunch(executable, nullptr), cudaGraphLaunch(executable, nullptr), cudaDeviceSynchronize());
}

BEHAVIOUR(graph_leaves_its_memory) {
  const Allocating g;
  cudaGraphExec_t executable = nullptr;
  const auto count = [](cudaGraphMemAttributeType which) {
    size_t bytes = 0;
    OK(cudaDeviceGetGraphMemAttribute(0, which, &bytes));
    return bytes;
  };
  OK(cudaGraphInstantiate(&executable, g.graph));
  OK(cudaGraphLaunch(executable, nullptr));
  CHECK(cudaGraphLaunch(executable, nullptr) == cudaErrorInvalidValue);
  CHECK(value_at(g.data, nullptr) != 0 && count(cudaGraphMemAttrUsedMemCurrent) >= kBytes);
  OK(cudaFreeAsync(g.data, nullptr), cudaGraphLaunch(executable, nullptr), cudaGraphExecDestroy(executable));
  OK(cudaGraphInstantiate(&executable, g.graph, cudaGraphInstantiateFlagAutoFreeOnLaunch));
  OK(cudaGraphLaunch(executable, nullptr), cudaDeviceSynchronize(), cudaFree(g.data));
  CHECK(cudaFree(g.data) == cudaErrorInvalidValue && count(cudaGraphMemAttrReservedMemCurrent) >= kBytes);
  OK(cudaDeviceGraphMemTrim(0));
  CHECK(count(cudaGraphMemAttrReservedMemCurrent) == 0);
}

BEHAVIOUR(nodes_of_any_type) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaGraphNode_t last = nullptr;
  OK(cudaGraphCreate(&graph, 0));
  const auto append = [&](cudaGraphNodeParams& parameters) {
    const cudaGraphNode_t before = last;
    OK(cudaGraphAddNode(&last, graph, &before, nullptr, before != nullptr ? 1 : 0, &parameters));
  };
  cudaGraphNodeParams allocation{cudaGraphNodeTypeMemAlloc}, fill{cudaGraphNodeTypeMemset};
  cudaGraphNodeParams copy{cudaGraphNodeTypeMemcpy}, free{cudaGraphNodeTypeMemFree};
  allocation.alloc.poolProps = {.allocType = cudaMemAllocationTypePinned, .location = {cudaMemLocationTypeDevice, 0}};
  allocation.alloc.bytesize = kBytes;
  append(allocation);
  void* data = free.free.dptr = allocation.alloc.dptr;
  float* result = pinned();
  fill.memset = {.dst = data, .value = 1, .elementSize = 1, .width = kBytes, .height = 1};
  copy.memcpy.copyParams = {
      .srcPtr = {data, kBytes}, .dstPtr = {result, kBytes}, .extent = {kBytes, 1, 1}, .kind = cudaMemcpyDefault};
  for (cudaGraphNodeParams* node : {&fill, &copy, &free}) append(*node);
  OK(cudaGraphInstantiate(&executable, graph));
  OK(cudaGraphLaunch(executable, nullptr));
  if (!bad) OK(cudaDeviceSynchronize());
  CHECK(result[kCount - 1] != 0 || bad);
  OK(cudaDeviceSynchronize());
}
