// An operation on a stream, and the edges that order it after others.
#pragma once

#include <driver_types.h>

#include "gpu/clock.h"
#include "gpu/platform.h"
#include "gpu/ptx/ptx.h"

namespace rankle::gpu {

using ptx::Range;

struct Allocation;
struct Stream;
struct Work;
using WorkPtr = std::shared_ptr<Work>;

struct Reach {
  Range range;
  bool writes = false;
};

// What to do on a stream. A graph keeps tasks, and queues a copy at each launch.
struct Task {
  Origin origin;
  cudaGraphNodeType type = cudaGraphNodeTypeEmpty;
  std::function<void(Work&)> run;          // On the stream's actor. Empty for a marker, such as an event's record.
  std::function<void(Work&)> on_queue;     // On the host, before the work enters its queue.
  std::vector<Reach> reach;                // What it may use of the host's memory, where that is known before it runs.
  std::shared_ptr<Allocation> allocation;  // That it makes or frees.
};

struct Edge {
  enum Kind : uint8_t {
    kNamed,     // The program asked for it: stream order, an event, a communicator's order.
    kImplicit,  // The legacy stream's barrier, or a drain.
    kAnyway,    // The caller's own work comes after all that this does, so waiting for it is no stall.
    kTurn,      // NCCL lets communicators take turns. It counts as asked for, but promises no order for accesses.
  };
  WorkPtr work;
  Kind kind = kNamed;
};

// Opens when all that it comes after has finished.
struct Gate {
  void add(const Edge& edge);
  bool open() const { return missing == 0; }

  std::vector<Edge> after;
  uint32_t missing = 0;
  ActorId sleeper = kNone;
};

// The side of an NCCL launch that waits and reports see.
class Collective {
 public:
  struct Absent {
    int rank;
    ActorId actor;  // Who has to go on before the rank can arrive.
    std::string doing;
  };
  virtual ~Collective() = default;
  virtual std::string describe() const = 0;
  virtual bool stuck_by_fault() const = 0;
  virtual std::vector<Absent> absent() const = 0;
};

struct Work : std::enable_shared_from_this<Work> {
  Topic topic() const;

  Task task;
  Stream* stream = nullptr;
  Epoch epoch;
  Gate gate;
  std::vector<Gate*> dependents;
  Work* previous = nullptr;  // On its stream, until that one finishes.
  Clock clock;               // What it is ordered after.
  Nanos time = 0;            // On the device: the earliest start, then the start, then the end.
  Nanos seen_at = 0;         // The same on the host's clock, which no pause is hidden from.
  Nanos started_at = trace::kForever;
  bool done = false;
  uint64_t visit = 0;  // For walks over the edges.
  std::shared_ptr<Collective> collective;
};

// "cudaMemcpyAsync", "kernel scale(float*)" or "aten::add_".
std::string describe(const Origin& origin);

}  // namespace rankle::gpu
