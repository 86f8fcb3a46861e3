#include "gpu/event.h"

#include "gpu/capture.h"
#include "gpu/wait.h"

namespace rankle::gpu {
namespace {

void snapshot(Event& event, Stream& stream) {
  event.capture = stream.capture;
  event.capture_tails = stream.capture_tails;
  event.work = stream.capture != nullptr ? nullptr : enqueue(stream, {here()});
}

cudaError_t come_after(Stream& stream, const Event& event) {
  if (event.capture != nullptr) return join_capture(stream, event.capture, event.capture_tails);
  if (event.work == nullptr) return cudaSuccess;
  if (stream.capture != nullptr) return spoil(*stream.capture, cudaErrorStreamCaptureIsolation);
  const Edge edge{event.work};
  enqueue(stream, {here()}, {&edge, 1});
  return cudaSuccess;
}

cudaError_t look_at_event(const Event& event, std::vector<Edge>& edges) {
  platform::touch(event.topic, Access::kRead);
  if (event.capture != nullptr) return spoil(*event.capture, cudaErrorCapturedEvent);
  if (strict()) RANKLE_TRY(check_unsafe_call());
  if (event.work != nullptr) edges.push_back({event.work});
  return cudaSuccess;
}

}  // namespace

EventPtr create_event(Context& context, bool timed) {
  auto event = std::make_shared<Event>(Event{.context = &context, .timed = timed});
  // By its address, so that a program that makes an event for each operation does not use up the world's objects.
  event->topic = subtopic(context.topic, "event", reinterpret_cast<uintptr_t>(event.get()));
  if (detailed()) platform::label(event->topic, text("an event on GPU ", context.gpu));
  return event;
}

cudaError_t record(const EventPtr& event, Stream& stream, bool external) {
  if (event->context != stream.context) return cudaErrorInvalidResourceHandle;
  RANKLE_TRY(approach(stream));
  platform::touch(event->topic, Access::kWrite);
  if (external && stream.capture != nullptr) {
    place(stream, event_record_task(event));
  } else {
    snapshot(*event, stream);
  }
  return cudaSuccess;
}

cudaError_t wait_event(Stream& stream, const EventPtr& event, bool external) {
  RANKLE_TRY(approach(stream));
  platform::touch(event->topic, Access::kRead);
  if (!external || stream.capture == nullptr) return come_after(stream, *event);
  place(stream, event_wait_task(event));
  return cudaSuccess;
}

cudaError_t synchronize(const Event& event) {
  host_step(event.topic, Access::kRead);
  std::vector<Edge> edges;
  RANKLE_TRY(look_at_event(event, edges));
  wait_for(std::move(edges));
  return process().sticky_error;
}

cudaError_t query(const Event& event) {
  host_step(event.topic, Access::kRead);
  std::vector<Edge> edges;
  RANKLE_TRY(look_at_event(event, edges));
  return poll(edges);
}

cudaError_t elapsed_time(const Event& start, const Event& stop, float& milliseconds) {
  host_step(stop.topic, Access::kRead);
  std::vector<Edge> edges;
  RANKLE_TRY(look_at_event(start, edges));
  RANKLE_TRY(look_at_event(stop, edges));
  if (edges.size() < 2 || !start.timed || !stop.timed || start.context != stop.context) {
    return cudaErrorInvalidResourceHandle;
  }
  RANKLE_TRY(poll(edges));
  milliseconds = static_cast<float>(static_cast<double>(stop.work->time - start.work->time) / trace::kMillisecond);
  return cudaSuccess;
}

cudaError_t order_after(Stream& stream, Stream& other) {
  Event event;
  snapshot(event, other);
  return come_after(stream, event);
}

Task event_record_task(const EventPtr& event) {
  return {.origin = here(), .type = cudaGraphNodeTypeEventRecord, .on_queue = [event](Work& work) {
            platform::touch(event->topic, Access::kWrite);
            event->capture = nullptr;
            event->work = work.shared_from_this();
          }};
}

Task event_wait_task(const EventPtr& event) {
  return {.origin = here(), .type = cudaGraphNodeTypeWaitEvent, .on_queue = [event](Work& work) {
            platform::touch(event->topic, Access::kRead);
            if (event->work != nullptr) work.gate.add({event->work});
          }};
}

}  // namespace rankle::gpu
