// Modules, their kernels, lazy loading and launches.
#pragma once

#include "gpu/memory.h"

namespace rankle::gpu {

struct Module;

struct Function {
  Module* module = nullptr;
  std::string name;
  const ptx::Kernel* kernel = nullptr;  // Found at first use.
  std::vector<const Context*> loaded;
  int max_dynamic_shared_bytes = -1;  // -1: what fits by default.
};

// Never destroyed, since queued work and reports refer to it.
struct Module {
  explicit Module(const void* image, size_t size = ptx::kUnknownSize) : code(image, size) {}

  // Adds the function without looking at the image, which start-up must not pay for.
  Function& declare(std::string_view name);
  // Null if the image has no such kernel.
  Function* find(std::string_view name);

  ptx::Module code;
  std::map<std::string, Function, std::less<>> functions;
  Context* context = nullptr;  // Of a module that was loaded into one context.
  bool has_managed = false;    // Then all devices share one copy of its variables.
  std::vector<AllocationPtr> globals;
};

constexpr int kThreadsPerBlock = 1024;
constexpr int kSharedBytesPerBlock = 48 << 10;
constexpr int kReservedSharedBytes = 1 << 10;
constexpr int kMostSharedBytesPerBlock = ptx::DeviceModel::kSharedBytesPerMultiprocessor - kReservedSharedBytes;

struct Launch {
  ptx::Dim3 grid;
  ptx::Dim3 block;
  size_t shared_bytes = 0;
  void** arguments = nullptr;
  std::span<const std::byte> packed_arguments;  // In place of `arguments`.
};

// The first load in a context drains it, unless loading is eager.
cudaError_t load(Function& function, Context& context);
// The same for a kernel that will not run, without reading its module.
cudaError_t load_unread(Function& function, Context& context);
bool is_loaded(const Function& function, const Context& context);
cudaError_t find_variable(Module& module, Context& context, std::string_view name, Range& range);
int max_dynamic_shared_bytes(Function& function);
// On one multiprocessor, at once.
int blocks_that_fit(Function& function, int threads, size_t dynamic_bytes);

cudaError_t make_task(Function& function, Context& context, const Launch& launch, Task& task);
cudaError_t launch_kernel(Function& function, Stream& stream, const Launch& launch);
// Queues work that counts as a kernel.
cudaError_t launch_task(Stream& stream, Task task);

// For Task::run. The work cannot be done: that ends the run, unless --opaque-kernels lets it take time and do nothing.
void run_as_opaque(Work& work, std::string_view why);
// `why` in a sentence about the work's operator, with what to try.
std::string explain_operator(const Work& work, std::string_view why);
// Prints the message, and makes all later calls of the process fail.
void fail_on_device(const Work& work, cudaError_t error, std::string_view message);

// Work that a stand-in library computes on the host, but that counts as a kernel.
Task computed_task(std::vector<Range> reads, std::vector<Range> writes, Nanos duration, std::function<void()> compute);

}  // namespace rankle::gpu
