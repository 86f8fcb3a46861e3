// The rules of docs/gpu-rules.md that a program can observe. `rankle probe` builds and runs this, but it is an ordinary
// CUDA program: `rules NAME` tries one rule and prints a line for each thing that it saw.
//
// It is safe on a GPU that others use. It allocates at most 32 MiB beside what CUDA and NCCL take, and all that it
// waits for is one thread of a kernel, or a late rank, that goes on by itself after 400 ms.
#include <cuda.h>
#include <cuda_runtime.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef WITH_NCCL
#include <nccl.h>
#endif

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

constexpr std::chrono::milliseconds kBusy(400);
constexpr size_t kBytes = 1024;
constexpr unsigned kMostSeconds = 60;

struct Rule {
  const char* name;
  int gpus;
  void (*body)();
};
std::vector<Rule> rules;

// With 0 GPUs, the body runs before CUDA is initialised.
#define RULE(name, gpus)                                                   \
  void name();                                                             \
  const bool name##_listed = (rules.push_back({#name, gpus, name}), true); \
  void name()

void saw(const std::string& what, const std::string& answer) {
  std::printf("%s: %s\n", what.c_str(), answer.c_str());
  std::fflush(stdout);
}
void saw(const std::string& what, cudaError_t error) { saw(what, cudaGetErrorName(error)); }
void saw_whether(const std::string& what, bool yes) { saw(what, yes ? "yes" : "no"); }

void need(int error, const char* call) {
  if (error == 0) return;
  saw(std::string("set-up, ") + call, "error " + std::to_string(error));
  _exit(0);
}
#define NEED(call) need(call, #call)

__device__ unsigned long long nanoseconds() {
  unsigned long long now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void stay(unsigned long long duration) {
  for (const unsigned long long start = nanoseconds(); nanoseconds() - start < duration;) {
#if __CUDA_ARCH__ >= 700
    __nanosleep(1000000);
#endif
  }
}
__global__ void first_use() {}
__global__ void another_first_use() {}

cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream = nullptr;
  NEED(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

cudaEvent_t new_event(unsigned flags = cudaEventDefault) {
  cudaEvent_t event = nullptr;
  NEED(cudaEventCreateWithFlags(&event, flags));
  return event;
}

char* on_device(size_t bytes = kBytes) {
  char* memory = nullptr;
  NEED(cudaMalloc(&memory, bytes));
  return memory;
}

char* pinned() {
  char* memory = nullptr;
  NEED(cudaMallocHost(&memory, kBytes));
  return memory;
}

void keep_busy(cudaStream_t stream) {
  stay<<<1, 1, 0, stream>>>(std::chrono::nanoseconds(kBusy).count());
  NEED(cudaGetLastError());
}

// The call is made once before, so that what the driver does only at its first use is not taken for the rule.
enum Warming { kWarm, kCold };

// Prints whether `call` returns only when the work on `stream` has finished.
template <class Call>
void waits(const std::string& what, cudaStream_t stream, Call call, Warming warming = kWarm) {
  const cudaEvent_t finished = new_event();
  if (warming == kWarm) call();
  NEED(cudaDeviceSynchronize());
  keep_busy(stream);
  NEED(cudaEventRecord(finished, stream));
  const int error = call();
  saw(what, error != 0                                ? "error " + std::to_string(error)
            : cudaEventQuery(finished) == cudaSuccess ? "waits"
                                                      : "returns");
  NEED(cudaDeviceSynchronize());
}

cudaError_t use_and_await(cudaStream_t stream) {
  stay<<<1, 1, 0, stream>>>(0);
  return cudaStreamSynchronize(stream);
}

RULE(streams, 1) {
  const cudaStream_t blocking = new_stream(cudaStreamDefault), other = new_stream();
  waits("a stream behind another", blocking, [&] { return use_and_await(other); });
  waits("the legacy stream behind a blocking one", blocking, [] { return use_and_await(cudaStreamLegacy); });
  waits("the legacy stream behind a non-blocking one", other, [] { return use_and_await(cudaStreamLegacy); });
  waits("a per-thread stream behind the legacy one", cudaStreamLegacy,
        [] { return use_and_await(cudaStreamPerThread); });
  waits("cudaDeviceSynchronize behind a non-blocking stream", other, cudaDeviceSynchronize);
}

RULE(copies, 1) {
  constexpr size_t kStaged = 64 << 10, kLarge = 16 << 20;
  std::vector<char> pageable(kLarge);
  char *device = on_device(kLarge), *host = pinned(), *plain = pageable.data();
  const cudaStream_t stream = new_stream();
  const auto copy = [&](const std::string& what, void* to, void* from, size_t bytes = kBytes / 2) {
    waits("cudaMemcpy " + what, nullptr, [=] { return cudaMemcpy(to, from, bytes, cudaMemcpyDefault); });
    waits("cudaMemcpyAsync " + what, stream,
          [=] { return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream); });
  };
  copy("from pinned memory", device, host);
  copy("to pinned memory", host, device);
  copy("of 64 KiB from pageable memory", device, plain, kStaged);
  copy("of 16 MiB from pageable memory", device, plain, kLarge);
  copy("to pageable memory", plain, device);
  copy("within the device", device, device + kBytes);
  copy("within pinned memory", host, host + kBytes / 2);
}

RULE(memsets, 1) {
  char *device = on_device(), *host = pinned(), *managed = nullptr;
  NEED(cudaMallocManaged(&managed, kBytes));
  waits("cudaMemset of device memory", nullptr, [&] { return cudaMemset(device, 0, kBytes); });
  waits("cudaMemset of pinned memory", nullptr, [&] { return cudaMemset(host, 0, kBytes); });
  waits("cudaMemset of managed memory", nullptr, [&] { return cudaMemset(managed, 0, kBytes); });
  waits("cudaMemsetAsync of pinned memory", nullptr, [&] { return cudaMemsetAsync(host, 0, kBytes); });
}

RULE(allocations, 1) {
  const cudaStream_t stream = new_stream();
  char *device = on_device(), *host = pinned(), *made = nullptr;
  waits("cudaMalloc", stream, [&] { return cudaMalloc(&made, 4 << 20); });
  waits("cudaMallocHost", stream, [&] { return cudaMallocHost(&made, 4 << 20); });
  waits(
      "cudaFree", stream, [&] { return cudaFree(device); }, kCold);
  waits("cudaFree of null", stream, [] { return cudaFree(nullptr); });
  waits(
      "cudaFreeHost", stream, [&] { return cudaFreeHost(host); }, kCold);
  waits("cudaMallocAsync and cudaFreeAsync", stream, [&] {
    NEED(cudaMallocAsync(&made, kBytes, stream));
    return cudaFreeAsync(made, stream);
  });
}

RULE(virtual_memory, 1) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  size_t bytes = 0;
  CUdeviceptr base = 0;
  CUmemGenericAllocationHandle block = 0;
  NEED(cuMemGetAllocationGranularity(&bytes, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  saw("granularity", std::to_string(bytes));
  NEED(cuMemAddressReserve(&base, bytes, 0, 0, 0));
  NEED(cuMemCreate(&block, bytes, &properties, 0));
  NEED(cuMemMap(base, bytes, 0, block, 0));
  waits(
      "cuMemUnmap", new_stream(), [&] { return cuMemUnmap(base, bytes); }, kCold);
}

RULE(reconfiguration, 1) {
  const cudaStream_t stream = new_stream();
  waits(
      "a new stack limit", stream, [] { return cudaDeviceSetLimit(cudaLimitStackSize, 1040); }, kCold);
  waits(
      "a new cache preference", stream, [] { return cudaDeviceSetCacheConfig(cudaFuncCachePreferL1); }, kCold);
}

RULE(loading, 1) {
  constexpr const char* kPtx = ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry blank() { ret; }\n";
  const cudaStream_t busy = new_stream(), other = new_stream();
  const auto launch = [&] {
    first_use<<<1, 1, 0, other>>>();
    return cudaGetLastError();
  };
  cudaFuncAttributes attributes{};
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  waits("a kernel's first launch", busy, launch, kCold);
  waits("its second launch", busy, launch);
  waits(
      "a first cudaFuncGetAttributes", busy, [&] { return cudaFuncGetAttributes(&attributes, another_first_use); },
      kCold);
  waits("cuModuleLoadData", busy, [&] { return cuModuleLoadData(&module, kPtx); });
  waits(
      "cuModuleGetFunction", busy, [&] { return cuModuleGetFunction(&function, module, "blank"); }, kCold);
  waits(
      "cuModuleUnload", busy, [&] { return cuModuleUnload(module); }, kCold);
}

RULE(events, 1) {
  const cudaStream_t stream = new_stream(), doomed = new_stream();
  const cudaEvent_t start = new_event(), stop = new_event(), untimed = new_event(cudaEventDisableTiming);
  float milliseconds = 0;
  waits("an event that was never recorded", stream, [&] { return cudaEventSynchronize(start); });
  saw("timing it", cudaEventElapsedTime(&milliseconds, start, stop));
  cudaGetLastError();
  NEED(cudaEventRecord(start, stream));
  keep_busy(stream);
  NEED(cudaEventRecord(untimed, stream));
  NEED(cudaEventRecord(stop, stream));
  saw("querying an unfinished event", cudaEventQuery(stop));
  saw("querying an unfinished stream", cudaStreamQuery(stream));
  saw("timing an unfinished event", cudaEventElapsedTime(&milliseconds, start, stop));
  saw("the last error after those", cudaGetLastError());
  NEED(cudaEventSynchronize(stop));
  saw("timing an untimed event", cudaEventElapsedTime(&milliseconds, start, untimed));
  cudaGetLastError();
  waits(
      "cudaStreamDestroy", doomed, [&] { return cudaStreamDestroy(doomed); }, kCold);
}

RULE(host_functions, 1) {
  static std::atomic<int> stage{0};
  static std::atomic<bool> overlapped{false};
  const cudaStream_t first = new_stream(), second = new_stream();
  NEED(cudaLaunchHostFunc(
      first,
      [](void*) {
        stage = 1;
        std::this_thread::sleep_for(kBusy);
        stage = 2;
      },
      nullptr));
  for (int tries = 0; tries < 5000 && stage == 0; ++tries) usleep(1000);
  NEED(cudaLaunchHostFunc(
      second, [](void*) { overlapped = stage == 1; }, nullptr));
  saw("cudaLaunchHostFunc while one is running", stage == 2 ? "waits" : "returns");
  NEED(cudaDeviceSynchronize());
  saw_whether("two run at once", overlapped);
}

RULE(back_pressure, 1) {
  const cudaStream_t stream = new_stream();
  for (const int launches : {512, 4096}) {
    waits(std::to_string(launches) + " launches on a busy stream", stream, [&] {
      for (int count = 0; count < launches; ++count) stay<<<1, 1, 0, stream>>>(0);
      return cudaGetLastError();
    });
  }
}

RULE(capture, 1) {
  const cudaStream_t stream = new_stream(cudaStreamDefault), idle = new_stream();
  const cudaEvent_t earlier = new_event();
  char* device = on_device();
  NEED(cudaEventRecord(earlier, idle));
  NEED(cudaDeviceSynchronize());
  const auto during = [&](const std::string& what, auto call) {
    cudaGraph_t graph = nullptr;
    NEED(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    saw(what, call());
    saw("the capture's end after " + what, cudaStreamEndCapture(stream, &graph));
  };
  const auto elsewhere = [&](const std::string& what, auto call) {
    during("another thread's " + what, [&] {
      cudaError_t error = cudaSuccess;
      std::thread([&] { error = call(); }).join();
      return error;
    });
  };
  during("synchronising the stream", [&] { return cudaStreamSynchronize(stream); });
  during("using the legacy stream", [&] { return cudaMemsetAsync(device, 0, kBytes, cudaStreamLegacy); });
  elsewhere("cudaMalloc", [&] { return cudaMalloc(&device, kBytes); });
  elsewhere("cudaEventQuery", [&] { return cudaEventQuery(earlier); });
  elsewhere("cudaEventSynchronize", [&] { return cudaEventSynchronize(earlier); });
  elsewhere("cudaStreamQuery", [&] { return cudaStreamQuery(idle); });
  elsewhere("cudaStreamSynchronize", [&] { return cudaStreamSynchronize(idle); });
  saw("capturing the legacy stream", cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal));
}

RULE(graph_memory, 1) {
  const cudaStream_t stream = new_stream();
  cudaGraph_t graph = nullptr, clone = nullptr;
  cudaGraphExec_t executable = nullptr, second = nullptr;
  void* memory = nullptr;
  NEED(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  NEED(cudaMallocAsync(&memory, kBytes, stream));
  NEED(cudaStreamEndCapture(stream, &graph));
  NEED(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  saw("cloning a graph that allocates", cudaGraphClone(&clone, graph));
  saw("instantiating it twice", cudaGraphInstantiateWithFlags(&second, graph, 0));
  NEED(cudaGraphLaunch(executable, stream));
  saw("launching it again before the free", cudaGraphLaunch(executable, stream));
  NEED(cudaStreamSynchronize(stream));
}

RULE(handles, 1) {
  cudaIpcMemHandle_t handle{};
  cudaIpcEventHandle_t event_handle{};
  cudaEvent_t event = nullptr;
  void* memory = nullptr;
  saw("a handle for pinned memory", cudaIpcGetMemHandle(&handle, pinned()));
  NEED(cudaIpcGetMemHandle(&handle, on_device()));
  saw("opening one's own handle", cudaIpcOpenMemHandle(&memory, handle, cudaIpcMemLazyEnablePeerAccess));
  saw("a timed event between processes", cudaEventCreateWithFlags(&event, cudaEventInterprocess));
  saw("a handle for an ordinary event", cudaIpcGetEventHandle(&event_handle, new_event()));
}

RULE(two_processes, 0) {
  int ends[2];
  cudaIpcMemHandle_t handle{};
  NEED(pipe(ends));
  if (fork() == 0) {
    void* memory = nullptr;
    alarm(kMostSeconds);
    close(ends[1]);
    NEED(read(ends[0], &handle, sizeof handle) != sizeof handle);
    NEED(cudaIpcOpenMemHandle(&memory, handle, cudaIpcMemLazyEnablePeerAccess));
    waits(
        "cudaIpcCloseMemHandle", new_stream(), [&] { return cudaIpcCloseMemHandle(memory); }, kCold);
    _exit(0);
  }
  NEED(cudaIpcGetMemHandle(&handle, on_device()));
  NEED(write(ends[1], &handle, sizeof handle) != sizeof handle);
  wait(nullptr);
  if (fork() == 0) {
    alarm(kMostSeconds);
    saw("cudaMalloc in a child that was forked after initialisation", cudaMalloc(new void*, kBytes));
    _exit(0);
  }
  wait(nullptr);
}

// Faults in kernels are left out: the driver logs them, and under MPS they can end other users' work.
RULE(errors, 1) {
  saw("a device that does not exist", cudaSetDevice(1 << 20));
  std::thread([] { saw("another thread's last error", cudaGetLastError()); }).join();
  saw("this thread's", cudaGetLastError());
  saw("and again", cudaGetLastError());
}

RULE(peers, 2) {
  char* source = on_device();
  const cudaStream_t busy = new_stream();
  NEED(cudaSetDevice(1));
  char* target = on_device();
  const cudaStream_t there = new_stream();
  NEED(use_and_await(there));
  NEED(cudaSetDevice(0));
  const auto copy = [&] { return cudaMemcpyPeer(target, 1, source, 0, kBytes); };
  waits("cudaMemcpyPeer", busy, copy);
  waits("the target's stream after cudaMemcpyPeer", busy, [&] {
    NEED(copy());
    NEED(cudaSetDevice(1));
    NEED(use_and_await(there));
    return cudaSetDevice(0);
  });
}

#ifdef WITH_NCCL
struct Rank {
  ncclResult_t all_reduce(ncclDataType_t type = ncclChar) const {
    return ncclAllReduce(data, data, 1, type, ncclSum, comm, stream);
  }
  ncclResult_t transfer(size_t bytes) const {
    return rank == 0 ? ncclSend(data, bytes, ncclChar, 1, comm, stream)
                     : ncclRecv(data, bytes, ncclChar, 0, comm, stream);
  }

  int rank;
  ncclComm_t comm;
  cudaStream_t stream;
  char* data;
};

constexpr size_t kLargeSend = 32 << 20;

std::vector<Rank> make_ranks(int count, size_t bytes = kBytes) {
  std::vector<ncclComm_t> comms(count);
  std::vector<Rank> ranks(count);
  NEED(ncclCommInitAll(comms.data(), count, nullptr));
  for (int rank = count - 1; rank >= 0; --rank) {
    NEED(cudaSetDevice(rank));
    ranks[rank] = {rank, comms[rank], new_stream(), on_device(bytes)};
  }
  return ranks;
}

// Rank 1 makes the call late. Prints whether rank 0's call, and then its stream, wait for that.
template <class Call>
void with_a_late_peer(const std::string& what, const std::vector<Rank>& ranks, Call call) {
  std::atomic<bool> peer_has_called{false};
  std::thread peer([&] {
    NEED(cudaSetDevice(1));
    std::this_thread::sleep_for(kBusy);
    peer_has_called = true;
    NEED(call(ranks[1]));
    NEED(cudaStreamSynchronize(ranks[1].stream));
  });
  NEED(call(ranks[0]));
  saw(what, peer_has_called ? "waits" : "returns");
  NEED(cudaStreamSynchronize(ranks[0].stream));
  saw("the stream after " + what, peer_has_called ? "waits" : "returns");
  peer.join();
}

RULE(nccl_connections, 2) {
  const std::vector<Rank> ranks = make_ranks(2, kLargeSend);
  with_a_late_peer("the first all-reduce", ranks, [](const Rank& r) { return r.all_reduce(); });
  with_a_late_peer("the second all-reduce", ranks, [](const Rank& r) { return r.all_reduce(); });
  with_a_late_peer("a small broadcast", ranks,
                   [](const Rank& r) { return ncclBcast(r.data, 1, ncclChar, 0, r.comm, r.stream); });
  with_a_late_peer("the first send", ranks, [](const Rank& r) { return r.transfer(kLargeSend); });
  with_a_late_peer("a send of 16 KiB", ranks, [](const Rank& r) { return r.transfer(16 << 10); });
  with_a_late_peer("a send of 32 MiB", ranks, [](const Rank& r) { return r.transfer(kLargeSend); });
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 28, 0)
  with_a_late_peer("the first all-to-all", ranks,
                   [](const Rank& r) { return ncclAlltoAll(r.data, r.data + 2, 1, ncclChar, r.comm, r.stream); });
#endif
  for (const Rank& r : ranks) NEED(ncclCommDestroy(r.comm));
}

RULE(nccl_on_one_gpu, 1) {
  const Rank rank = make_ranks(1)[0];
  const int twice[] = {0, 0};
  ncclComm_t comms[2];
  saw("two ranks on one device", "result " + std::to_string(ncclCommInitAll(comms, 2, twice)));
  saw("ending a group that was not started", "result " + std::to_string(ncclGroupEnd()));
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 24, 0)
  saw("reducing float8, which needs capability 9.0", "result " + std::to_string(rank.all_reduce(ncclFloat8e4m3)));
#endif
  waits(
      "ncclCommDestroy behind other work", new_stream(), [&] { return ncclCommDestroy(rank.comm); }, kCold);
}
#endif

// `rules list` prints the names, each with the GPUs that it needs, and `rules gpus` counts the GPUs. A second argument
// is a file for the output.
int main(int argc, char** argv) {
  alarm(kMostSeconds);
  if (argc > 2 && std::freopen(argv[2], "w", stdout) == nullptr) return 2;
  const std::string wanted = argc > 1 ? argv[1] : "list";
  if (wanted == "gpus") {
    int count = 0;
    const cudaError_t error = cudaGetDeviceCount(&count);
    std::printf("%d %s\n", error == cudaSuccess ? count : 0, cudaGetErrorString(error));
    return 0;
  }
  for (const Rule& rule : rules) {
    if (wanted == "list") std::printf("%s %d\n", rule.name, rule.gpus);
    if (wanted != rule.name) continue;
    if (rule.gpus > 0) NEED(use_and_await(nullptr));
    rule.body();
    return 0;
  }
  return wanted == "list" ? 0 : 2;
}
