// A communicator as all its ranks see it, in shared memory: who belongs to it, and how their operations match.
#pragma once

#include "gpu/nccl/signature.h"
#include "gpu/shared.h"

namespace rankle::gpu::nccl {

struct Member {
  ProcessId process = kNone;  // kNone until the rank has called init.
  int gpu = -1;
  ActorId user = kNone;            // The thread that last gave it an operation.
  SharedVector<ActorId> streams;   // Of its unfinished launches, oldest first.
  SharedVector<ActorId> sleepers;  // Who waits for its peers.
  bool finalizing = false;
  bool closed = false;  // Its operations are over, so peers may go.
  bool aborted = false;
};

// One collective, or one send with its receive.
struct Exchange {
  uint32_t first_party = 0;
  uint32_t issued = 0;
  uint32_t started = 0;
  uint32_t finished = 0;
  bool stuck = false;
  bool reduced = false;
  std::byte* data = nullptr;  // The inputs of the ranks that have started.
  size_t bytes = 0;
  SharedVector<uint32_t> clock;  // What those ranks' starts are ordered after.
  Nanos time = 0;
};

struct Call {
  Signature signature;
  uint64_t sequence;
  uint64_t site;
  StackId stack;
};

// Operations that match by their order: all collectives of a communicator, or the transfers from one rank to another.
struct Channel {
  struct Party {
    int rank = 0;
    bool connecting = false;
    uint64_t issued = 0;
    uint64_t started = 0;
    SharedVector<Call> calls;  // Those that someone has yet to match, and a few before.
  };

  bool connected() const { return connecting == parties.size(); }

  Topic topic = kNoTopic;
  SharedVector<Party> parties;  // For transfers, the sender and the receiver.
  uint32_t connecting = 0;
  uint64_t matched = 0;  // Every party has issued this many operations,
  uint64_t ready = 0;    // and has started this many.
  SharedMap<Exchange> open;
};

// A call on the host that all ranks must make: a split, or the registration of a window.
struct Meeting {
  struct Choice {
    bool made = false;
    int color = 0;
    int key = 0;
  };
  SharedVector<Choice> choices;
  uint32_t made = 0;
};

// Never freed: a rank may be killed at any moment, so nobody can be sure to be the last.
struct Clique {
  int size() const { return static_cast<int>(members.size()); }

  uint64_t id = 0;
  uint32_t number = 0;  // For reports, from 1.
  Topic topic = kNoTopic;
  SharedVector<Member> members;
  int joined = 0;
  bool misused = false;  // Two ranks share a device or a rank, or they disagree on the size.
  Channel collectives;
  bool spans_processes = false;
  std::optional<bool> began_with_tree;  // Whether a tree could have served its first collective.
  Channel second_algorithm;             // It only connects.
  SharedMap<Channel> transfers;
  SharedMap<Meeting> meetings;
};

// One rank's share of an exchange.
struct Part {
  Channel* channel = nullptr;
  uint32_t party = 0;
  uint64_t sequence = 0;
  Exchange* exchange = nullptr;
};

Clique& join(uint64_t id, int size, int rank, int gpu);
// The channel and party of an operation.
Part route(Clique& clique, int rank, const Signature& signature);
// Gives the part its exchange. Ends the schedule if another rank has issued something else in that place.
void match(Clique& clique, Part& part, const Signature& signature, const Origin& origin);

// Tell the search that a party has done something, and that the present step needs all parties to have done it.
void publish(const Part& part, std::string_view what);
void follow_all(const Part& part, std::string_view what);

void wake(Member& member);
void wake_parties(Clique& clique, const Channel& channel);

}  // namespace rankle::gpu::nccl
