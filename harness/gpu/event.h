// Events: snapshots of a stream's queued work.
#pragma once

#include "gpu/stream.h"

namespace rankle::gpu {

struct SharedEvent;
struct SharedRecord;

struct Event {
  Context* context = nullptr;
  bool timed = false;
  Topic topic = kNoTopic;
  // The last record: real work, or a place in a capture.
  WorkPtr work;
  std::shared_ptr<Capture> capture;
  std::vector<Node*> capture_tails;
  SharedEvent* shared = nullptr;         // If it was made with cudaEventInterprocess.
  const SharedRecord* record = nullptr;  // The one that `work` makes.
};
using EventPtr = std::shared_ptr<Event>;

EventPtr create_event(Context& context, bool timed);
// Makes it one with the event of that name in other processes.
void share_event(Event& event, SharedEvent& shared);
void destroy_event(const Event& event);
// `external` makes a node of the call if the stream is being captured.
cudaError_t record(const EventPtr& event, Stream& stream, bool external = false);
cudaError_t wait_event(Stream& stream, const EventPtr& event, bool external = false);
cudaError_t synchronize(const Event& event);
cudaError_t query(const Event& event);
cudaError_t elapsed_time(const Event& start, const Event& stop, float& milliseconds);

// Later work on `stream` comes after the work that is on `other` now. It takes no step.
cudaError_t order_after(Stream& stream, Stream& other);

// For graphs.
Task event_record_task(const EventPtr& event);
Task event_wait_task(const EventPtr& event);

}  // namespace rankle::gpu
