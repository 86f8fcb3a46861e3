#include "gpu/capture.h"

#include <algorithm>
#include <unordered_set>

namespace rankle::gpu {
namespace {

Topic captures_topic() { return subtopic(process().topic, "captures"); }

template <class Test>
cudaError_t spoil_those(cudaError_t error, Test is_disturbed) {
  platform::touch(captures_topic(), Access::kRead);
  cudaError_t result = cudaSuccess;
  for (const auto& capture : process().captures) {
    if (is_disturbed(*capture)) result = spoil(*capture, error);
  }
  return result;
}

bool has_stream(const Capture& capture, const Context& context, bool only_blocking) {
  return std::any_of(capture.streams.begin(), capture.streams.end(), [&](const Stream* stream) {
    return stream->context == &context && (stream->blocking || !only_blocking);
  });
}

// The legacy stream would have to wait for the captured work of blocking streams.
cudaError_t check_legacy_use(const Stream& stream) {
  if (!stream.is_legacy()) return cudaSuccess;
  return spoil_those(cudaErrorStreamCaptureImplicit,
                     [&](const Capture& capture) { return has_stream(capture, *stream.context, true); });
}

bool all_rejoined(const Capture& capture) {
  std::vector<const Node*> pending(capture.streams[0]->capture_tails.begin(), capture.streams[0]->capture_tails.end());
  std::unordered_set<const Node*> joined;
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (joined.insert(node).second) pending.insert(pending.end(), node->after.begin(), node->after.end());
  }
  return std::all_of(capture.streams.begin(), capture.streams.end(), [&](const Stream* stream) {
    const auto& tails = stream->capture_tails;
    return std::all_of(tails.begin(), tails.end(), [&](const Node* tail) { return joined.contains(tail); });
  });
}

void close_capture(const std::shared_ptr<Capture>& capture) {
  platform::touch(captures_topic(), Access::kWrite);
  for (Stream* stream : std::exchange(capture->streams, {})) {
    platform::touch(stream->topic, Access::kWrite);
    stream->capture = nullptr;
    stream->capture_tails.clear();
  }
  capture->graph = nullptr;
  std::erase(process().captures, capture);
}

}  // namespace

cudaError_t begin_capture(Stream& stream, cudaStreamCaptureMode mode) {
  host_step(stream.topic, Access::kWrite);
  if (stream.is_legacy()) return cudaErrorStreamCaptureUnsupported;
  if (stream.capture != nullptr) return cudaErrorIllegalState;
  platform::touch(captures_topic(), Access::kWrite);
  stream.capture = std::make_shared<Capture>(
      Capture{++process().captures_begun, mode, &thread(), std::make_shared<Graph>(), {&stream}});
  process().captures.push_back(stream.capture);
  return cudaSuccess;
}

cudaError_t end_capture(Stream& stream, std::shared_ptr<Graph>& graph) {
  host_step(stream.topic, Access::kWrite);
  const std::shared_ptr<Capture> capture = stream.capture;
  if (capture == nullptr) return cudaErrorIllegalState;
  if (capture->streams[0] != &stream) return spoil(*capture, cudaErrorStreamCaptureUnmatched);
  if (capture->mode != cudaStreamCaptureModeRelaxed && capture->owner != &thread()) {
    return spoil(*capture, cudaErrorStreamCaptureWrongThread);
  }
  cudaError_t result = cudaErrorStreamCaptureInvalidated;
  if (!capture->spoiled) result = all_rejoined(*capture) ? cudaSuccess : cudaErrorStreamCaptureUnjoined;
  if (result == cudaSuccess) graph = capture->graph;
  close_capture(capture);
  return result;
}

cudaError_t capture_status(Stream& stream, cudaStreamCaptureStatus& status) {
  status = cudaStreamCaptureStatusNone;
  if (stream.capture != nullptr) {
    status = stream.capture->spoiled ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
  }
  const auto& captures = process().captures;
  const auto blocks_legacy = [&](const auto& capture) { return has_stream(*capture, *stream.context, true); };
  const bool unusable = stream.is_legacy() && std::any_of(captures.begin(), captures.end(), blocks_legacy);
  return unusable ? cudaErrorStreamCaptureImplicit : cudaSuccess;
}

void abandon_capture(Stream& stream) {
  const std::shared_ptr<Capture> capture = stream.capture;
  if (capture->streams[0] == &stream) close_capture(capture);
}

void record_task(Stream& stream, Task task) {
  stream.capture_tails = {&stream.capture->graph->add(*stream.context, std::move(task), stream.capture_tails)};
}

cudaError_t join_capture(Stream& stream, const std::shared_ptr<Capture>& capture, std::span<Node* const> tails) {
  if (capture->graph == nullptr) return cudaErrorInvalidValue;
  if (stream.is_legacy()) return spoil(*capture, cudaErrorStreamCaptureImplicit);
  if (stream.capture == nullptr) {
    platform::touch(captures_topic(), Access::kWrite);
    stream.capture = capture;
    capture->streams.push_back(&stream);
  }
  if (stream.capture != capture) return spoil(*capture, spoil(*stream.capture, cudaErrorStreamCaptureMerge));
  for (Node* tail : tails) {
    std::erase(stream.capture_tails, tail);
    stream.capture_tails.push_back(tail);
  }
  return cudaSuccess;
}

cudaError_t spoil(Capture& capture, cudaError_t error) {
  platform::touch(captures_topic(), Access::kWrite);
  if (!std::exchange(capture.spoiled, true)) add_evidence(text(thread().origin.call, " spoils a capture"), here());
  return error;
}

cudaError_t check_capture_allows_work(Stream& stream) {
  if (stream.capture == nullptr) return check_legacy_use(stream);
  platform::touch(captures_topic(), Access::kRead);
  return stream.capture->spoiled ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

cudaError_t check_not_captured(Stream& stream) {
  if (stream.capture == nullptr) return check_legacy_use(stream);
  return spoil(*stream.capture, cudaErrorStreamCaptureUnsupported);
}

cudaError_t check_not_captured(const Context& context) {
  return spoil_those(cudaErrorStreamCaptureUnsupported,
                     [&](const Capture& capture) { return has_stream(capture, context, false); });
}

cudaError_t check_unsafe_call() {
  const cudaStreamCaptureMode mine = thread().capture_mode;
  if (mine == cudaStreamCaptureModeRelaxed) return cudaSuccess;
  return spoil_those(cudaErrorStreamCaptureUnsupported, [&](const Capture& capture) {
    if (capture.owner == &thread()) return capture.mode != cudaStreamCaptureModeRelaxed;
    return mine == cudaStreamCaptureModeGlobal && capture.mode == cudaStreamCaptureModeGlobal;
  });
}

}  // namespace rankle::gpu
