// Finalize, destroy and abort.
#include <algorithm>

#include "gpu/nccl/group.h"
#include "gpu/wait.h"

namespace rankle::gpu::nccl {
namespace {

using trace::OpKind;

Topic closing_topic(const Clique& clique) { return subtopic(clique.topic, "closing"); }

void announce_closing(Comm& comm, bool Member::*flag) {
  comm.member().*flag = true;
  platform::touch(closing_topic(*comm.clique), Access::kWrite);
  platform::note_progress();
  wake_parties(*comm.clique, comm.clique->collectives);
}

void await_own_work(Comm& comm) {
  if (comm.last_launch != nullptr) wait_for({{comm.last_launch}});
  if (comm.graph_holds == 0) return;
  await(comm, OpKind::kGpuCall, thread().origin,
        {[&] { return comm.graph_holds == 0; },
         [] { return Blocked{.what = "the graphs that captured the communicator's operations to be destroyed"}; }});
}

// Waits until each of `ranks` has set `flag`, or its process has ended.
void await_ranks(Comm& comm, std::vector<int> ranks, bool Member::*flag) {
  const Clique& clique = *comm.clique;
  const auto all_done = [&] {
    std::erase_if(ranks, [&](int rank) {
      const Member& member = clique.members[rank];
      return member.*flag || platform::fate(member.process) != platform::Fate::kAlive;
    });
    return ranks.empty();
  };
  const auto explain = [&] {
    std::vector<Collective::Absent> absent;
    absent.reserve(ranks.size());
    for (const int rank : ranks) absent.push_back(find_host(clique, rank));
    return waiting_for(absent, text("finalize, destroy or abort communicator ", clique.number));
  };
  if (ranks.empty()) return;
  await(comm, OpKind::kGpuCall, thread().origin, {all_done, explain, true});
  platform::follow(closing_topic(clique));
}

// The ranks of other processes that this process has connected to.
std::vector<int> connected_ranks(const Comm& comm) {
  const Clique& clique = *comm.clique;
  const auto is_local = [&](int rank) { return clique.members[rank].process == platform::process_id(); };
  std::vector<bool> connected(clique.size(), clique.collectives.connected() || !comm.connects_lazily);
  for (const auto& entry : clique.transfers) {
    const auto& parties = entry.second.parties;
    if (!entry.second.connected() || (!is_local(parties[0].rank) && !is_local(parties[1].rank))) continue;
    connected[parties[0].rank] = connected[parties[1].rank] = true;
  }
  std::vector<int> ranks;
  for (int rank = 0; rank < clique.size(); ++rank) {
    if (connected[rank] && !is_local(rank)) ranks.push_back(rank);
  }
  return ranks;
}

// The process's ranks of the communicator if all have been destroyed or aborted, and else nothing.
std::vector<CommPtr> take_if_last(const Comm& comm) {
  auto& comms = process().comms;
  const auto is_sibling = [&](const CommPtr& other) { return other->clique == comm.clique; };
  platform::touch(subtopic(comm.clique->topic, "destroyed", process().owner), Access::kWrite);
  std::vector<CommPtr> siblings;
  for (const CommPtr& other : comms) {
    if (!is_sibling(other)) continue;
    if (!other->destroyed) return {};
    siblings.push_back(other);
  }
  std::erase_if(comms, is_sibling);
  return siblings;
}

}  // namespace

ncclResult_t finalize(const CommPtr& comm) {
  if (!comm->usable()) return refuse_in_group(ncclInvalidArgument);
  const auto begin = [=] {
    comm->finalized = true;
    if (strict()) announce_closing(*comm, &Member::finalizing);
    return ncclSuccess;
  };
  const auto complete = [=] {
    await_own_work(*comm);
    std::vector<int> peers;
    for (int rank = 0; strict() && rank < comm->size; ++rank) peers.push_back(rank);
    await_ranks(*comm, peers, &Member::finalizing);
    announce_closing(*comm, &Member::closed);
    return ncclSuccess;
  };
  return add_to_group(Setup{.comms = {comm}, .phases = {begin, complete}});
}

ncclResult_t destroy(const CommPtr& comm, bool aborts) {
  if (comm->destroyed || (comm->in_progress && !aborts)) return refuse_in_group(ncclInvalidArgument);
  const auto ranks = std::make_shared<std::vector<CommPtr>>();
  const auto begin = [=] {
    comm->destroyed = true;
    if (aborts) end_operations(*comm);
    if (!comm->formed) return ncclSuccess;
    if (strict()) announce_closing(*comm, &Member::finalizing);
    *ranks = take_if_last(*comm);
    return ncclSuccess;
  };
  const auto close = [=] {
    for (const CommPtr& rank : *ranks) await_own_work(*rank);
    for (const CommPtr& rank : *ranks) rank->member().closed = true;
    if (!ranks->empty()) announce_closing(*comm, &Member::closed);
    return ncclSuccess;
  };
  const auto free = [=] {
    if (ranks->empty()) return ncclSuccess;
    await_ranks(*comm, connected_ranks(*comm), &Member::closed);
    std::vector<Context*> contexts;
    for (const CommPtr& rank : *ranks) contexts.push_back(rank->context);
    drain(contexts, "finish the other communicator's work first, or abort all communicators in one group");
    return ncclSuccess;
  };
  const auto forget = [comm, origin = here()] {
    platform::touch(comm->topic, Access::kWrite);
    comm->freed = origin;
    return ncclSuccess;
  };
  return add_to_group(Setup{.comms = {comm}, .always_blocks = true, .phases = {begin, close, free, forget}});
}

void check_not_freed(const Comm& comm) {
  if (first_edition()) return;
  platform::touch(comm.topic, Access::kRead);
  if (!comm.freed.has_value()) return;
  const Origin origin = here();
  add_evidence(origin.call, origin);
  add_evidence(text("freed by ", comm.freed->call), *comm.freed);
  platform::report(trace::FindingKind::kFailure,
                   text(origin.call, " uses a communicator that ", comm.freed->call, " has freed"), origin.site);
}

}  // namespace rankle::gpu::nccl
