// Puts what the analysis found into the form that the reports take.
#pragma once

#include <set>

#include "watch/waits.h"

namespace rankle::watch {

std::string describe(Part part);  // "ncclAllReduce(...), operation 3 of communicator 1"

class FindingBuilder {
 public:
  FindingBuilder(const Matching& matching, const Resolver& resolve) : matching_(matching), resolve_(resolve) {}

  void add_stall(const Delay& delay);
  void add_wait(const Delay& delay);
  void add_cycle(const std::vector<std::pair<Part, Part>>& cycle);
  void add_absent_ranks(Part part);
  // The ranks' operations around this one. Returns the ranks that differ from the most, or have not issued it.
  std::vector<int32_t> add_rank_table(Part part);
  // The last calls of the processes that the finding has named first.
  void add_steps();

  trace::ActorId thread_of(const Delay& delay);
  trace::Finding& finding() { return finding_; }

 private:
  trace::ActorId add_actor(const Process& process, int64_t key, trace::ActorInfo info);
  trace::ActorId thread_actor(const Process& process, int32_t thread, const Peer* peer = nullptr);
  trace::ActorId stream_actor(Part part);
  trace::StackId add_stack(const Process& process, Place place, int32_t with_python_of = -1);
  trace::StackId stack_of(Part part) { return add_stack(*part.peer->process, part.operation->place); }
  trace::AbsentRank absent_rank(const Peer& peer);

  const Matching& matching_;
  const Resolver& resolve_;
  trace::Finding finding_;
  std::vector<const Process*> processes_;
  std::map<std::pair<const Process*, int64_t>, trace::ActorId> actors_;
  std::map<uint64_t, trace::StackId> stacks_;
  std::map<std::pair<const Process*, std::pair<uint64_t, uint64_t>>, trace::StackId> places_;
  std::set<std::pair<std::string, const Node*>> detailed_stalls_;
  std::map<const Node*, std::vector<trace::ActorId>> blockers_;
};

}  // namespace rankle::watch
