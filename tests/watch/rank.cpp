// One rank of a job on idle_gpu.cpp. Its arguments are steps, such as `reduce 3 hold device`.
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <semaphore>
#include <string_view>
#include <thread>

#include "idle_gpu.h"

namespace {

void* comm;
void* stream;
void* other_stream;
void* event;

int number_in(const char* variable, int otherwise) { return getenv(variable) ? atoi(getenv(variable)) : otherwise; }

void reduce_gradients() { ncclAllReduce(nullptr, nullptr, 1024, kFloat, 0, comm, stream); }
void launch() { cudaLaunchKernel(&comm, {1, 1, 1}, {1, 1, 1}, nullptr, 0, other_stream); }
void tune() { cudaDeviceSynchronize(); }

void tune_by_name() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(cudaEventCreate), &library);
  reinterpret_cast<int (*)()>(dlsym(dlopen(library.dli_fname, RTLD_LAZY), "cudaDeviceSynchronize"))();
}

void tune_by_entry_point() {
  void* function = nullptr;
  cuGetProcAddress_v2("cuCtxSynchronize", &function, 12000, 0, nullptr);
  reinterpret_cast<int (*)()>(function)();
}

void follow_event() {
  cudaEventRecord(event, stream);
  cudaStreamWaitEvent(other_stream, event, 0);
}

// Ranks start together however busy the machine is.
void meet(const char* path) {
  const int fd = open(path, O_CREAT | O_WRONLY | O_APPEND, 0600);
  const bool counted = write(fd, "+", 1) == 1;
  while (counted && lseek(fd, 0, SEEK_END) < number_in("RANKS", 1)) usleep(1000);
  close(fd);
}

void hold() { close(open(getenv("HOLD"), O_CREAT | O_WRONLY, 0600)); }

// A watchdog always finds its collective unfinished, though this thread sees each of them finish.
void train_with_watchdog(long steps) {
  std::binary_semaphore ask(0);
  std::binary_semaphore asked(0);
  const std::jthread watchdog([&] {
    for (long i = 0; i < steps; ++i, asked.release()) {
      ask.acquire();
      cudaEventQuery(event);
    }
  });
  for (long i = 0; i < steps; ++i) {
    reduce_gradients();
    follow_event();
    hold();
    ask.release();
    asked.acquire();
    unlink(getenv("HOLD"));
    cudaStreamSynchronize(stream);
    usleep(20'000);
  }
}

// getrusage would count what the process held before its exec.
long peak_memory() {
  char status[4096] = {};
  const int fd = open("/proc/self/status", O_RDONLY);
  const char* peak = read(fd, status, sizeof status - 1) > 0 ? std::strstr(status, "VmHWM:") : nullptr;
  close(fd);
  return peak ? atol(std::strchr(peak, ':') + 1) : -1;
}

// Prints nanoseconds of this thread's time per call, and the peak memory in KiB. Real stacks are deep.
[[gnu::noinline]] void measure(void (*call)(), long count, int depth = 30) {
  if (depth > 0) {
    measure(call, count, depth - 1);
    asm volatile("");
    return;
  }
  timespec start{};
  timespec end{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
  for (long i = 0; i < count; ++i) call();
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
  std::printf("%.1f %ld\n", ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / count, peak_memory());
}

}  // namespace

// Python calls this too.
extern "C" void step(const char* word, long count) {
  const std::string_view name = word;
  if (!comm) {
    UniqueId id{};
    std::strncpy(id.bytes, getenv("JOB") ? getenv("JOB") : "", sizeof id.bytes - 1);
    int rank = 0;
    for (const char* variable : {"SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "RANK", "FORKED_RANK"})
      rank = number_in(variable, rank);
    ncclCommInitRank(&comm, number_in("RANKS", 1), id, rank);
    cudaStreamCreateWithFlags(&stream, kNonBlocking);
    cudaStreamCreateWithFlags(&other_stream, kNonBlocking);
    cudaEventCreate(&event);
    if (getenv("MEET")) meet(getenv("MEET"));
  }
  for (long i = 0; name == "reduce" && i < count; ++i) reduce_gradients();
  for (long i = 0; name == "follow" && i < count; ++i) follow_event();
  if (name == "refused") ncclAllReduce(nullptr, nullptr, 1, 0, 0, comm, stream);
  if (name == "broadcast") ncclBroadcast(nullptr, nullptr, 1024, kFloat, 0, comm, stream);
  if (name == "send") ncclSend(nullptr, count, kFloat, 1, comm, stream);
  if (name == "receive") ncclRecv(nullptr, count, kFloat, 0, comm, stream);
  if (name == "device") tune();
  if (name == "by-name") tune_by_name();
  if (name == "by-entry-point") tune_by_entry_point();
  if (name == "stream") cudaStreamSynchronize(stream);
  if (name == "other-stream") cudaStreamSynchronize(other_stream);
  while (name == "poll" && cudaEventQuery(event) == kNotReady) usleep(1000);
  if (name == "hold") hold();
  if (name == "watchdog") train_with_watchdog(count);
  if (name == "sleep") usleep(count * 1000);
  if (name == "die") raise(SIGKILL);
  if (name == "exit") std::exit(count);
  if (name == "time-reduce") measure(reduce_gradients, count);
  if (name == "time-launch") measure(launch, count);
}

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) step(argv[i], i + 1 < argc && atol(argv[i + 1]) > 0 ? atol(argv[i + 1]) : 1);
}
