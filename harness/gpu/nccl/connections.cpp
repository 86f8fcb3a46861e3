// Which connections an operation needs. NCCL makes each at its first use, and the host waits for the peers meanwhile.
#include "gpu/nccl/comm.h"

namespace rankle::gpu::nccl {
namespace {

constexpr uint64_t kLargestTreeBytes = 1 << 20;

// NCCL builds these three from sends and receives (taskAppend in enqueue.cc).
bool is_made_of_transfers(Kind kind) {
  return kind == Kind::kAllToAll || kind == Kind::kGather || kind == Kind::kScatter;
}

std::vector<Part> transfers_of(const Comm& comm, const Signature& signature) {
  std::vector<Part> parts;
  const auto flows = [&](int from, int to) {
    return signature.kind == Kind::kAllToAll || signature.root == (signature.kind == Kind::kGather ? to : from);
  };
  for (int peer = 0; peer < comm.size; ++peer) {
    if (peer == comm.rank) continue;
    if (flows(comm.rank, peer)) parts.push_back(route(*comm.clique, comm.rank, {.kind = Kind::kSend, .root = peer}));
    if (flows(peer, comm.rank)) parts.push_back(route(*comm.clique, comm.rank, {.kind = Kind::kRecv, .root = peer}));
  }
  return parts;
}

// Each algorithm connects by itself (ncclPrepareTasks in enqueue.cc). Only an all-reduce can use a tree, which wins for
// small sizes across nodes. Ranks in several processes may be on several nodes, so the search picks.
bool needs_second_algorithm(const Comm& comm, const Signature& signature) {
  Clique& clique = *comm.clique;
  if (!clique.spans_processes || !comm.may_use_trees) return false;
  const bool suits_tree = signature.kind == Kind::kAllReduce && signature.bytes() <= kLargestTreeBytes;
  if (!clique.began_with_tree.has_value()) clique.began_with_tree = suits_tree;
  if (clique.began_with_tree == suits_tree) return false;
  int& pick = shared().uses_trees;
  if (pick < 0) pick = static_cast<int>(platform::choose(trace::ChoiceKind::kGpuRule, 2));
  return pick == 1;
}

}  // namespace

std::vector<Part> connections_for(const Comm& comm, const Signature& signature) {
  if (is_made_of_transfers(signature.kind) && !first_edition()) return transfers_of(comm, signature);
  if (!signature.is_transfer() && !comm.connects_lazily) return {};
  Part part = route(*comm.clique, comm.rank, signature);
  if (!signature.is_transfer() && !first_edition() && needs_second_algorithm(comm, signature)) {
    part.channel = &comm.clique->second_algorithm;
  }
  return {part};
}

}  // namespace rankle::gpu::nccl
