// Stream capture: work is recorded in a graph instead of being queued.
#pragma once

#include "gpu/graph.h"

namespace rankle::gpu {

struct Capture {
  uint64_t id = 0;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  const Thread* owner = nullptr;
  std::shared_ptr<Graph> graph;  // Null once the capture has ended.
  std::vector<Stream*> streams;  // The one that began it comes first.
  bool spoiled = false;
};

cudaError_t begin_capture(Stream& stream, cudaStreamCaptureMode mode);
cudaError_t end_capture(Stream& stream, std::shared_ptr<Graph>& graph);
cudaError_t capture_status(Stream& stream, cudaStreamCaptureStatus& status);
// The stream is being destroyed.
void abandon_capture(Stream& stream);

void record_task(Stream& stream, Task task);
// The stream waits for an event that was recorded in a capture.
cudaError_t join_capture(Stream& stream, const std::shared_ptr<Capture>& capture, std::span<Node* const> tails);

// Returns `error`.
cudaError_t spoil(Capture& capture, cudaError_t error);

// Each of these spoils the captures that a refused call disturbs.
cudaError_t check_capture_allows_work(Stream& stream);
cudaError_t check_not_captured(Stream& stream);
cudaError_t check_not_captured(const Context& context);
// For calls such as cudaMalloc, which a graph would not repeat. See cudaThreadExchangeStreamCaptureMode.
cudaError_t check_unsafe_call();

}  // namespace rankle::gpu
