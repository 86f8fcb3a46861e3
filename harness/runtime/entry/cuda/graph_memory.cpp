// Nodes that allocate and free, and the memory that graphs hold.
#include <algorithm>

#include "runtime/entry/cuda/graphs.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

template <class MakeTask>
cudaError_t add_memory_node(cudaGraphNode_t* handle, cudaGraph_t graph, const cudaGraphNode_t* after, size_t count,
                            MakeTask make_task) {
  if (handle == nullptr) return cudaErrorInvalidValue;
  return with_graph(graph, [&](Graph& found) {
    std::vector<Node*> earlier;
    Task task;
    RANKLE_TRY(find_nodes(found, after, count, earlier));
    RANKLE_TRY(make_task(found, task));
    Context& context = *task.allocation->context;
    return give(handle, handle_of(&found.add(context, std::move(task), earlier)));
  });
}

bool has_node(const Graph& graph, cudaGraphNodeType type, const AllocationPtr& allocation) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(),
                     [&](const auto& node) { return node->task.type == type && node->task.allocation == allocation; });
}

template <class Body>
cudaError_t with_allocation_of(cudaGraphNode_t node, cudaGraphNodeType type, Body body) {
  return node != nullptr && node_of(node)->task.type == type ? body(*node_of(node)->task.allocation)
                                                             : cudaErrorInvalidValue;
}

uint64_t* counter_of(Context& context, cudaGraphMemAttributeType attribute) {
  GraphMemory& counts = context.graph_memory;
  uint64_t* const counters[] = {&counts.used, &counts.most_used, &counts.reserved, &counts.most_reserved};
  return static_cast<size_t>(attribute) < std::size(counters) ? counters[attribute] : nullptr;
}

}  // namespace

cudaError_t rankle::cuda::add_allocation_node(NEW_NODE, const cudaMemPoolProps& pool, size_t bytes, void*& pointer) {
  if (bytes == 0 || pool.allocType != cudaMemAllocationTypePinned || pool.location.type != cudaMemLocationTypeDevice)
    return cudaErrorInvalidValue;
  if (pool.handleTypes != cudaMemHandleTypeNone) return cudaErrorNotSupported;
  return add_memory_node(node, graph, after, count, [&](const Graph&, Task& task) {
    return with_device(pool.location.id, [&](Context& context) {
      RANKLE_TRY(make_allocation_task(context, bytes, task));
      return give(&pointer, bytes_at(task.allocation->range.begin));
    });
  });
}

cudaError_t rankle::cuda::add_free_node(NEW_NODE, void* pointer) {
  return add_memory_node(node, graph, after, count, [&](const Graph& found, Task& task) {
    const AllocationPtr allocation = memory().near(address_of(pointer));
    if (allocation == nullptr || !allocation->in_graph || allocation->range.begin != address_of(pointer))
      return cudaErrorInvalidValue;
    // Its own graph may free it, or other graphs, but not both.
    const bool is_own = has_node(found, cudaGraphNodeTypeMemAlloc, allocation);
    const FreedBy freed_by = is_own ? FreedBy::kItsGraph : FreedBy::kOtherGraphs;
    const bool is_taken = allocation->freed_by != FreedBy::kNoGraph && allocation->freed_by != freed_by;
    if (is_taken || has_node(found, cudaGraphNodeTypeMemFree, allocation)) return cudaErrorInvalidValue;
    allocation->freed_by = freed_by;
    task = free_task(allocation);
    return cudaSuccess;
  });
}

extern "C" {

cudaError_t cudaGraphAddMemAllocNode(NEW_NODE, cudaMemAllocNodeParams* wanted) {
  return api([&] {
    if (wanted == nullptr) return cudaErrorInvalidValue;
    return add_allocation_node(node, graph, after, count, wanted->poolProps, wanted->bytesize, wanted->dptr);
  });
}

cudaError_t cudaGraphAddMemFreeNode(NEW_NODE, void* pointer) {
  return api([&] { return add_free_node(node, graph, after, count, pointer); });
}

cudaError_t cudaGraphMemAllocNodeGetParams(cudaGraphNode_t node, cudaMemAllocNodeParams* parameters) {
  return api([&] {
    return with_allocation_of(node, cudaGraphNodeTypeMemAlloc, [&](const Allocation& allocation) {
      const cudaMemLocation location{cudaMemLocationTypeDevice, allocation.context->device};
      return give(parameters,
                  cudaMemAllocNodeParams{.poolProps = {.allocType = cudaMemAllocationTypePinned, .location = location},
                                         .bytesize = allocation.range.end - allocation.range.begin,
                                         .dptr = bytes_at(allocation.range.begin)});
    });
  });
}

cudaError_t cudaGraphMemFreeNodeGetParams(cudaGraphNode_t node, void* pointer) {
  return api([&] {
    return with_allocation_of(node, cudaGraphNodeTypeMemFree, [&](const Allocation& allocation) {
      return give(static_cast<uint64_t*>(pointer), allocation.range.begin);
    });
  });
}

cudaError_t cudaDeviceGraphMemTrim(int device) {
  return api([&] {
    return with_device(
        device, [](Context& context) { return give(&context.graph_memory.reserved, context.graph_memory.used); });
  });
}

cudaError_t cudaDeviceGetGraphMemAttribute(int device, cudaGraphMemAttributeType attribute, void* value) {
  return api([&] {
    return with_device(device, [&](Context& context) {
      const uint64_t* counter = counter_of(context, attribute);
      return counter != nullptr ? give(static_cast<uint64_t*>(value), *counter) : cudaErrorInvalidValue;
    });
  });
}

// Only the high marks can be set, and only to 0.
cudaError_t cudaDeviceSetGraphMemAttribute(int device, cudaGraphMemAttributeType attribute, void* value) {
  return api([&] {
    const bool is_mark = attribute == cudaGraphMemAttrUsedMemHigh || attribute == cudaGraphMemAttrReservedMemHigh;
    if (!is_mark || value == nullptr || *static_cast<uint64_t*>(value) != 0) return cudaErrorInvalidValue;
    return with_device(device, [&](Context& context) { return give(counter_of(context, attribute), 0); });
  });
}
}
