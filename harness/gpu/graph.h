// Graphs: tasks with dependencies, which are queued anew at each launch.
#pragma once

#include "gpu/stream.h"

namespace rankle::gpu {

struct Graph;
class GraphExec;

struct Node {
  Graph* graph = nullptr;
  Context* context = nullptr;
  Task task;
  std::vector<Node*> after;
  std::shared_ptr<const Graph> child;
  uint64_t id = 0;  // Clones and executable graphs keep it.
};

struct Graph {
  Node& add(Context& context, Task task, std::span<Node* const> after);
  void remove(const Node& node);
  std::shared_ptr<Graph> clone() const;
  // Such a graph cannot be cloned, lose a node or an edge, be a child, or have two executable graphs at once.
  bool has_memory_nodes() const;

  std::vector<std::unique_ptr<Node>> nodes;
  std::weak_ptr<GraphExec> last_instance;
};

class GraphExec {
 public:
  // Null if the graph has a cycle.
  static std::shared_ptr<GraphExec> instantiate(const Graph& graph);
  GraphExec() = default;
  GraphExec(const GraphExec&) = delete;
  GraphExec& operator=(const GraphExec&) = delete;

  // Each launch then first frees what the one before left allocated. Without it, such a launch is refused.
  void free_on_launch() { frees_on_launch_ = true; }
  cudaError_t launch(Stream& stream);
  // These fail if the graph has another shape, or if the node is not one of this graph's or has another type.
  bool update(const Graph& graph);
  bool set_task(const Node& node, Task task);
  // Lets the streams that ran its branches go. Launches that are queued still run.
  void release();

 private:
  struct Step {
    Task task;
    uint64_t node;
    std::vector<size_t> after;
    size_t lane = 0;
  };
  // A chain of steps that depend on each other. Each runs on its own stream, so branches run side by side.
  struct Lane {
    Context* context;
    size_t last_step;
    Stream* stream = nullptr;
  };

  bool add_steps(const Graph& graph, const std::vector<size_t>& before);
  void add_step(const Node& node, std::vector<size_t> after);

  std::vector<Step> steps_;  // Each after those that it depends on.
  std::vector<Lane> lanes_;
  WorkPtr last_launch_;
  bool frees_on_launch_ = false;
};

}  // namespace rankle::gpu
