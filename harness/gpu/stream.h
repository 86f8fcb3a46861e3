// Streams. Each is an actor that runs its queue in order.
//
// Operations carry timestamps of their own, and a stream sleeps only once it is well ahead of the virtual clock. If
// each short kernel slept, it could finish only after every thread had blocked, which real hardware does not promise.
#pragma once

#include <deque>

#include "gpu/process.h"

namespace rankle::gpu {

struct Node;

struct Stream {
  bool is_legacy() const { return this == context->legacy; }

  Context* context = nullptr;
  std::string name;
  uint64_t id = 0;
  bool blocking = false;
  int priority = 0;
  bool destroyed = false;
  bool retired = false;  // Its actor may end.
  Topic topic = kNoTopic;
  ActorId actor = kNone;
  bool idle = false;  // Its actor sleeps until there is work.
  bool has_actor = false;
  bool has_slot = false;
  Epoch last;  // Of the last operation that was queued.
  std::deque<WorkPtr> queue;
  WorkPtr tail;
  Clock clock;
  Nanos time = 0;
  Nanos seen_at = 0;
  Nanos last_queued_at = 0;

  std::shared_ptr<Capture> capture;
  std::vector<Node*> capture_tails;
};

constexpr size_t kQueueDepth = 1024;
constexpr int kHighestPriority = -5;  // Priorities are kept, but promise no order.

Stream& create_stream(Context& context, bool blocking, int priority = 0, std::string_view name = {});
cudaError_t destroy_stream(Stream& stream);
Stream& legacy_stream(Context& context);
Stream& per_thread_stream(Context& context);

// The host's side of any call that adds to a stream: a scheduling point, the checks, and the wait for room. Unless the
// call goes on to wait for its work, that ends the start-up, since the host can then race with the stream.
cudaError_t approach(Stream& stream, bool asynchronous = true);
// What work that is queued now comes after.
std::vector<Edge> frontier(Stream& stream);
// Adds to the queue, and never blocks.
WorkPtr enqueue(Stream& stream, Task task, std::span<const Edge> after = {});
// Enqueues, or records if the stream is being captured.
void place(Stream& stream, Task task);
cudaError_t submit(Stream& stream, Task task);

cudaError_t synchronize(Stream& stream);
cudaError_t query(Stream& stream);

// For Task::run: waits until the work that `holder` names has finished, and takes its place.
void take_turn(Work& work, WorkPtr& holder);
// Queues a host function. If strict, the call first waits for one that is running.
cudaError_t launch_host_function(Stream& stream, std::function<void()> function);
Task host_function_task(std::function<void()> function);

}  // namespace rankle::gpu
