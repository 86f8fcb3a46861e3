// Building graphs node by node, and looking into them.
#include <algorithm>

#include "runtime/entry/cuda/copies.h"
#include "runtime/entry/cuda/graphs.h"
#include "runtime/entry/cuda/launches.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

cudaError_t to_task(const cudaKernelNodeParams* parameters, Task& task) {
  if (parameters == nullptr) return cudaErrorInvalidValue;
  return with_function(parameters->func, [&](Function& function) {
    const Launch shape = make_launch(parameters->gridDim, parameters->blockDim, parameters->sharedMemBytes,
                                     parameters->kernelParams, parameters->extra);
    return make_task(function, current_context(), shape, task);
  });
}

cudaError_t to_task(const Copy& copy, Task& task) { return make_task(copy, task); }

cudaError_t to_task(const cudaMemcpy3DParms* parameters, Task& task) {
  Copy copy;
  RANKLE_TRY(translate(parameters, copy));
  return make_task(copy, task);
}

cudaError_t to_task(const cudaMemsetParams* parameters, Task& task) {
  if (parameters == nullptr) return cudaErrorInvalidValue;
  const unsigned size = parameters->elementSize;
  if (size != 1 && size != 2 && size != 4) return cudaErrorInvalidValue;
  return make_task(Fill{{address_of(parameters->dst), parameters->pitch},
                        {parameters->width * size, parameters->height},
                        parameters->value,
                        size},
                   task);
}

cudaError_t to_task(const cudaHostNodeParams* parameters, Task& task) {
  if (parameters == nullptr || parameters->fn == nullptr) return cudaErrorInvalidValue;
  task = host_function_task([call = *parameters] { call.fn(call.userData); });
  return cudaSuccess;
}

cudaError_t to_task(Task ready, Task& task) {
  task = std::move(ready);
  return cudaSuccess;
}

template <class Description>
cudaError_t add_node(cudaGraphNode_t* handle, cudaGraph_t graph, const cudaGraphNode_t* after, size_t count,
                     const Description& description) {
  RANKLE_TRY(handle != nullptr ? ensure_context() : cudaErrorInvalidValue);
  return with_graph(graph, [&](Graph& found) {
    Task task;
    std::vector<Node*> earlier;
    RANKLE_TRY(to_task(description, task));
    RANKLE_TRY(find_nodes(found, after, count, earlier));
    return give(handle, handle_of(&found.add(current_context(), std::move(task), earlier)));
  });
}

cudaError_t add_child_node(NEW_NODE, cudaGraph_t child) {
  return with_graph(child, [&](const Graph& found) {
    if (found.has_memory_nodes()) return cudaErrorNotSupported;
    std::shared_ptr<const Graph> copy = found.clone();
    RANKLE_TRY(add_node(node, graph, after, count, Task{here(), cudaGraphNodeTypeGraph}));
    node_of(*node)->child = std::move(copy);
    return cudaSuccess;
  });
}

// The two APIs lay these out alike, except for copies. Each member begins as the parameters of the call for its type
// do.
cudaError_t add_any_node(NEW_NODE, cudaGraphNodeParams* given) {
  if (given == nullptr) return cudaErrorInvalidValue;
  const auto add = [&](const auto& description) { return add_node(node, graph, after, count, description); };
  switch (given->type) {
    case cudaGraphNodeTypeKernel:
      return add(reinterpret_cast<const cudaKernelNodeParams*>(&given->kernel));
    case cudaGraphNodeTypeMemcpy:
      if (is_driver_call()) not_modelled("for a copy");
      return add(static_cast<const cudaMemcpy3DParms*>(&given->memcpy.copyParams));
    case cudaGraphNodeTypeMemset:
      return add(reinterpret_cast<const cudaMemsetParams*>(&given->memset));
    case cudaGraphNodeTypeHost:
      return add(reinterpret_cast<const cudaHostNodeParams*>(&given->host));
    case cudaGraphNodeTypeEmpty:
      return add(Task{here()});
    case cudaGraphNodeTypeGraph:
      if (given->graph.ownership != cudaGraphChildGraphOwnershipClone) not_modelled("with a graph that it takes over");
      return add_child_node(node, graph, after, count, given->graph.graph);
    case cudaGraphNodeTypeEventRecord:
      return with_event(given->eventRecord.event, [&](const EventPtr& event) { return add(event_record_task(event)); });
    case cudaGraphNodeTypeWaitEvent:
      return with_event(given->eventWait.event, [&](const EventPtr& event) { return add(event_wait_task(event)); });
    case cudaGraphNodeTypeMemAlloc:
      return add_allocation_node(node, graph, after, count, given->alloc.poolProps, given->alloc.bytesize,
                                 given->alloc.dptr);
    case cudaGraphNodeTypeMemFree:
      return add_free_node(node, graph, after, count, given->free.dptr);
    default:
      not_modelled(text("for nodes of type ", static_cast<int>(given->type)));
  }
}

// Without an executable graph, it changes the node itself.
template <class Description>
cudaError_t set_node(std::optional<cudaGraphExec_t> executable, cudaGraphNode_t handle,
                     const Description& description) {
  Task task;
  RANKLE_TRY(handle != nullptr ? to_task(description, task) : cudaErrorInvalidValue);
  Node& node = *node_of(handle);
  if (!executable.has_value())
    return task.type == node.task.type ? to_task(std::move(task), node.task) : cudaErrorInvalidValue;
  return with_executable(*executable, [&](GraphExec& found) {
    return found.set_task(node, std::move(task)) ? cudaSuccess : cudaErrorInvalidValue;
  });
}

// Without room for the nodes, it gives their number.
cudaError_t list(const std::vector<const Node*>& nodes, cudaGraphNode_t* handles, size_t* count) {
  if (count == nullptr) return cudaErrorInvalidValue;
  for (size_t index = 0; handles != nullptr && index < *count; ++index) {
    handles[index] = index < nodes.size() ? handle_of(nodes[index]) : nullptr;
  }
  return give(count, handles != nullptr ? std::min(*count, nodes.size()) : nodes.size());
}

template <class Test>
cudaError_t list_those(const Graph& graph, cudaGraphNode_t* handles, size_t* count, Test test) {
  std::vector<const Node*> nodes;
  for (const auto& node : graph.nodes) {
    if (test(*node)) nodes.push_back(node.get());
  }
  return list(nodes, handles, count);
}

bool comes_after(const Node& node, const Node* earlier) {
  return std::count(node.after.begin(), node.after.end(), earlier) > 0;
}

// All edges here are ordinary ones, whose data is zero.
cudaError_t clear_edges(cudaError_t error, uint64_t* edges, const size_t* count) {
  if (error == cudaSuccess && edges != nullptr) std::fill_n(edges, *count, 0);
  return error;
}

cudaError_t list_neighbours(cudaGraphNode_t handle, bool earlier, cudaGraphNode_t* handles, size_t* count) {
  if (handle == nullptr) return cudaErrorInvalidValue;
  const Node& node = *node_of(handle);
  return list_those(*node.graph, handles, count,
                    [&](const Node& other) { return earlier ? comes_after(node, &other) : comes_after(other, &node); });
}

cudaError_t list_edges(cudaGraph_t graph, cudaGraphNode_t* from, cudaGraphNode_t* to, size_t* count) {
  return with_graph(graph, [&](const Graph& found) {
    std::vector<const Node*> starts;
    std::vector<const Node*> ends;
    for (const auto& node : found.nodes) {
      starts.insert(starts.end(), node->after.begin(), node->after.end());
      ends.resize(starts.size(), node.get());
    }
    RANKLE_TRY(list(starts, from, count));
    return list(ends, to, count);
  });
}

cudaError_t change_edges(cudaGraph_t graph, const cudaGraphNode_t* from, const cudaGraphNode_t* to, size_t count,
                         bool adds) {
  return with_graph(graph, [&](const Graph& found) {
    if (!adds && found.has_memory_nodes()) return cudaErrorNotSupported;
    std::vector<Node*> starts;
    std::vector<Node*> ends;
    RANKLE_TRY(find_nodes(found, from, count, starts));
    RANKLE_TRY(find_nodes(found, to, count, ends));
    for (size_t index = 0; index < count; ++index) {
      if (comes_after(*ends[index], starts[index]) == adds) return cudaErrorInvalidValue;
      if (adds) ends[index]->after.push_back(starts[index]);
      if (!adds) std::erase(ends[index]->after, starts[index]);
    }
    return cudaSuccess;
  });
}

}  // namespace

cudaError_t rankle::cuda::find_nodes(const Graph& graph, const cudaGraphNode_t* handles, size_t count,
                                     std::vector<Node*>& nodes) {
  if (handles == nullptr && count > 0) return cudaErrorInvalidValue;
  for (cudaGraphNode_t handle : std::span(handles, count)) {
    if (handle == nullptr || node_of(handle)->graph != &graph) return cudaErrorInvalidValue;
    nodes.push_back(node_of(handle));
  }
  return cudaSuccess;
}

extern "C" {

cudaError_t cudaGraphAddKernelNode(NEW_NODE, const cudaKernelNodeParams* parameters) {
  return api([&] { return add_node(node, graph, after, count, parameters); });
}

cudaError_t cudaGraphAddMemcpyNode(NEW_NODE, const cudaMemcpy3DParms* parameters) {
  return api([&] { return add_node(node, graph, after, count, parameters); });
}

cudaError_t cudaGraphAddMemcpyNode1D(NEW_NODE, void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return api([&] { return add_node(node, graph, after, count, linear_copy(to, from, bytes, kind)); });
}

cudaError_t cudaGraphAddMemsetNode(NEW_NODE, const cudaMemsetParams* parameters) {
  return api([&] { return add_node(node, graph, after, count, parameters); });
}

cudaError_t cudaGraphAddHostNode(NEW_NODE, const cudaHostNodeParams* parameters) {
  return api([&] { return add_node(node, graph, after, count, parameters); });
}

cudaError_t cudaGraphAddEmptyNode(NEW_NODE) {
  return api([&] { return add_node(node, graph, after, count, Task{here()}); });
}

cudaError_t cudaGraphAddEventRecordNode(NEW_NODE, cudaEvent_t event) {
  return api([&] {
    return with_event(
        event, [&](const EventPtr& found) { return add_node(node, graph, after, count, event_record_task(found)); });
  });
}

cudaError_t cudaGraphAddEventWaitNode(NEW_NODE, cudaEvent_t event) {
  return api([&] {
    return with_event(
        event, [&](const EventPtr& found) { return add_node(node, graph, after, count, event_wait_task(found)); });
  });
}

cudaError_t cudaGraphAddChildGraphNode(NEW_NODE, cudaGraph_t child) {
  return api([&] { return add_child_node(node, graph, after, count, child); });
}

cudaError_t rankleGraphAddNode(NEW_NODE, cudaGraphNodeParams* parameters) {
  return api([&] { return add_any_node(node, graph, after, count, parameters); });
}

cudaError_t rankleGraphAddNodeWithEdges(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* after,
                                        const void*, size_t count, cudaGraphNodeParams* parameters) {
  return api([&] { return add_any_node(node, graph, after, count, parameters); });
}

cudaError_t cudaGraphDestroyNode(cudaGraphNode_t node) {
  return api([&] {
    if (node == nullptr) return cudaErrorInvalidValue;
    if (node_of(node)->graph->has_memory_nodes()) return cudaErrorNotSupported;
    node_of(node)->graph->remove(*node_of(node));
    return cudaSuccess;
  });
}

cudaError_t cudaGraphKernelNodeSetParams(cudaGraphNode_t node, const cudaKernelNodeParams* parameters) {
  return api([&] { return set_node({}, node, parameters); });
}

cudaError_t cudaGraphMemcpyNodeSetParams(cudaGraphNode_t node, const cudaMemcpy3DParms* parameters) {
  return api([&] { return set_node({}, node, parameters); });
}

cudaError_t cudaGraphMemsetNodeSetParams(cudaGraphNode_t node, const cudaMemsetParams* parameters) {
  return api([&] { return set_node({}, node, parameters); });
}

cudaError_t cudaGraphHostNodeSetParams(cudaGraphNode_t node, const cudaHostNodeParams* parameters) {
  return api([&] { return set_node({}, node, parameters); });
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* parameters) {
  return api([&] { return set_node(executable, node, parameters); });
}

cudaError_t cudaGraphExecMemcpyNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaMemcpy3DParms* parameters) {
  return api([&] { return set_node(executable, node, parameters); });
}

cudaError_t cudaGraphExecMemcpyNodeSetParams1D(cudaGraphExec_t executable, cudaGraphNode_t node, void* to,
                                               const void* from, size_t bytes, cudaMemcpyKind kind) {
  return api([&] { return set_node(executable, node, linear_copy(to, from, bytes, kind)); });
}

cudaError_t cudaGraphExecMemsetNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaMemsetParams* parameters) {
  return api([&] { return set_node(executable, node, parameters); });
}

cudaError_t cudaGraphExecHostNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                           const cudaHostNodeParams* parameters) {
  return api([&] { return set_node(executable, node, parameters); });
}

cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, cudaGraphNodeType* type) {
  return api([&] { return node != nullptr ? give(type, node_of(node)->task.type) : cudaErrorInvalidValue; });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  return api([&] {
    return with_graph(
        graph, [&](const Graph& found) { return list_those(found, nodes, count, [](const Node&) { return true; }); });
  });
}

cudaError_t cudaGraphGetRootNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  const auto is_root = [](const Node& node) { return node.after.empty(); };
  return api(
      [&] { return with_graph(graph, [&](const Graph& found) { return list_those(found, nodes, count, is_root); }); });
}

// Each of these has a form with the edges' data, which CUDA 13 gives the plain name.
cudaError_t rankleGraphGetEdges(cudaGraph_t graph, cudaGraphNode_t* from, cudaGraphNode_t* to, size_t* count) {
  return api([&] { return list_edges(graph, from, to, count); });
}

cudaError_t rankleGraphGetEdgesWithEdges(cudaGraph_t graph, cudaGraphNode_t* from, cudaGraphNode_t* to, uint64_t* edges,
                                         size_t* count) {
  return api([&] { return clear_edges(list_edges(graph, from, to, count), edges, count); });
}

cudaError_t rankleGraphNodeGetDependencies(cudaGraphNode_t node, cudaGraphNode_t* nodes, size_t* count) {
  return api([&] { return list_neighbours(node, true, nodes, count); });
}

cudaError_t rankleGraphNodeGetDependenciesWithEdges(cudaGraphNode_t node, cudaGraphNode_t* nodes, uint64_t* edges,
                                                    size_t* count) {
  return api([&] { return clear_edges(list_neighbours(node, true, nodes, count), edges, count); });
}

cudaError_t rankleGraphNodeGetDependentNodes(cudaGraphNode_t node, cudaGraphNode_t* nodes, size_t* count) {
  return api([&] { return list_neighbours(node, false, nodes, count); });
}

cudaError_t rankleGraphNodeGetDependentNodesWithEdges(cudaGraphNode_t node, cudaGraphNode_t* nodes, uint64_t* edges,
                                                      size_t* count) {
  return api([&] { return clear_edges(list_neighbours(node, false, nodes, count), edges, count); });
}

cudaError_t rankleGraphAddDependencies(cudaGraph_t graph, const cudaGraphNode_t* from, const cudaGraphNode_t* to,
                                       size_t count) {
  return api([&] { return change_edges(graph, from, to, count, true); });
}

cudaError_t rankleGraphAddDependenciesWithEdges(cudaGraph_t graph, const cudaGraphNode_t* from,
                                                const cudaGraphNode_t* to, const void*, size_t count) {
  return api([&] { return change_edges(graph, from, to, count, true); });
}

cudaError_t rankleGraphRemoveDependencies(cudaGraph_t graph, const cudaGraphNode_t* from, const cudaGraphNode_t* to,
                                          size_t count) {
  return api([&] { return change_edges(graph, from, to, count, false); });
}

cudaError_t rankleGraphRemoveDependenciesWithEdges(cudaGraph_t graph, const cudaGraphNode_t* from,
                                                   const cudaGraphNode_t* to, const void*, size_t count) {
  return api([&] { return change_edges(graph, from, to, count, false); });
}
}
