#include "gpu/graph.h"

#include <algorithm>
#include <unordered_map>

#include "gpu/memory.h"

namespace rankle::gpu {

Node& Graph::add(Context& context, Task task, std::span<Node* const> after) {
  Node node{this, &context, std::move(task), {after.begin(), after.end()}, nullptr, ++process().nodes_made};
  return *nodes.emplace_back(std::make_unique<Node>(std::move(node)));
}

void Graph::remove(const Node& node) {
  for (const auto& other : nodes) std::erase(other->after, &node);
  std::erase_if(nodes, [&](const auto& other) { return other.get() == &node; });
}

std::shared_ptr<Graph> Graph::clone() const {
  auto copy = std::make_shared<Graph>();
  std::unordered_map<const Node*, Node*> twins;
  for (const auto& node : nodes) twins[node.get()] = copy->nodes.emplace_back(std::make_unique<Node>(*node)).get();
  for (const auto& node : copy->nodes) {
    node->graph = copy.get();
    for (Node*& earlier : node->after) earlier = twins[earlier];
  }
  return copy;
}

bool Graph::has_memory_nodes() const {
  return !first_edition() &&
         std::any_of(nodes.begin(), nodes.end(), [](const auto& node) { return node->task.allocation != nullptr; });
}

std::shared_ptr<GraphExec> GraphExec::instantiate(const Graph& graph) {
  auto exec = std::make_shared<GraphExec>();
  return exec->add_steps(graph, {}) ? exec : nullptr;
}

bool GraphExec::add_steps(const Graph& graph, const std::vector<size_t>& before) {
  std::unordered_map<const Node*, size_t> placed;
  for (size_t count = SIZE_MAX; count != placed.size();) {
    count = placed.size();
    for (const auto& node : graph.nodes) {
      const auto is_placed = [&](const Node* other) { return placed.contains(other); };
      if (is_placed(node.get()) || !std::all_of(node->after.begin(), node->after.end(), is_placed)) continue;
      std::vector<size_t> after = node->after.empty() ? before : std::vector<size_t>();
      for (const Node* earlier : node->after) after.push_back(placed[earlier]);
      const size_t first_of_child = steps_.size();
      if (node->child != nullptr && !add_steps(*node->child, after)) return false;
      for (size_t step = first_of_child; step < steps_.size(); ++step) after.push_back(step);
      placed[node.get()] = steps_.size();
      add_step(*node, std::move(after));
    }
  }
  return placed.size() == graph.nodes.size();
}

void GraphExec::add_step(const Node& node, std::vector<size_t> after) {
  const auto continues = [&](const Lane& lane) {
    return lane.context == node.context && std::find(after.begin(), after.end(), lane.last_step) != after.end();
  };
  const size_t lane = std::find_if(lanes_.begin(), lanes_.end(), continues) - lanes_.begin();
  if (lane == lanes_.size()) lanes_.push_back({node.context});
  lanes_[lane].last_step = steps_.size();
  steps_.push_back({node.task, node.id, std::move(after), lane});
}

cudaError_t GraphExec::launch(Stream& stream) {
  RANKLE_TRY(approach(stream));
  if (stream.capture != nullptr) return cudaErrorStreamCaptureUnsupported;
  platform::touch(subtopic(process().topic, "graph", reinterpret_cast<uintptr_t>(this)), Access::kWrite);
  std::vector<AllocationPtr> unfreed;
  for (const Step& step : steps_) {
    const bool allocates = step.task.type == cudaGraphNodeTypeMemAlloc && !first_edition();
    if (allocates && step.task.allocation->outstanding) unfreed.push_back(step.task.allocation);
  }
  if (!unfreed.empty() && !frees_on_launch_) return cudaErrorInvalidValue;
  const Origin origin = here();
  std::vector<Edge> edges;
  if (last_launch_ != nullptr) edges.push_back({last_launch_});  // Launches of one graph never overlap.
  WorkPtr start = enqueue(stream, {origin}, edges);
  for (const AllocationPtr& allocation : unfreed) start = enqueue(stream, free_task(allocation));

  std::vector<WorkPtr> works;
  for (const Step& step : steps_) {
    Lane& lane = lanes_[step.lane];
    const bool on_launch_stream = step.lane == 0 && lane.context == stream.context;
    if (!on_launch_stream && lane.stream == nullptr) {
      lane.stream = &create_stream(*lane.context, false, 0, text("graph branch ", ++lane.context->streams_made));
    }
    edges.clear();
    for (const size_t earlier : step.after) edges.push_back({works[earlier]});
    if (edges.empty()) edges.push_back({start});
    works.push_back(enqueue(on_launch_stream ? stream : *lane.stream, step.task, edges));
  }
  edges.clear();
  for (const Lane& lane : lanes_) edges.push_back({works[lane.last_step]});
  last_launch_ = enqueue(stream, {origin}, edges);
  return cudaSuccess;
}

bool GraphExec::update(const Graph& graph) {
  const std::shared_ptr<GraphExec> fresh = instantiate(graph);
  const auto same_shape = [](const Step& a, const Step& b) {
    return a.task.type == b.task.type && a.after == b.after && a.lane == b.lane;
  };
  if (fresh == nullptr) return false;
  if (!std::equal(steps_.begin(), steps_.end(), fresh->steps_.begin(), fresh->steps_.end(), same_shape)) return false;
  for (size_t step = 0; step < steps_.size(); ++step) steps_[step].task = std::move(fresh->steps_[step].task);
  return true;
}

bool GraphExec::set_task(const Node& node, Task task) {
  const auto step = std::find_if(steps_.begin(), steps_.end(), [&](const Step& s) { return s.node == node.id; });
  if (step == steps_.end() || step->task.type != task.type) return false;
  step->task = std::move(task);
  return true;
}

void GraphExec::release() {
  for (Lane& lane : lanes_) {
    if (lane.stream != nullptr) destroy_stream(*std::exchange(lane.stream, nullptr));
  }
}

}  // namespace rankle::gpu
