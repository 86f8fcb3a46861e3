// The host's own loads and stores of pinned and managed memory, and how the host's clock follows the GPU's.
#include <semaphore.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "gpu_test.h"

__managed__ int shared_counts[2];

__global__ void store(int* to, int value) { *to = value; }
__global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
}
__global__ void count_first() { ++shared_counts[0]; }
__global__ void publish(int* data, volatile int* flag) {
  *data = 7;
  __threadfence_system();
  *flag = 1;
}
__global__ void consume(const int* data, volatile int* flag, int* result) {
  while (*flag == 0) {
  }
  *result = *data;
}

template <class T>
T* managed(size_t count) {
  T* memory = nullptr;
  OK(cudaMallocManaged(&memory, count * sizeof(T)));
  return memory;
}

template <class T>
T load(const T* address) {
  return *static_cast<const volatile T*>(address);
}

// So that the host gets ahead in every schedule.
void delay(cudaStream_t stream) {
  static void* const large = [] {
    void* memory = nullptr;
    OK(cudaMalloc(&memory, size_t{32} << 30));
    return memory;
  }();
  OK(cudaMemsetAsync(large, 0, size_t{32} << 30, stream));
}

BEHAVIOUR(host_reads_before_a_copy) {
  char* host = reinterpret_cast<char*>(pinned());
  const float* device = on_device(1);
  cudaStream_t stream = new_stream();
  delay(stream);
  OK(cudaMemcpyAsync(host + 1, device, 6, cudaMemcpyDeviceToHost, stream));
  host[0] = load(host + (bad ? 6 : 7));
  OK(cudaStreamSynchronize(stream));
  host[1] = load(host + 6);
}

BEHAVIOUR(host_writes_after_a_copy) {
  float *host = pinned(), *device = on_device();
  cudaStream_t stream = new_stream();
  OK(cudaMemcpyAsync(device, host, kBytes, cudaMemcpyHostToDevice, stream));
  sleep(1);
  load(host);
  if (!bad) OK(cudaStreamQuery(stream));
  host[kCount - 1] = 1;
}

// Sizes for which libc uses masked moves, vectors and string instructions.
BEHAVIOUR(host_fills_the_other_half) {
  char* host = reinterpret_cast<char*>(pinned(1 << 16));
  float* device = on_device();
  const std::vector<char> source(1 << 16, 5);
  cudaStream_t stream = new_stream();
  char* const middle = host + (1 << 16) + 100;
  delay(stream);
  OK(cudaMemcpyAsync(middle, device, kBytes, cudaMemcpyDeviceToHost, stream));
  for (const size_t size : {3, 21, 200, 3000, 50'000}) {
    std::memset(middle - size, 0, size);
    std::memset(middle - size, 'x', size - 1);
    CHECK(size > 100 || std::strlen(middle - size) == size - 1);
    std::memcpy(middle + kBytes - (bad && size == 50'000), source.data(), size);
    CHECK(middle[kBytes + size - 2] == 5);
  }
  OK(cudaStreamSynchronize(stream));
}

BEHAVIOUR(host_overruns_its_half) {
  float *host = pinned(1024), *device = on_device();
  cudaStream_t stream = new_stream();
  OK(cudaMemcpyAsync(device, host + 512, kBytes, cudaMemcpyHostToDevice, stream));
  for (int index = 0; index < (bad ? 513 : 512); ++index) host[index] = 1;
  OK(cudaStreamSynchronize(stream));
}

BEHAVIOUR(host_uses_managed_memory) {
  int* values = managed<int>(2);
  store<<<1, 1>>>(values, 1);
  count_first<<<1, 1>>>();
  shared_counts[1] = load(values + 1) + 3;
  if (bad) load(shared_counts);
  OK(cudaDeviceSynchronize());
  CHECK(values[0] == 1 && shared_counts[0] == 1 && shared_counts[1] == 3);
}

BEHAVIOUR(host_uses_registered_memory) {
  auto* host = static_cast<float*>(std::aligned_alloc(4096, 4096));
  cudaStream_t stream = new_stream();
  OK(cudaHostRegister(host, 4096, 0), cudaMemcpyAsync(host, on_device(), kBytes, cudaMemcpyDefault, stream));
  if (bad) host[0] = 1;
  OK(cudaHostUnregister(host));
  host[0] = 2;
}

BEHAVIOUR(system_calls_use_pinned_memory) {
  char* host = reinterpret_cast<char*>(pinned(4096));
  cudaStream_t stream = new_stream();
  int ends[2];
  OK(pipe(ends), cudaMemcpyAsync(host + 4, on_device(), 8, cudaMemcpyDefault, stream));
  std::strcpy(host + 100, "/dev/null");
  OK(access(host + 100, F_OK));
  on_threads(2, [&](int thread) {
    const iovec part{host + 12, 8000};
    if (thread == 0) CHECK(readv(ends[0], &part, 1) == 4 + bad);
    if (thread == 0) return;
    OK(cudaMemsetAsync(host + 4, 0, 8, stream));
    CHECK(write(ends[1], host, 4 + bad) == 4 + bad);
  });
  OK(cudaStreamSynchronize(stream));
}

BEHAVIOUR(host_and_kernel_use_flags) {
  OK(setenv("CUDA_MODULE_LOADING", "EAGER", 1));
  int* words = reinterpret_cast<int*>(pinned());
  publish<<<1, 1>>>(words, words + 1);
  while (!bad && load(words + 1) == 0) usleep(10);
  CHECK(load(words) == 7 || bad);
  consume<<<1, 1>>>(words + 2, words + 3, words + 4);
  words[2] = 9;
  __atomic_store_n(words + 3, 1, __ATOMIC_RELEASE);
  OK(cudaDeviceSynchronize());
  CHECK(words[4] == 9);
}

BEHAVIOUR(host_spins_on_a_flag) {
  int* words = reinterpret_cast<int*>(pinned());
  publish<<<1, 1>>>(words, words + 1);
  while (load(words + 1) == 0) {
  }
  CHECK(words[0] == 7);
}

BEHAVIOUR(host_functions_pass_order) {
  static sem_t copied, refilled;
  static float* const host = pinned();
  float* device = on_device(1);
  cudaStream_t stream = new_stream();
  OK(sem_init(&copied, 0, 0), sem_init(&refilled, 0, 0));
  const auto hand_over = [](void*) {
    ++host[0];
    OK(sem_post(&copied), sem_wait(&refilled));
  };
  OK(cudaMemcpyAsync(host, device, kBytes, cudaMemcpyDefault, stream));
  OK(cudaLaunchHostFunc(bad ? new_stream() : stream, hand_over, nullptr));
  OK(cudaMemcpyAsync(device, host, kBytes, cudaMemcpyDefault, stream), sem_wait(&copied));
  ++host[0];
  OK(sem_post(&refilled));
  CHECK(value_at(device, stream) == 3);
}

BEHAVIOUR(host_uses_freed_memory) {
  float* host = pinned();
  OK(cudaMemsetAsync(host, 0, kBytes, new_stream()));
  int status = 0;
  const pid_t child = fork();
  if (child == 0) _exit(static_cast<int>(load(host)));
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  OK(cudaFreeHost(host));
  if (bad) load(host);
}

BEHAVIOUR(host_works_beside_a_kernel) {
  constexpr int kMany = 1 << 18;
  int* values = managed<int>(2 * kMany);
  store<<<1, 1>>>(values, 1);
  for (int index = kMany; index < 2 * kMany; ++index) values[index] = index;
  if (bad) load(values);
  OK(cudaDeviceSynchronize());
}

float time_kernel(cudaStream_t stream, long long cycles) {
  static const cudaEvent_t start = new_event(), stop = new_event();
  float milliseconds = 0;
  OK(cudaEventRecord(start, stream));
  spin<<<1, 1, 0, stream>>>(cycles);
  OK(cudaEventRecord(stop, stream), cudaEventSynchronize(stop), cudaEventElapsedTime(&milliseconds, start, stop));
  return milliseconds;
}

BEHAVIOUR(host_clock_follows) {
  cudaStream_t stream = new_stream();
  for (int round = 0; round < 200; ++round) {
    const double before = seconds();
    const float milliseconds = time_kernel(stream, 20'000);
    CHECK(milliseconds >= 0.02F && seconds() - before >= 0.00002);
  }
}

BEHAVIOUR(kernel_times_vary) {
  cudaStream_t stream = new_stream();
  time_kernel(stream, 1);
  const float shorter = time_kernel(stream, 200'000), longer = time_kernel(stream, 202'000);
  // A pause of the host is far longer than these kernels.
  CHECK(!bad || shorter < longer || shorter > 0.5F);
}

BEHAVIOUR(lazy_loading_orders_nothing) {
  int* data = reinterpret_cast<int*>(on_device());
  cudaStream_t first = new_stream();
  OK(cudaMemsetAsync(data, 0, kBytes, first));
  store<<<1, 1, 0, bad ? new_stream() : first>>>(data, 1);
  OK(cudaDeviceSynchronize());
}

BEHAVIOUR(lazy_loading_behind_its_collective) {
  Ranks().connect().on_their_threads([&](const Rank& r) {
    cudaStream_t other = new_stream();
    cudaEvent_t reduced = new_event();
    if (r.rank == 1) sleep(60);
    OK(r.all_reduce(), cudaEventRecord(reduced, r.stream));
    if (!bad) OK(cudaStreamWaitEvent(other, reduced));
    store<<<1, 1, 0, other>>>(reinterpret_cast<int*>(r.data + kCount), 1);
    OK(cudaStreamSynchronize(other));
  });
}
