// Shared by the GPU test programs.
#pragma once

#include <cuda_runtime_api.h>
#include <nccl.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "behaviours.h"

// Makes the calls in order, and checks that all succeed.
#define OK(...) CHECK(all_succeed({__VA_ARGS__}))
inline bool all_succeed(std::initializer_list<int> results) {
  return std::all_of(results.begin(), results.end(), [](int result) { return result == 0; });
}

constexpr size_t kCount = 256;
constexpr size_t kBytes = kCount * sizeof(float);

inline cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream = nullptr;
  OK(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

inline cudaEvent_t new_event(unsigned flags = cudaEventDefault) {
  cudaEvent_t event = nullptr;
  OK(cudaEventCreateWithFlags(&event, flags));
  return event;
}

inline float* on_device(float value = 0, size_t count = kCount) {
  void* buffer = nullptr;
  const std::vector<float> values(count, value);
  OK(cudaMalloc(&buffer, count * sizeof(float)));
  OK(cudaMemcpy(buffer, values.data(), count * sizeof(float), cudaMemcpyHostToDevice));
  OK(cudaStreamSynchronize(cudaStreamLegacy));
  return static_cast<float*>(buffer);
}

inline float* pinned(size_t count = kCount) {
  void* buffer = nullptr;
  OK(cudaMallocHost(&buffer, count * sizeof(float)));
  return static_cast<float*>(buffer);
}

template <class T>
T value_at(const T* address, cudaStream_t stream) {
  T value{};
  OK(cudaMemcpyAsync(&value, address, sizeof value, cudaMemcpyDeviceToHost, stream));
  return value;
}

inline double seconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

inline void keep_busy_for_a_minute(cudaStream_t stream) {
  OK(cudaLaunchHostFunc(
      stream, [](void*) { sleep(60); }, nullptr));
}

template <class Call>
bool takes_long(Call call) {
  const double start = seconds();
  call();
  return seconds() - start > 30;
}

// Whether `call` waits for what is on `stream`.
template <class Call>
bool waits_for(cudaStream_t stream, Call call) {
  keep_busy_for_a_minute(stream);
  const bool waited = takes_long(call);
  OK(cudaDeviceSynchronize());
  return waited;
}
#define WAITS(stream, call) CHECK(waits_for(stream, [&] { OK(call); }))
#define DOES_NOT_WAIT(stream, call) CHECK(!waits_for(stream, [&] { OK(call); }))

template <class Body>
void on_threads(int count, Body body) {
  struct Start {
    Body* body;
    int index;
    pthread_t thread;
  };
  std::vector<Start> starts(count);
  for (int index = 0; index < count; ++index) {
    starts[index] = {&body, index, {}};
    const auto run = [](void* start) -> void* {
      (*static_cast<Start*>(start)->body)(static_cast<Start*>(start)->index);
      return nullptr;
    };
    OK(pthread_create(&starts[index].thread, nullptr, run, &starts[index]));
  }
  for (const Start& start : starts) OK(pthread_join(start.thread, nullptr));
}

struct Rank {
  ncclResult_t all_reduce(size_t count = kCount) const {
    return ncclAllReduce(data, data, count, ncclFloat, ncclSum, comm, stream);
  }
  ncclResult_t send(int peer, size_t count = kCount) const {
    return ncclSend(data, count, ncclFloat, peer, comm, stream);
  }
  ncclResult_t receive(int peer, size_t count = kCount) const {
    return ncclRecv(data, count, ncclFloat, peer, comm, stream);
  }
  float first() const { return value_at(data, stream); }

  int rank;
  ncclComm_t comm;
  cudaStream_t stream;
  float* data;  // Filled with rank + 1.
};

// One rank on each of the first GPUs. GPU 0 is current afterwards.
struct Ranks : std::vector<Rank> {
  static constexpr size_t kRoom = 32 * kCount;

  explicit Ranks(int count = 2, unsigned stream_flags = cudaStreamNonBlocking) : std::vector<Rank>(count) {
    std::vector<ncclComm_t> comms(count);
    OK(ncclCommInitAll(comms.data(), count, nullptr));
    for (int rank = count - 1; rank >= 0; --rank) {
      OK(cudaSetDevice(rank));
      at(rank) = {rank, comms[rank], new_stream(stream_flags), on_device(static_cast<float>(rank + 1), kRoom)};
    }
  }

  template <class Body>
  void in_a_group(Body body) const {
    OK(ncclGroupStart());
    for (const Rank& rank : *this) body(rank);
    OK(ncclGroupEnd());
    for (const Rank& rank : *this) OK(cudaStreamSynchronize(rank.stream));
  }

  template <class Body>
  void on_their_threads(Body body) const {
    on_threads(static_cast<int>(size()), [&](int rank) {
      OK(cudaSetDevice(rank));
      body(at(rank));
    });
  }

  // Runs a first collective that leaves the data alone.
  const Ranks& connect() const {
    in_a_group(
        [](const Rank& r) { OK(ncclAllReduce(r.data, r.data + kRoom - 1, 1, ncclFloat, ncclSum, r.comm, r.stream)); });
    return *this;
  }
};

// An all-reduce on GPU 0 that its peer joins only when this is destroyed. Waiting for it before then is a hang.
struct Unfinished {
  explicit Unfinished(unsigned stream_flags = cudaStreamNonBlocking) : ranks(2, stream_flags) {
    OK(ranks.connect()[0].all_reduce());
  }
  ~Unfinished() {
    OK(ranks[1].all_reduce());
    CHECK(ranks[0].first() == 3);
  }
  Unfinished(const Unfinished&) = delete;
  Unfinished& operator=(const Unfinished&) = delete;

  Ranks ranks;
};
