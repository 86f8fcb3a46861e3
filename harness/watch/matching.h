// Sets the ranks' operations against each other, and works out which cannot finish, and why.
#pragma once

#include <unordered_map>

#include "watch/job.h"

namespace rankle::watch {

struct Communicator;

// A member, and what the whole job says about it.
struct Peer {
  const Process* process = nullptr;
  const Member* member = nullptr;
  Communicator* communicator = nullptr;
  int32_t rank = 0;             // The launcher's number where there is one, else the communicator's.
  std::vector<uint32_t> nodes;  // By operation.
};

struct Communicator {
  std::string name;
  int32_t size = 0;
  std::vector<const Peer*> peers;  // Those with a file, in order of Member::rank.
  uint64_t fewest_collectives = UINT64_MAX;

  const Peer* peer(int32_t rank) const;
};

// One rank's part in an operation.
struct Part {
  const Peer* peer = nullptr;
  const Operation* operation = nullptr;

  explicit operator bool() const { return operation != nullptr; }
};

// All the parts of one operation.
struct Node {
  Part first;
  Part other;  // The first that disagrees with `first`.
  Time last_issued = 0;
  bool seen_finished = false;  // On some rank.
  bool lacks_ranks = false;
  bool stuck = false;
  std::vector<std::pair<Part, Part>> after;  // On one rank, this operation's part and one that must finish before it.
};

class Matching {
 public:
  explicit Matching(const Job& job);
  Matching(const Matching&) = delete;
  Matching& operator=(const Matching&) = delete;

  const std::map<uint64_t, Communicator>& communicators() const { return communicators_; }
  // Null for a member about which nothing is known.
  const Peer* peer(const Process& process, size_t member) const;
  const Node& node(Part part) const { return nodes_[node_index(part)]; }

  const Node* first_mismatch() const;
  std::vector<Part> parts(Part part) const;
  // The ranks that have a file, and have not issued the operation.
  std::vector<const Peer*> absent(Part part) const;

  // Follows a stuck operation back to one that lacks ranks or mismatches, or into a cycle.
  struct Cause {
    Part part;
    std::vector<std::pair<Part, Part>> cycle;
  };
  Cause cause(Part part) const;

 private:
  static uint32_t node_index(Part part) {
    return part.peer->nodes[part.operation - part.peer->member->operations.data()];
  }
  void add_peers(const Job& job);
  void add_nodes(Peer& peer);
  void add_order(const Process& process);
  void find_stuck();

  std::map<uint64_t, Communicator> communicators_;
  std::unordered_map<const Member*, Peer> peers_;
  std::unordered_map<uint64_t, uint32_t> node_by_key_;
  std::vector<Node> nodes_;
};

}  // namespace rankle::watch
