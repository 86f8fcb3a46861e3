#include "watch/matching.h"

#include <algorithm>

namespace rankle::watch {
namespace {

bool is_transfer(const Operation& operation) {
  return operation.role == Role::kSend || operation.role == Role::kReceive;
}

// Collectives match by their order on the communicator, and transfers by theirs between two ranks.
uint64_t key_of(const Member& member, const Operation& operation) {
  const uint64_t key = trace::mix(member.communicator, operation.sequence);
  if (!is_transfer(operation)) return key;
  const bool send = operation.role == Role::kSend;
  return trace::mix(trace::mix(key, send ? member.rank : operation.peer), send ? operation.peer : member.rank);
}

bool has_issued(const Member& other, Part part) {
  const Operation& operation = *part.operation;
  if (!is_transfer(operation)) return other.collectives >= operation.sequence;
  const std::vector<uint32_t>& counts = operation.role == Role::kSend ? other.receives : other.sends;
  const size_t rank = part.peer->member->rank;
  return rank < counts.size() && counts[rank] >= operation.sequence;
}

bool lacks_ranks(Part part) {
  const Communicator& communicator = *part.peer->communicator;
  if (part.operation->role == Role::kInit) return std::ssize(communicator.peers) < communicator.size;
  if (!is_transfer(*part.operation)) return part.operation->sequence > communicator.fewest_collectives;
  const Peer* other = communicator.peer(part.operation->peer);
  return other && !has_issued(*other->member, part);
}

}  // namespace

const Peer* Communicator::peer(int32_t rank) const {
  const auto found =
      std::partition_point(peers.begin(), peers.end(), [&](auto* peer) { return peer->member->rank < rank; });
  return found != peers.end() && (*found)->member->rank == rank ? *found : nullptr;
}

Matching::Matching(const Job& job) {
  add_peers(job);
  for (const Process& process : job.processes) {
    for (const Member& member : process.members) {
      if (member.communicator != 0) add_nodes(peers_[&member]);
    }
    add_order(process);
  }
  find_stuck();
}

void Matching::add_peers(const Job& job) {
  for (const Process& process : job.processes) {
    std::map<uint64_t, int> shares;
    for (const Member& member : process.members) ++shares[member.communicator];
    for (const Member& member : process.members) {
      if (member.communicator == 0) continue;
      Communicator& communicator = communicators_[member.communicator];
      if (communicator.name.empty()) {
        communicator.name = member.name.empty() ? "communicator " + std::to_string(communicators_.size()) : member.name;
      }
      communicator.size = std::max(communicator.size, member.size);
      communicator.fewest_collectives = std::min(communicator.fewest_collectives, member.collectives);
      const bool launched = process.rank >= 0 && process.world_size != 1 && shares[member.communicator] == 1;
      const int32_t rank = launched ? process.rank : std::max(member.rank, 0);
      communicator.peers.push_back(&(peers_[&member] = {&process, &member, &communicator, rank}));
    }
  }
  for (auto& entry : communicators_) {
    std::stable_sort(entry.second.peers.begin(), entry.second.peers.end(),
                     [](const Peer* a, const Peer* b) { return a->member->rank < b->member->rank; });
  }
}

void Matching::add_nodes(Peer& peer) {
  for (const Operation& operation : peer.member->operations) {
    const Part part{&peer, &operation};
    const auto [index, added] = node_by_key_.try_emplace(key_of(*peer.member, operation), nodes_.size());
    if (added) nodes_.push_back({part});
    peer.nodes.push_back(index->second);
    Node& node = nodes_[index->second];
    const bool differs =
        operation.role != Role::kInit && operation.form->signature != node.first.operation->form->signature;
    if (differs && !node.other) node.other = part;
    node.last_issued = std::max(node.last_issued, operation.time);
    node.seen_finished |= operation.ticket <= peer.member->done;
    node.lacks_ranks |= operation.ticket > peer.member->done && lacks_ranks(part);
  }
}

void Matching::add_order(const Process& process) {
  std::unordered_map<Ticket, Part> unfinished;
  const auto add_edge = [&](Part later, Part earlier) {
    auto& after = nodes_[node_index(later)].after;
    // Most ranks have the same order, and one edge says it for all.
    const auto same = [&](const auto& edge) { return node_index(edge.second) == node_index(earlier); };
    if (std::none_of(after.begin(), after.end(), same)) after.emplace_back(later, earlier);
  };
  for (const Member& member : process.members) {
    Part last;
    Part before_group;
    for (const Operation& operation : member.operations) {
      if (member.communicator == 0 || operation.ticket <= member.done) continue;
      const Part part = unfinished[operation.ticket] = {&peers_[&member], &operation};
      if (last && last.operation->number != operation.number) before_group = last;
      if (before_group) add_edge(part, before_group);
      last = part;
    }
  }
  for (const auto& entry : unfinished) {
    const auto earlier = unfinished.find(entry.second.operation->after);
    if (earlier != unfinished.end()) add_edge(entry.second, earlier->second);
  }
}

// Lets everything finish that can. What is left is stuck.
void Matching::find_stuck() {
  std::vector<size_t> waiting_for(nodes_.size());
  std::vector<std::vector<uint32_t>> followers(nodes_.size());
  std::vector<uint32_t> ready;
  for (uint32_t i = 0; i < nodes_.size(); ++i) {
    Node& node = nodes_[i];
    node.stuck = true;
    waiting_for[i] = node.after.size() + (node.lacks_ranks || node.other ? 1 : 0);
    for (const auto& edge : node.after) followers[node_index(edge.second)].push_back(i);
    if (waiting_for[i] == 0) ready.push_back(i);
  }
  for (size_t next = 0; next < ready.size(); ++next) {
    nodes_[ready[next]].stuck = false;
    for (const uint32_t follower : followers[ready[next]]) {
      if (--waiting_for[follower] == 0) ready.push_back(follower);
    }
  }
}

const Peer* Matching::peer(const Process& process, size_t member) const {
  const auto found = peers_.find(&process.members[member]);
  return found == peers_.end() ? nullptr : &found->second;
}

// A rank that skips one collective makes many later ones differ.
const Node* Matching::first_mismatch() const {
  std::map<const Communicator*, const Node*> first_of;
  for (const Node& node : nodes_) {
    if (!node.other) continue;
    const Node*& first = first_of[node.first.peer->communicator];
    if (!first || node.first.operation->number < first->first.operation->number) first = &node;
  }
  const Node* earliest = nullptr;
  for (const auto& entry : first_of) {
    if (!earliest || entry.second->last_issued < earliest->last_issued) earliest = entry.second;
  }
  return earliest;
}

std::vector<Part> Matching::parts(Part part) const {
  std::vector<Part> found;
  for (const Peer* peer : part.peer->communicator->peers) {
    const auto place = std::find(peer->nodes.rbegin(), peer->nodes.rend(), node_index(part));
    if (place != peer->nodes.rend()) found.push_back({peer, &peer->member->operations[peer->nodes.rend() - place - 1]});
  }
  return found;
}

std::vector<const Peer*> Matching::absent(Part part) const {
  std::vector<const Peer*> found;
  for (const Peer* peer : part.peer->communicator->peers) {
    const bool takes_part = !is_transfer(*part.operation) || peer->member->rank == part.operation->peer;
    if (takes_part && !has_issued(*peer->member, part)) found.push_back(peer);
  }
  return found;
}

Matching::Cause Matching::cause(Part part) const {
  std::vector<std::pair<Part, Part>> path;
  std::unordered_map<uint32_t, size_t> visited;
  while (visited.try_emplace(node_index(part), path.size()).second) {
    const Node& current = node(part);
    const auto edge = std::find_if(current.after.begin(), current.after.end(),
                                   [&](const auto& candidate) { return node(candidate.second).stuck; });
    if (edge == current.after.end() || current.other) return {part};
    path.push_back(*edge);
    part = edge->second;
  }
  return {part, {path.begin() + visited[node_index(part)], path.end()}};
}

}  // namespace rankle::watch
