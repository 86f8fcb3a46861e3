// Stream capture, and whole graphs.
#include "runtime/entry/cuda/graphs.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

cudaError_t instantiate(cudaGraphExec_t* handle, cudaGraph_t graph, unsigned long long flags) {
  return with_graph(graph, [&](Graph& found) {
    if (found.has_memory_nodes() && !found.last_instance.expired()) return cudaErrorNotSupported;
    std::shared_ptr<GraphExec> executable = GraphExec::instantiate(found);
    if (executable == nullptr) return cudaErrorInvalidValue;
    if ((flags & cudaGraphInstantiateFlagAutoFreeOnLaunch) != 0) executable->free_on_launch();
    found.last_instance = executable;
    return give(handle, Executables::add(std::move(executable)));
  });
}

cudaError_t update(cudaGraphExec_t executable, cudaGraph_t graph, cudaGraphExecUpdateResult* result) {
  return with_executable(executable, [&](GraphExec& old) {
    return with_graph(graph, [&](const Graph& fresh) {
      const bool updated = old.update(fresh);
      give_if_asked(result, updated ? cudaGraphExecUpdateSuccess : cudaGraphExecUpdateErrorTopologyChanged);
      return updated ? cudaSuccess : cudaErrorGraphExecUpdateFailure;
    });
  });
}

cudaError_t describe_capture(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                             cudaGraph_t* graph = nullptr, const cudaGraphNode_t** tails = nullptr,
                             size_t* count = nullptr) {
  if (status == nullptr) return cudaErrorInvalidValue;
  return with_stream(stream, [&](Stream& found) {
    RANKLE_TRY(capture_status(found, *status));
    if (*status != cudaStreamCaptureStatusActive) return cudaSuccess;
    give_if_asked(id, found.capture->id);
    if (graph != nullptr) *graph = Graphs::find_or_add(found.capture->graph);
    give_if_asked(tails, reinterpret_cast<const cudaGraphNode_t*>(found.capture_tails.data()));
    give_if_asked(count, found.capture_tails.size());
    return cudaSuccess;
  });
}

cudaError_t set_tails(cudaStream_t stream, const cudaGraphNode_t* handles, size_t count, unsigned flags) {
  return with_stream(stream, [&](Stream& found) {
    if (found.capture == nullptr) return cudaErrorIllegalState;
    std::vector<Node*> nodes;
    RANKLE_TRY(find_nodes(*found.capture->graph, handles, count, nodes));
    if (flags == cudaStreamSetCaptureDependencies) found.capture_tails.clear();
    return join_capture(found, found.capture, nodes);
  });
}

}  // namespace

extern "C" {

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return api([&] {
    if (mode > cudaStreamCaptureModeRelaxed) return cudaErrorInvalidValue;
    return with_stream(stream, [&](Stream& found) { return begin_capture(found, mode); });
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* handle) {
  return api([&] {
    return with_stream(stream, [&](Stream& found) {
      std::shared_ptr<Graph> graph;
      const cudaError_t error = end_capture(found, graph);
      if (handle != nullptr) *handle = graph != nullptr ? Graphs::find_or_add(graph) : nullptr;
      return error;
    });
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return api([&] { return describe_capture(stream, status, nullptr); });
}

cudaError_t rankleStreamGetCaptureId(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id) {
  return api([&] { return describe_capture(stream, status, id); });
}

cudaError_t rankleStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                                       cudaGraph_t* graph, const cudaGraphNode_t** tails, size_t* count) {
  return api([&] { return describe_capture(stream, status, id, graph, tails, count); });
}

cudaError_t rankleStreamGetCaptureInfoWithEdges(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                                unsigned long long* id, cudaGraph_t* graph,
                                                const cudaGraphNode_t** tails, const void** edges, size_t* count) {
  give_if_asked(edges, nullptr);
  return api([&] { return describe_capture(stream, status, id, graph, tails, count); });
}

cudaError_t rankleStreamUpdateCaptureDependencies(cudaStream_t stream, cudaGraphNode_t* nodes, size_t count,
                                                  unsigned flags) {
  return api([&] { return set_tails(stream, nodes, count, flags); });
}

cudaError_t rankleStreamUpdateCaptureDependenciesWithEdges(cudaStream_t stream, cudaGraphNode_t* nodes, const void*,
                                                           size_t count, unsigned flags) {
  return api([&] { return set_tails(stream, nodes, count, flags); });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return api(Needs::kNothing, [&] {
    if (mode == nullptr || *mode > cudaStreamCaptureModeRelaxed) return cudaErrorInvalidValue;
    std::swap(*mode, thread().capture_mode);
    return cudaSuccess;
  });
}

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned flags) {
  return api([&] { return flags == 0 ? give(graph, Graphs::add(std::make_shared<Graph>())) : cudaErrorInvalidValue; });
}

cudaError_t cudaGraphClone(cudaGraph_t* clone, cudaGraph_t graph) {
  return api([&] {
    return with_graph(graph, [&](const Graph& found) {
      return found.has_memory_nodes() ? cudaErrorNotSupported : give(clone, Graphs::add(found.clone()));
    });
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return api(Needs::kDevices, [&] { return Graphs::take(graph) != nullptr ? cudaSuccess : cudaErrorInvalidValue; });
}

// The older forms are other names for this one. They have an aligned pointer in place of the flags, so the one bit that
// matters here is clear.
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
  return api([&] { return instantiate(executable, graph, flags); });
}

cudaError_t cudaGraphInstantiateWithParams(cudaGraphExec_t* executable, cudaGraph_t graph,
                                           cudaGraphInstantiateParams* parameters) {
  return api([&] {
    if (parameters == nullptr) return cudaErrorInvalidValue;
    const cudaError_t error = instantiate(executable, graph, parameters->flags);
    parameters->errNode_out = nullptr;
    parameters->result_out = error == cudaSuccess ? cudaGraphInstantiateSuccess : cudaGraphInstantiateInvalidStructure;
    return error;
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return api([&] {
    return with_executable(executable, [&](GraphExec& found) {
      return with_stream(stream, [&](Stream& on) { return found.launch(on); });
    });
  });
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
  return api([&] {
    return with_executable(
        executable, [&](GraphExec&) { return with_stream(stream, [](Stream& on) { return submit(on, {here()}); }); });
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return api(Needs::kDevices, [&] {
    const std::shared_ptr<GraphExec> found = Executables::take(executable);
    if (found == nullptr) return cudaErrorInvalidValue;
    found->release();
    return cudaSuccess;
  });
}

cudaError_t rankleGraphExecUpdate11(cudaGraphExec_t executable, cudaGraph_t graph, cudaGraphNode_t* culprit,
                                    cudaGraphExecUpdateResult* result) {
  give_if_asked(culprit, nullptr);
  return api([&] { return update(executable, graph, result); });
}

cudaError_t rankleGraphExecUpdate12(cudaGraphExec_t executable, cudaGraph_t graph,
                                    cudaGraphExecUpdateResultInfo* info) {
  give_if_asked(info, cudaGraphExecUpdateResultInfo{cudaGraphExecUpdateError});
  return api([&] { return update(executable, graph, info != nullptr ? &info->result : nullptr); });
}
}
