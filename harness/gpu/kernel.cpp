#include "gpu/kernel.h"

#include <algorithm>
#include <cstring>

#include "gpu/access.h"
#include "gpu/kernel_run.h"
#include "gpu/wait.h"

namespace rankle::gpu {
namespace {

uint64_t globals_of(Module& module, Context& context) {
  if (module.code.globals_bytes() == 0) return 0;
  for (const AllocationPtr& globals : module.globals) {
    if (module.has_managed || globals->context == &context) return globals->range.begin;
  }
  const MemoryKind kind = module.has_managed ? MemoryKind::kManaged : MemoryKind::kDevice;
  const AllocationPtr globals = make_allocation(context, kind, module.code.globals_bytes());
  if (globals == nullptr) platform::lose_control("a module's variables do not fit on the virtual GPU");
  globals->of_module = true;
  module.code.initialize_globals(bytes_at(globals->range.begin));
  return module.globals.emplace_back(globals)->range.begin;
}

bool fits_device(const ptx::Dim3& grid, const ptx::Dim3& block) {
  const uint64_t threads = uint64_t{block.x} * block.y * block.z;
  const bool block_fits = block.x <= kThreadsPerBlock && block.y <= kThreadsPerBlock && block.z <= 64;
  const bool grid_fits = grid.x - 1 < INT32_MAX && grid.y - 1 < UINT16_MAX && grid.z - 1 < UINT16_MAX;
  return block_fits && grid_fits && threads >= 1 && threads <= kThreadsPerBlock;
}

}  // namespace

Function& Module::declare(std::string_view name) {
  return functions.try_emplace(std::string(name), Function{this, std::string(name)}).first->second;
}

Function* Module::find(std::string_view name) { return code.find_kernel(name) != nullptr ? &declare(name) : nullptr; }

bool is_loaded(const Function& function, const Context& context) {
  return process().eager_loading || std::count(function.loaded.begin(), function.loaded.end(), &context) > 0;
}

cudaError_t load(Function& function, Context& context) {
  if (function.kernel == nullptr) function.kernel = function.module->code.find_kernel(function.name);
  if (function.kernel == nullptr) {
    const std::string& error = function.module->code.error();
    platform::lose_control(text("rankle cannot find ", describe(Origin{.kernel = function.name.c_str()}),
                                " in its module", error.empty() ? "" : ": ", error));
  }
  return load_unread(function, context);
}

cudaError_t load_unread(Function& function, Context& context) {
  if (is_loaded(function, context)) return cudaSuccess;
  host_step(context.topic, Access::kWrite);
  if (is_loaded(function, context)) return cudaSuccess;
  drain_to_load(context, function.name.c_str());
  platform::touch(context.topic, Access::kWrite);
  function.loaded.push_back(&context);
  return process().sticky_error;
}

cudaError_t find_variable(Module& module, Context& context, std::string_view name, Range& range) {
  const ptx::Variable* variable = module.code.find_variable(name);
  if (variable == nullptr) return cudaErrorSymbolNotFound;
  range.begin = globals_of(module, context) + variable->offset;
  range.end = range.begin + variable->size;
  return cudaSuccess;
}

int max_dynamic_shared_bytes(Function& function) {
  if (function.max_dynamic_shared_bytes >= 0) return function.max_dynamic_shared_bytes;
  return kSharedBytesPerBlock - static_cast<int>(function.module->code.resources(*function.kernel).static_shared_bytes);
}

int blocks_that_fit(Function& function, int threads, size_t dynamic_bytes) {
  if (threads < 1 || threads > kThreadsPerBlock || dynamic_bytes > kMostSharedBytesPerBlock) return 0;
  const uint32_t bytes = function.module->code.resources(*function.kernel).static_shared_bytes + dynamic_bytes;
  return static_cast<int>(ptx::resident_blocks(threads, bytes));
}

cudaError_t make_task(Function& function, Context& context, const Launch& launch, Task& task) {
  if (!fits_device(launch.grid, launch.block)) return cudaErrorInvalidConfiguration;
  if (function.module->context != nullptr && function.module->context != &context)
    return cudaErrorInvalidResourceHandle;
  RANKLE_TRY(load(function, context));
  const ptx::Kernel& kernel = *function.kernel;
  if (kernel.max_threads != 0 && launch.block.x * launch.block.y * launch.block.z > kernel.max_threads) {
    return cudaErrorInvalidValue;
  }
  if (launch.shared_bytes > 0 && launch.shared_bytes > static_cast<size_t>(max_dynamic_shared_bytes(function))) {
    return cudaErrorInvalidValue;
  }
  std::vector<std::byte> parameters(launch.packed_arguments.begin(), launch.packed_arguments.end());
  if (launch.arguments == nullptr && parameters.size() < kernel.parameter_bytes) return cudaErrorInvalidValue;
  parameters.resize(kernel.parameter_bytes);
  for (size_t index = 0; launch.arguments != nullptr && index < kernel.parameters.size(); ++index) {
    std::memcpy(&parameters[kernel.parameters[index].offset], launch.arguments[index], kernel.parameters[index].size);
  }
  const ptx::Launch shape{.grid = launch.grid,
                          .block = launch.block,
                          .dynamic_shared_bytes = static_cast<uint32_t>(launch.shared_bytes),
                          .globals = bytes_at(globals_of(*function.module, context))};
  task = {here(), cudaGraphNodeTypeKernel, [&function, shape, parameters = std::move(parameters)](Work& work) {
            ptx::Launch whole = shape;
            whole.parameters = parameters;
            run_kernel(work, function.module->code, *function.kernel, whole);
          }};
  task.origin.kernel = function.name.c_str();
  return cudaSuccess;
}

cudaError_t launch_kernel(Function& function, Stream& stream, const Launch& launch) {
  Task task;
  RANKLE_TRY(make_task(function, *stream.context, launch, task));
  return launch_task(stream, std::move(task));
}

cudaError_t launch_task(Stream& stream, Task task) {
  RANKLE_TRY(approach(stream));
  if (detailed()) platform::describe_step(task.origin, describe(task.origin));
  place(stream, std::move(task));
  if (!process().launches_block || stream.capture != nullptr) return cudaSuccess;
  wait_for({{stream.tail}});
  return process().sticky_error;
}

Task computed_task(std::vector<Range> reads, std::vector<Range> writes, Nanos duration, std::function<void()> compute) {
  return {here(), cudaGraphNodeTypeKernel,
          [reads = std::move(reads), writes = std::move(writes), duration, compute = std::move(compute)](Work& work) {
            for (const Range& range : reads) access(work, range, Use::kRead);
            for (const Range& range : writes) access(work, range, Use::kWrite);
            compute();
            work.time += duration;
          }};
}

}  // namespace rankle::gpu
