// Streams, events and host functions.
#include <algorithm>

#include "gpu/capture.h"
#include "gpu/shared_event.h"
#include "runtime/entry/cuda/extension.h"
#include "runtime/entry/cuda/handles.h"
#include "runtime/entry/cuda/operators.h"

using namespace rankle::cuda;  // NOLINT(google-build-using-namespace)

namespace {

cudaError_t create(cudaStream_t* handle, unsigned flags, int priority) {
  if (handle == nullptr || flags > cudaStreamNonBlocking) return cudaErrorInvalidValue;
  return give(handle,
              Streams::add(&create_stream(current_context(), flags == 0, std::clamp(priority, kHighestPriority, 0))));
}

cudaError_t create(cudaEvent_t* handle, unsigned flags) {
  if (handle == nullptr || flags > (cudaEventBlockingSync | cudaEventDisableTiming | cudaEventInterprocess)) {
    return cudaErrorInvalidValue;
  }
  const EventPtr event = create_event(current_context(), (flags & cudaEventDisableTiming) == 0);
  if ((flags & cudaEventInterprocess) != 0 && !first_edition()) {
    if (event->timed) return cudaErrorInvalidValue;
    share_event(*event, make_shared_event());
  }
  return give(handle, Events::add(event));
}

cudaError_t record(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return with_event(event, [&](const EventPtr& found) {
    return with_stream(stream,
                       [&](Stream& on) { return rankle::gpu::record(found, on, flags == cudaEventRecordExternal); });
  });
}

}  // namespace

cudaError_t rankle::cuda::find_stream(cudaStream_t handle, Stream*& stream, Context* context) {
  if (handle == nullptr) handle = thread().per_thread_default ? cudaStreamPerThread : cudaStreamLegacy;
  if (handle != cudaStreamLegacy && handle != cudaStreamPerThread) {
    thread().named_stream = stream = Streams::find(handle);
    return stream != nullptr ? cudaSuccess : cudaErrorInvalidResourceHandle;
  }
  if (context == nullptr) {
    RANKLE_TRY(ensure_context());
    context = &current_context();
  }
  stream = handle == cudaStreamLegacy ? &legacy_stream(*context) : &per_thread_stream(*context);
  thread().named_stream = stream;
  return cudaSuccess;
}

extern "C" {

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return api(Needs::kContext, [&] { return create(stream, 0, 0); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return api(Needs::kContext, [&] { return create(stream, flags, 0); });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return api(Needs::kContext, [&] { return create(stream, flags, priority); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return api(Needs::kDevices, [&] {
    Stream* found = Streams::find(stream);
    RANKLE_TRY(found != nullptr ? destroy_stream(*found) : cudaErrorInvalidResourceHandle);
    Streams::take(stream);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return api([&] {
    return with_stream(stream, [](Stream& found) { return is_rehearsing() ? rehearse_wait() : synchronize(found); });
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return api([&] { return with_stream(stream, [](Stream& found) { return query(found); }); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return api([&] {
    return with_event(event, [&](const EventPtr& found) {
      return with_stream(stream, [&](Stream& on) { return wait_event(on, found, flags == cudaEventWaitExternal); });
    });
  });
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
  return api([&] {
    return with_stream(stream, [&](Stream& s) { return give(flags, s.blocking ? 0 : cudaStreamNonBlocking); });
  });
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return api([&] { return with_stream(stream, [&](Stream& found) { return give(priority, found.priority); }); });
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return api([&] { return with_stream(stream, [&](Stream& found) { return give(id, found.id); }); });
}

cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  return api([&] { return with_stream(stream, [&](Stream& found) { return give(device, found.context->device); }); });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return driver(
      [&] { return with_stream(stream, [&](Stream& found) { return give(context, handle_of(found.context)); }); });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return api([&] {
    if (function == nullptr) return cudaErrorInvalidValue;
    return with_stream(stream, [&](Stream& on) { return launch_host_function(on, [=] { function(data); }); });
  });
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data, unsigned flags) {
  return api([&] {
    if (callback == nullptr || flags != 0) return cudaErrorInvalidValue;
    return with_stream(stream, [&](Stream& on) {
      if (on.capture != nullptr) return check_not_captured(on);
      return launch_host_function(on, [=] { callback(stream, process().sticky_error, data); });
    });
  });
}

cudaError_t rankleEnqueueWork(cudaStream_t stream, const char* name, const Range* reads, size_t read_count,
                              const Range* writes, size_t write_count, uint64_t duration_ns, void (*work)(void*),
                              void* data, void (*release)(void*), void* site) {
  const auto body = [&] {
    if (site != nullptr) thread().origin.site = address_of(site);
    const std::shared_ptr<void> owner(data, [release](void* owned) {
      if (release != nullptr) release(owned);
    });
    return with_stream(stream, [&](Stream& on) {
      if (is_rehearsing()) return rehearse_work(on);
      return submit(on, computed_task({reads, reads + read_count}, {writes, writes + write_count},
                                      static_cast<Nanos>(duration_ns), [work, owner] { work(owner.get()); }));
    });
  };
  return api(body, name);
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return api(Needs::kContext, [&] { return create(event, 0); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return api(Needs::kContext, [&] { return create(event, flags); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return api(Needs::kDevices, [&] {
    const EventPtr found = Events::take(event);
    return found != nullptr ? (destroy_event(*found), cudaSuccess) : cudaErrorInvalidResourceHandle;
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return api([&] { return record(event, stream, 0); });
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return api([&] { return record(event, stream, flags); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return api([&] { return with_event(event, [](const EventPtr& found) { return synchronize(*found); }); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return api([&] { return with_event(event, [](const EventPtr& found) { return query(*found); }); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop) {
  return api([&] {
    const EventPtr first = Events::find(start);
    const EventPtr second = Events::find(stop);
    if (first == nullptr || second == nullptr) return cudaErrorInvalidResourceHandle;
    return milliseconds != nullptr ? elapsed_time(*first, *second, *milliseconds) : cudaErrorInvalidValue;
  });
}
}
