// The host's waits, and how they are judged: by name, needlessly behind a collective, or behind an injected fault.
#pragma once

#include "gpu/process.h"

namespace rankle::gpu {

// Blocks until all of `targets` have finished; the host is then ordered after them. A wait for a collective that is
// reached only through implicit edges is a stall, for which `advice` says what to do instead.
void wait_for(std::vector<Edge> targets, const char* advice = nullptr);
// For a wait that NVIDIA does not promise. It orders no accesses: a program that needs it to has a race.
void wait_without_order(std::vector<Edge> targets, const char* advice = nullptr);
// `wait_for` without blocking: cudaErrorNotReady if anything is unfinished.
cudaError_t poll(std::span<const Edge> targets);
// Waits until a full queue's first operation has left. That orders nothing.
void await_room(const WorkPtr& first);

// Adds all that this process has queued in the context, as implicit edges.
void add_everything(Context& context, std::vector<Edge>& edges);
void drain(std::span<Context* const> contexts, const char* advice);
inline void drain(Context& context, const char* advice) {
  Context* const one = &context;
  drain({&one, 1}, advice);
}
// For calls that only may wait: drains without order if strict, and otherwise leaves a remark if a collective is
// unfinished.
void may_drain(Context& context, const char* advice);
cudaError_t synchronize(Context& context);

// The drain that loads a kernel, without order. If strict, other threads' calls on the context wait meanwhile, in
// `await_loading`.
void drain_to_load(Context& context, const char* kernel);
void await_loading(Context& context);

Blocked explain(std::span<const Edge> targets);

}  // namespace rankle::gpu
