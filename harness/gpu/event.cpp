#include "gpu/event.h"

#include "gpu/capture.h"
#include "gpu/shared_event.h"
#include "gpu/wait.h"

namespace rankle::gpu {
namespace {

// The last record, if another process made it.
SharedRecord* foreign_record(const Event& event) {
  if (event.shared == nullptr) return nullptr;
  if (event.shared->destroyed && strict()) {
    const Origin origin = here();
    add_evidence(origin.call, origin);
    platform::report(trace::FindingKind::kFailure,
                     text(origin.call, " uses an event that process ", event.shared->owner, " has destroyed"),
                     origin.site);
  }
  return event.shared->last != event.record ? event.shared->last : nullptr;
}

void refuse_if_shared(const Event& event) {
  if (event.shared != nullptr) {
    platform::lose_control("an event between processes in a graph's node is not modelled by the virtual GPUs");
  }
}

void snapshot(Event& event, Stream& stream) {
  event.capture = stream.capture;
  event.capture_tails = stream.capture_tails;
  if (stream.capture != nullptr) {
    event.work = nullptr;
  } else {
    event.work = event.shared != nullptr ? record_shared(*event.shared, stream) : enqueue(stream, {here()});
  }
  if (event.shared != nullptr) event.record = event.shared->last;
}

cudaError_t come_after(Stream& stream, const Event& event) {
  if (event.capture != nullptr) return join_capture(stream, event.capture, event.capture_tails);
  SharedRecord* foreign = foreign_record(event);
  if (event.work == nullptr && foreign == nullptr) return cudaSuccess;
  if (stream.capture != nullptr) return spoil(*stream.capture, cudaErrorStreamCaptureIsolation);
  if (foreign != nullptr) return enqueue(stream, wait_task(*foreign)), cudaSuccess;
  const Edge edge{event.work};
  enqueue(stream, {here()}, {&edge, 1});
  return cudaSuccess;
}

cudaError_t look_at_event(const Event& event, std::vector<Edge>& edges) {
  platform::touch(event.topic, Access::kRead);
  if (event.capture != nullptr) return spoil(*event.capture, cudaErrorCapturedEvent);
  if (strict() || !first_edition()) RANKLE_TRY(check_unsafe_call());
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

void share_event(Event& event, SharedEvent& shared) {
  event.shared = &shared;
  event.topic = shared.id;
  if (detailed()) platform::label(event.topic, text("an event of process ", shared.owner));
}

void destroy_event(const Event& event) {
  if (event.shared == nullptr || event.shared->owner != process().owner) return;
  platform::touch(event.topic, Access::kWrite);
  event.shared->destroyed = true;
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
  if (SharedRecord* foreign = foreign_record(event)) {
    synchronize(*foreign);
  } else {
    wait_for(std::move(edges));
  }
  return process().sticky_error;
}

cudaError_t query(const Event& event) {
  host_step(event.topic, Access::kRead);
  std::vector<Edge> edges;
  RANKLE_TRY(look_at_event(event, edges));
  const SharedRecord* foreign = foreign_record(event);
  return foreign != nullptr ? query(*foreign) : poll(edges);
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
  stop.context->is_timed = true;
  if (platform::searches_exhaustively() && platform::settings().kernel_jitter > 0) {
    platform::journal().note_unsearched(
        "The program timed GPU work, and exhaustive search does not vary those times. Other strategies do; "
        "--kernel-jitter 0 says that they do not matter.",
        world::Risk::kCouldHideBug);
  }
  milliseconds = static_cast<float>(static_cast<double>(stop.work->time - start.work->time) / trace::kMillisecond);
  return cudaSuccess;
}

cudaError_t order_after(Stream& stream, Stream& other) {
  Event event;
  snapshot(event, other);
  return come_after(stream, event);
}

Task event_record_task(const EventPtr& event) {
  refuse_if_shared(*event);
  return {.origin = here(), .type = cudaGraphNodeTypeEventRecord, .on_queue = [event](Work& work) {
            platform::touch(event->topic, Access::kWrite);
            event->capture = nullptr;
            event->work = work.shared_from_this();
          }};
}

Task event_wait_task(const EventPtr& event) {
  refuse_if_shared(*event);
  return {.origin = here(), .type = cudaGraphNodeTypeWaitEvent, .on_queue = [event](Work& work) {
            platform::touch(event->topic, Access::kRead);
            if (event->work != nullptr) work.gate.add({event->work});
          }};
}

}  // namespace rankle::gpu
