// Handles of graphs and their nodes.
#pragma once

#include "gpu/capture.h"
#include "runtime/entry/cuda/handles.h"

namespace rankle::cuda {

using Graphs = Handles<cudaGraph_t, std::shared_ptr<Graph>>;
using Executables = Handles<cudaGraphExec_t, std::shared_ptr<GraphExec>>;

inline Node* node_of(cudaGraphNode_t handle) { return reinterpret_cast<Node*>(handle); }
inline cudaGraphNode_t handle_of(const Node* node) {
  return reinterpret_cast<cudaGraphNode_t>(const_cast<Node*>(node));
}

template <class Body>
cudaError_t with_graph(cudaGraph_t handle, Body body) {
  const std::shared_ptr<Graph> graph = Graphs::find(handle);
  return graph != nullptr ? body(*graph) : cudaErrorInvalidValue;
}

template <class Body>
cudaError_t with_executable(cudaGraphExec_t handle, Body body) {
  const std::shared_ptr<GraphExec> executable = Executables::find(handle);
  return executable != nullptr ? body(*executable) : cudaErrorInvalidValue;
}

// The nodes must belong to the graph.
cudaError_t find_nodes(const Graph& graph, const cudaGraphNode_t* handles, size_t count, std::vector<Node*>& nodes);

// What every call that adds a node begins with.
#define NEW_NODE cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *after, size_t count

cudaError_t add_allocation_node(NEW_NODE, const cudaMemPoolProps& pool, size_t bytes, void*& pointer);
cudaError_t add_free_node(NEW_NODE, void* pointer);

}  // namespace rankle::cuda
