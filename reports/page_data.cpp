#include "reports/page_data.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "reports/escape.h"
#include "reports/stacks.h"
#include "reports/words.h"

namespace rankle::reports {
namespace {

using trace::ActorId;
using trace::Finding;
using trace::StackId;

constexpr size_t kMostNodes = 12;

std::string places_data(const Finding& finding, const std::set<StackId>& stacks) {
  std::vector<std::string> places;
  for (const StackId stack : stacks) {
    const trace::Frame* frame = main_frame(stack_of(finding, stack));
    if (!frame) continue;
    places.push_back(
        fmt::format(R"("{}":[{},{}])", stack, json_string(short_place(*frame)), json_string(source_of(*frame))));
  }
  return "{" + join(places, ",") + "}";
}

struct Node {
  std::string name;
  std::string doing;
  StackId stack = trace::kNone;
  bool hot = false;
  std::vector<size_t> waits_for;
};

// Nodes are numbered along the edges, so that neighbours in a cycle are drawn side by side.
class WaitGraph {
 public:
  explicit WaitGraph(const Finding& finding) : finding_(finding) {
    for (const trace::Wait& wait : finding.waits) waits_[wait.actor] = &wait;
    for (const trace::Wait& wait : finding.waits) {
      if (wait.in_cycle) visit(wait.actor);
    }
    for (const trace::Stall& stall : finding.stalls) {
      if (waits_.contains(stall.actor) && !stall.ended) visit(stall.actor);
    }
    if (nodes_.empty() && !finding.stalls.empty()) {
      add_stall(*std::max_element(finding.stalls.begin(), finding.stalls.end(),
                                  [](auto& a, auto& b) { return a.waited < b.waited; }));
      return;
    }
    // Around a cycle or a stall, only those that wait for it are drawn.
    const bool has_core = !nodes_.empty();
    const auto matters = [&](ActorId blocker) { return !has_core || numbers_.contains(blocker); };
    for (size_t drawn = SIZE_MAX; drawn != nodes_.size();) {
      drawn = nodes_.size();
      for (const trace::Wait& wait : finding.waits) {
        if (std::any_of(wait.blockers.begin(), wait.blockers.end(), matters)) visit(wait.actor);
      }
    }
  }

  const std::vector<Node>& nodes() const { return nodes_; }

 private:
  void visit(ActorId actor) {
    if (numbers_.contains(actor) || nodes_.size() == kMostNodes) return;
    const size_t number = numbers_[actor] = nodes_.size();
    const bool finished = actor < finding_.actors.size() && finding_.actors[actor].finished;
    nodes_.push_back({actor_name(finding_, actor), finished ? "has ended" : "is not waiting"});
    if (!waits_.contains(actor)) return;
    const trace::Wait& wait = *waits_[actor];
    const auto stalls = [&](const trace::Stall& stall) { return stall.actor == actor && !stall.ended; };
    nodes_[number].doing = wait.call + (wait.call.empty() || wait.object.empty() ? "" : ": ") + wait.object;
    nodes_[number].stack = wait.stack;
    nodes_[number].hot = wait.in_cycle || std::any_of(finding_.stalls.begin(), finding_.stalls.end(), stalls);
    for (const ActorId blocker : wait.blockers) {
      visit(blocker);
      if (numbers_.contains(blocker)) nodes_[number].waits_for.push_back(numbers_[blocker]);
    }
  }

  // A stall that has ended is no longer among the waits.
  void add_stall(const trace::Stall& stall) {
    nodes_.push_back({actor_name(finding_, stall.actor), stall.call, stall.stack, true, {1}});
    nodes_.push_back({"the collective", stall.collective, stall.collective_stack});
    for (const trace::AbsentRank& absent : stall.absent) {
      if (nodes_.size() == kMostNodes) break;
      nodes_[1].waits_for.push_back(nodes_.size());
      nodes_.push_back({rank_list({absent.rank}), absent.doing, absent.stack});
    }
  }

  const Finding& finding_;
  std::map<ActorId, const trace::Wait*> waits_;
  std::map<ActorId, size_t> numbers_;
  std::vector<Node> nodes_;
};

}  // namespace

StackId PageStacks::add(StackId stack) {
  const auto [id, added] = by_id_.try_emplace(stack);
  if (!added) return id->second;
  std::string look;
  for (const StackLine& line : fold(stack_of(*finding_, stack))) look += line.text + "\n";
  id->second = by_look_.try_emplace(look, stack).first->second;
  ids_.insert(id->second);
  return id->second;
}

// A step is six numbers in one flat list, and texts are stored once: a long trace then opens quickly.
std::string timeline_data(const Finding& finding, const Excerpt& excerpt, PageStacks& stacks) {
  std::unordered_map<std::string, size_t> text_numbers;
  std::vector<std::string> texts;
  std::set<ActorId> active;
  std::string steps;
  for (const trace::Step& step : finding.steps) {
    const auto [text, added] = text_numbers.try_emplace(step_text(step), texts.size());
    if (added) texts.push_back(json_string(text->first));
    active.insert(step.actor);
    steps += fmt::format("{}{},{},{},{},{:d},{}", steps.empty() ? "" : ",", step.index, step.actor, text->second,
                         stacks.add(step.stack), step.preempts,
                         static_cast<double>(step.time) - static_cast<double>(finding.steps.front().time));
  }
  std::vector<std::string> actors;
  for (const ActorId actor : active) {
    const trace::ActorInfo info = actor < finding.actors.size() ? finding.actors[actor] : trace::ActorInfo{"?"};
    actors.push_back(fmt::format(R"({{"id":{},"name":{},"rank":{},"stream":{}}})", actor, json_string(info.name),
                                 info.rank, info.stream));
  }
  std::vector<std::string> rows;
  rows.reserve(excerpt.rows.size());
  for (const Excerpt::Row& row : excerpt.rows) {
    rows.push_back(fmt::format("[{},{}]", row.step - finding.steps.data(), json_string(row.remark)));
  }
  return fmt::format(R"({{"actors":[{}],"texts":[{}],"places":{},"excerpt":[{}],"steps":[{}]}})", join(actors, ","),
                     join(texts, ","), places_data(finding, stacks.ids()), join(rows, ","), steps);
}

std::string graph_data(const Finding& finding, PageStacks& stacks) {
  const WaitGraph graph(finding);
  std::vector<std::string> nodes;
  for (const Node& node : graph.nodes()) {
    std::vector<std::string> edges;
    edges.reserve(node.waits_for.size());
    for (const size_t other : node.waits_for) edges.push_back(std::to_string(other));
    const trace::Frame* frame = main_frame(stack_of(finding, node.stack));
    nodes.push_back(fmt::format(R"({{"name":{},"doing":{},"place":{},"stack":{},"hot":{},"waitsFor":[{}]}})",
                                json_string(node.name), json_string(node.doing),
                                json_string(frame ? short_place(*frame) : ""), stacks.add(node.stack), node.hot,
                                join(edges, ",")));
  }
  return nodes.empty() ? "" : "[" + join(nodes, ",") + "]";
}

}  // namespace rankle::reports
