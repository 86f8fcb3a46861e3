// The rules for streams, events, copies and memory.
#include <sys/wait.h>

#include <atomic>
#include <csignal>

#include "gpu_test.h"

extern "C" cudaError_t cudaMemsetAsync_ptsz(void*, int, size_t, cudaStream_t);

BEHAVIOUR(stream_order) {
  float* data = on_device();
  cudaStream_t stream = new_stream();
  OK(cudaMemsetAsync(data, 1, kBytes, stream));
  OK(cudaMemsetAsync(data + kCount - 1, 0, sizeof(float), bad ? new_stream() : stream));
  OK(cudaDeviceSynchronize());
  CHECK(value_at(data + kCount - 1, stream) == 0);
}

BEHAVIOUR(independent_streams) {
  float* data = on_device(7);
  const Unfinished collective;
  CHECK(value_at(data, new_stream()) == 7);
}

BEHAVIOUR(finishing_first_orders_nothing) {
  float* data = on_device();
  cudaStream_t stream = new_stream();
  OK(cudaMemsetAsync(data, 0, kBytes, stream));
  sleep(1);
  if (!bad) OK(cudaStreamQuery(stream));
  value_at(data, new_stream());
}

BEHAVIOUR(order_passes_between_threads) {
  float* data = on_device();
  std::atomic<bool> produced = false;
  on_threads(2, [&](int thread) {
    cudaStream_t stream = new_stream();
    while (thread == 1 && !produced) usleep(100);
    OK(cudaMemsetAsync(data, thread, kBytes, stream));
    if (!bad) OK(cudaStreamSynchronize(stream));
    produced = true;
  });
  OK(cudaDeviceSynchronize());
}

BEHAVIOUR(legacy_stream) {
  float* data = on_device();
  cudaStream_t other = new_stream(bad ? cudaStreamNonBlocking : cudaStreamDefault);
  for (cudaStream_t stream : {other, cudaStreamLegacy, other}) OK(cudaMemsetAsync(data, 0, kBytes, stream));
  OK(cudaDeviceSynchronize());
  WAITS(other, cudaStreamSynchronize(nullptr));
}

BEHAVIOUR(legacy_stream_behind_a_collective) {
  float* data = on_device();
  const Unfinished collective(bad ? cudaStreamDefault : cudaStreamNonBlocking);
  value_at(data, nullptr);
}

BEHAVIOUR(per_thread_streams) {
  float* data = on_device();
  OK(cudaMemsetAsync(data, 0, kBytes, nullptr));
  on_threads(2, [&](int thread) { OK(cudaMemsetAsync_ptsz(data + (bad ? 0 : thread), 0, sizeof(float), nullptr)); });
  value_at(data, cudaStreamLegacy);
}

BEHAVIOUR(memcpy_waits) {
  float *device = on_device(), *other = on_device(), *host = pinned();
  float pageable[kCount] = {};
  WAITS(nullptr, cudaMemcpy(pageable, device, kBytes, cudaMemcpyDeviceToHost));
  WAITS(nullptr, cudaMemcpy(pageable, host, kBytes, cudaMemcpyHostToHost));
  WAITS(nullptr, cudaMemcpy(device, host, kBytes, cudaMemcpyHostToDevice));
  WAITS(nullptr, cudaMemcpy(device, pageable, kBytes, cudaMemcpyHostToDevice));
  DOES_NOT_WAIT(nullptr, cudaMemcpy(device, other, kBytes, cudaMemcpyDefault));
}

BEHAVIOUR(pageable_memcpy_lands_late) {
  float* device = on_device();
  const float one = 1;
  OK(cudaMemcpy(device, &one, sizeof one, cudaMemcpyHostToDevice));
  CHECK(value_at(device, new_stream(bad ? cudaStreamNonBlocking : cudaStreamDefault)) == 1 || bad);
  OK(cudaDeviceSynchronize());
}

BEHAVIOUR(pinned_copy_reads_late) {
  float *device = on_device(), *host = pinned();
  cudaStream_t stream = new_stream();
  DOES_NOT_WAIT(stream, cudaMemcpyAsync(host, device, kBytes, cudaMemcpyDeviceToHost, stream));
  host[0] = 1;
  OK(cudaMemcpyAsync(device, host, kBytes, cudaMemcpyHostToDevice, stream));
  if (!bad) OK(cudaStreamSynchronize(stream));
  host[0] = 2;
  CHECK(value_at(device, stream) == 1);
}

BEHAVIOUR(pageable_async_copies) {
  constexpr size_t kSmall = 64 << 10;
  std::vector<float> pageable(kSmall, 1);
  float *device = on_device(0, kSmall), *host = pinned(2 * kCount);
  cudaStream_t stream = new_stream();
  WAITS(stream, cudaMemcpyAsync(device, pageable.data(), kSmall + 1, cudaMemcpyHostToDevice, stream));
  WAITS(stream, cudaMemcpyAsync(pageable.data(), device, 4, cudaMemcpyDeviceToHost, stream));
  WAITS(stream, cudaMemcpyAsync(host, host + kCount, kBytes, cudaMemcpyHostToHost, stream));
  CHECK(!waits_for(stream, [&] {
    pageable[0] = 5;
    OK(cudaMemcpyAsync(device, pageable.data(), kSmall, cudaMemcpyHostToDevice, stream));
    pageable[0] = 6;
  }));
  CHECK(value_at(device, stream) == 5);
}

BEHAVIOUR(memset_waits) {
  float *device = on_device(), *host = pinned();
  void* managed = nullptr;
  OK(cudaMallocManaged(&managed, kBytes, cudaMemAttachGlobal));
  DOES_NOT_WAIT(nullptr, cudaMemset(device, 0, kBytes));
  DOES_NOT_WAIT(nullptr, cudaMemsetAsync(host, 0, kBytes, nullptr));
  WAITS(nullptr, cudaMemset(host, 0, kBytes));
  WAITS(nullptr, cudaMemset(managed, 7, kBytes));
  CHECK(static_cast<char*>(managed)[kBytes - 1] == 7);
}

BEHAVIOUR(pitched_copies) {
  void* device = nullptr;
  size_t pitch = 0;
  char rows[3][4] = {};
  OK(cudaMallocPitch(&device, &pitch, 4, 3));
  OK(cudaMemcpy2D(device, pitch, "abcdefghijkl", 4, 4, 3, cudaMemcpyHostToDevice));
  OK(cudaStreamSynchronize(nullptr));
  // Columns do not overlap, though their rows interleave.
  OK(cudaMemset2DAsync(device, pitch, '1', 1, 3, new_stream()));
  OK(cudaMemset2DAsync(static_cast<char*>(device) + 3, pitch, '2', 1, 2, new_stream()));
  OK(cudaDeviceSynchronize());
  OK(cudaMemcpy2D(rows, 4, device, pitch, 4, 3, cudaMemcpyDeviceToHost));
  CHECK(std::memcmp(rows, "1bc21fg21jkl", sizeof rows) == 0);
}

BEHAVIOUR(peer_copy) {
  float* source = on_device(4);
  cudaStream_t here = new_stream();
  OK(cudaSetDevice(1));
  float* target = on_device();
  cudaStream_t there = new_stream();
  keep_busy_for_a_minute(here);
  OK(cudaMemsetAsync(source + 1, 0, sizeof(float), here));
  CHECK(!takes_long([&] {
    OK(bad ? cudaMemcpyPeerAsync(target, 1, source, 0, kBytes, there) : cudaMemcpyPeer(target, 1, source, 0, kBytes));
  }));
  CHECK(value_at(target, there) == 4);
  OK(cudaStreamSynchronize(here));
}

BEHAVIOUR(device_synchronize) {
  const Unfinished collective;
  OK(cudaSetDevice(bad ? 0 : 1));
  OK(cudaDeviceSynchronize());
}

BEHAVIOUR(waiting_by_name_is_no_stall) {
  const Ranks ranks;
  ranks.connect().on_their_threads([&](const Rank& r) {
    if (r.rank == 1) sleep(60);
    OK(r.all_reduce());
    cudaEvent_t event = new_event();
    cudaStream_t other = new_stream();
    OK(cudaEventRecord(event, r.stream));
    OK(cudaStreamWaitEvent(other, event, 0));
    OK(bad ? cudaDeviceSynchronize() : cudaStreamSynchronize(other));
  });
}

BEHAVIOUR(slow_work_before_a_collective_is_no_stall) {
  const Ranks ranks(1);
  keep_busy_for_a_minute(ranks[0].stream);
  OK(ranks[0].all_reduce());
  OK(cudaDeviceSynchronize());
}

BEHAVIOUR(free_drains) {
  float* plain = on_device();
  void* ordered = nullptr;
  OK(cudaMallocAsync(&ordered, kBytes, nullptr));
  OK(cudaStreamSynchronize(nullptr));
  const Unfinished collective;
  OK(cudaFree(nullptr));
  OK(cudaFree(bad ? plain : ordered));
}

BEHAVIOUR(free_with_peers) {
  OK(cudaDeviceEnablePeerAccess(1, 0));
  OK(cudaSetDevice(1));
  float* data = on_device();
  const Unfinished collective;
  OK(cudaSetDevice(1));
  OK(cudaFree(data));
}

BEHAVIOUR(free_host_drains) {
  float* host = pinned();
  if (!bad) OK(cudaFreeHost(host));
  const Unfinished collective;
  if (bad) OK(cudaFreeHost(host));
}

BEHAVIOUR(allocation_behind_a_collective) {
  const Unfinished collective;
  pinned();
}

BEHAVIOUR(reconfiguration_behind_a_collective) {
  const Unfinished collective;
  OK(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
}

BEHAVIOUR(use_after_free) {
  float* data = on_device();
  if (bad) OK(cudaFree(data));
  OK(cudaMemset(data, 0, kBytes));
  OK(cudaFree(data));
  CHECK(cudaFree(data) == cudaErrorInvalidValue);
}

BEHAVIOUR(out_of_bounds) { OK(cudaMemset(on_device(), 0, kBytes + (bad ? 1 : 0))); }

// Uses stream-ordered memory on a second stream, with or without the two events that this needs.
void use_on_another_stream(bool after_allocation, bool before_free) {
  cudaStream_t owner = new_stream(), user = new_stream();
  cudaEvent_t event = new_event();
  void* data = nullptr;
  keep_busy_for_a_minute(new_stream());
  CHECK(!takes_long([&] {
    OK(cudaMallocAsync(&data, kBytes, owner));
    OK(cudaEventRecord(event, owner));
    if (after_allocation) OK(cudaStreamWaitEvent(user, event, 0));
    OK(cudaMemsetAsync(data, 0, kBytes, user));
    OK(cudaEventRecord(event, user));
    if (before_free) OK(cudaStreamWaitEvent(owner, event, 0));
    OK(cudaFreeAsync(data, owner));
  }));
  OK(cudaDeviceSynchronize());
}
BEHAVIOUR(use_before_malloc_async) { use_on_another_stream(!bad, true); }
BEHAVIOUR(use_after_free_async) { use_on_another_stream(true, !bad); }

BEHAVIOUR(memory_costs_only_where_written) {
  constexpr size_t kHuge = size_t{60} << 30;
  void *huge = nullptr, *too_much = nullptr;
  OK(cudaMalloc(&huge, kHuge));
  OK(cudaMemset(huge, 0, kHuge));
  OK(cudaMemset(static_cast<char*>(huge) + kHuge - 1, 9, 1));
  CHECK(value_at(static_cast<char*>(huge) + kHuge - 1, nullptr) == 9);
  CHECK(cudaMalloc(&too_much, kHuge) == cudaErrorMemoryAllocation);
  long pages = 0;
  CHECK(std::fscanf(std::fopen("/proc/self/statm", "r"), "%*d %ld", &pages) == 1 && pages < (256 << 20) / 4096);
}

BEHAVIOUR(event_snapshots) {
  float* data = on_device();
  cudaStream_t producer = new_stream();
  cudaEvent_t event = new_event();
  DOES_NOT_WAIT(producer, cudaEventSynchronize(event));
  OK(cudaSetDevice(1));
  cudaStream_t consumer = new_stream();
  CHECK(cudaEventRecord(event, consumer) == cudaErrorInvalidResourceHandle);
  OK(cudaMemsetAsync(data, 0, kBytes, producer));
  if (bad) OK(cudaStreamWaitEvent(consumer, event, 0));
  OK(cudaEventRecord(event, producer));
  if (!bad) OK(cudaStreamWaitEvent(consumer, event, 0));
  keep_busy_for_a_minute(producer);
  OK(cudaEventRecord(event, producer));
  CHECK(!takes_long([&] { value_at(data, consumer); }));
  OK(cudaEventSynchronize(event));
}

BEHAVIOUR(queries) {
  cudaStream_t stream = new_stream();
  cudaEvent_t start = new_event(), stop = new_event(), untimed = new_event(cudaEventDisableTiming);
  float milliseconds = 0;
  CHECK(cudaEventElapsedTime(&milliseconds, start, stop) == cudaErrorInvalidResourceHandle);
  OK(cudaEventRecord(start, stream));
  keep_busy_for_a_minute(stream);
  OK(cudaEventRecord(untimed, stream));
  OK(cudaEventRecord(stop, stream));
  CHECK(cudaStreamQuery(stream) == cudaErrorNotReady && cudaEventQuery(stop) == cudaErrorNotReady);
  CHECK(cudaEventElapsedTime(&milliseconds, start, stop) == cudaErrorNotReady);
  while (cudaEventQuery(stop) == cudaErrorNotReady) {
  }
  OK(cudaEventElapsedTime(&milliseconds, start, stop));
  CHECK(milliseconds >= 59'999 && milliseconds < 120'000);
  CHECK(cudaEventElapsedTime(&milliseconds, start, untimed) == cudaErrorInvalidResourceHandle);
}

BEHAVIOUR(polling_for_ever) {
  const Unfinished collective;
  while (bad && cudaStreamQuery(collective.ranks[0].stream) == cudaErrorNotReady) usleep(1000);
}

BEHAVIOUR(host_functions) {
  static int running = 0;
  static const pthread_t caller = pthread_self();
  const auto function = [](void*) {
    int device = 0;
    CHECK(++running == 1 && pthread_equal(pthread_self(), caller) == 0);
    CHECK(cudaGetDevice(&device) == cudaErrorNotPermitted);
    usleep(1000);
    --running;
  };
  for (int stream = 0; stream < 3; ++stream) OK(cudaLaunchHostFunc(new_stream(), function, nullptr));
  OK(cudaDeviceSynchronize());
}

BEHAVIOUR(host_function_needs_a_lock) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  const auto lock_and_unlock = [](void*) { pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex); };
  OK(cudaLaunchHostFunc(nullptr, lock_and_unlock, nullptr));
  if (bad) pthread_mutex_lock(&mutex);
  OK(cudaStreamSynchronize(nullptr));
}

BEHAVIOUR(launch_beside_a_host_function) {
  cudaStream_t busy = new_stream(), other = new_stream();
  keep_busy_for_a_minute(busy);
  sleep(1);
  CHECK(!takes_long([&] { keep_busy_for_a_minute(other); }));
}

BEHAVIOUR(destroy_with_work_queued) {
  float* data = on_device(1);
  cudaStream_t doomed = new_stream(), other = new_stream();
  cudaEvent_t event = new_event();
  keep_busy_for_a_minute(doomed);
  OK(cudaMemsetAsync(data, 0, kBytes, doomed));
  OK(cudaEventRecord(event, doomed));
  OK(cudaStreamWaitEvent(other, event, 0));
  CHECK(!takes_long([&] { OK(cudaStreamDestroy(doomed), cudaEventDestroy(event)); }));
  CHECK(value_at(data, other) == 0);
  CHECK(cudaStreamSynchronize(doomed) == cudaErrorInvalidResourceHandle);
  for (int reused = 0; reused < 40; ++reused) {
    cudaStream_t stream = new_stream();
    OK(cudaMemsetAsync(data, 0, kBytes, stream), cudaStreamSynchronize(stream), cudaStreamDestroy(stream));
  }
}

BEHAVIOUR(back_pressure) {
  float* data = on_device();
  const Unfinished collective;
  for (int queued = 1; queued < (bad ? 1025 : 1024); ++queued)
    OK(cudaMemsetAsync(data, 0, 4, collective.ranks[0].stream));
}

BEHAVIOUR(streams_take_no_signals) {
  on_device();
  sigset_t signals;
  int signal = 0;
  OK(sigemptyset(&signals), sigaddset(&signals, SIGTERM), pthread_sigmask(SIG_BLOCK, &signals, nullptr));
  OK(kill(getpid(), SIGTERM), sigwait(&signals, &signal));
  CHECK(signal == SIGTERM);
}

BEHAVIOUR(last_error) {
  CHECK(cudaSetDevice(99) == cudaErrorInvalidDevice);
  on_threads(1, [](int) { OK(cudaGetLastError()); });
  OK(cudaSetDevice(0));
  CHECK(cudaPeekAtLastError() == cudaErrorInvalidDevice && cudaGetLastError() == cudaErrorInvalidDevice);
  OK(cudaGetLastError());
  CHECK(std::strcmp(cudaGetErrorName(cudaErrorNotReady), "cudaErrorNotReady") == 0);
}

BEHAVIOUR(fork_after_initialisation) {
  for (const cudaError_t expected : {cudaSuccess, cudaErrorInitializationError}) {
    int status = 0;
    const pid_t child = fork();
    if (child == 0) _exit(cudaFree(nullptr));
    CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == expected);
    on_device();
  }
}

BEHAVIOUR(visible_devices) {
  int count = 0;
  cudaDeviceProp properties{};
  OK(setenv("CUDA_VISIBLE_DEVICES", "1,7,0", 1));
  OK(cudaGetDeviceCount(&count), cudaGetDeviceProperties(&properties, 0));
  CHECK(count == 1 && properties.pciBusID == 1);
}

BEHAVIOUR(failed_allocation) {
  void* data = nullptr;
  OK(cudaMalloc(&data, kBytes));
  cudaError_t error = cudaMalloc(&data, kBytes);
  if (!bad && error == cudaErrorMemoryAllocation) error = cudaMalloc(&data, kBytes);
  OK(error);
}

BEHAVIOUR(not_modelled) {
  cudaExternalMemory_t memory = nullptr;
  cudaImportExternalMemory(&memory, nullptr);
}
