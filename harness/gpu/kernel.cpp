#include "gpu/kernel.h"

#include <algorithm>
#include <cstring>

#include "gpu/access.h"
#include "gpu/virtual_memory.h"
#include "gpu/wait.h"

namespace rankle::gpu {
namespace {

constexpr Nanos kOpaqueDuration = 10 * trace::kMicrosecond;
constexpr Nanos kPollInterval = 100 * trace::kMicrosecond;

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

// Memory from a pool is open to peers through cudaMemPoolSetAccess, which is taken as given.
bool may_use(const Context& context, const Allocation& allocation) {
  return allocation.kind != MemoryKind::kDevice || allocation.context == &context || allocation.stream_ordered ||
         std::count(context.peers.begin(), context.peers.end(), allocation.context) > 0;
}

[[noreturn]] void report_kernel_failure(const Work& work, const ptx::Result& result) {
  const Origin& origin = work.task.origin;
  const AllocationPtr allocation = memory().near(result.fault_address);
  const bool is_inside = allocation != nullptr && !allocation->reserved && result.fault_address < allocation->range.end;
  if (is_inside && allocation->freed.actor == kNone) check_is_alive(*allocation, work);
  std::string summary = result.message;
  if (is_inside && allocation->live) {
    if (!may_use(*work.stream->context, *allocation)) {
      summary += text(": the memory is on GPU ", allocation->context->gpu, ", and peer access is not enabled");
    }
  } else if (result.fault_address != 0) {
    report_bad_address(origin, text(summary, ": it is"), result.fault_address);
  }
  add_evidence(describe(origin), origin);
  platform::report(trace::FindingKind::kFailure, summary, origin.site);
}

std::string why_it_cannot_run(const Work& work, const ptx::Result& result) {
  const std::string_view name = work.task.origin.kernel;
  const std::string& no_adapter = process().why_operators_need_ptx;
  if (!no_adapter.empty() && name.find("2at6native") != name.npos) {
    return text("PyTorch's kernels cannot run from their PTX, and not on the CPU, because ", no_adapter);
  }
  if (work.task.origin.operation == nullptr) return result.message;
  return explain_operator(work, "rankle knows no CPU form of it, and its kernel has no PTX that rankle can run");
}

void record_accesses(Work& work, const ptx::Result& result) {
  for (const Range& range : result.atomic_reads) acquire(work, range);
  for (const Range& range : result.reads) access(work, range, Use::kRead);
  for (const Range& range : result.writes) access(work, range, Use::kWrite);
  for (const Range& range : result.atomics) access(work, range, Use::kAtomic);
  // What a kernel reads atomically depends on the order in which kernels run.
  if (!result.atomics.empty() || !result.atomic_reads.empty()) {
    platform::touch(subtopic(process().topic, "atomics"), result.atomics.empty() ? Access::kRead : Access::kWrite);
  }
}

void await_memory(const Work& work) {
  const std::string what = text("memory that ", describe(work.task.origin), " polls");
  platform::note_poll(what, Hang::kPlain);
  platform::block({work.task.origin, [&] { return Blocked{.what = what, .stack = work.task.origin.stack}; },
                   platform::now() + kPollInterval, world::Timer::kSleep});
}

void run_kernel(Work& work, Function& function, ptx::Launch launch) {
  if (process().sticky_error != cudaSuccess) return;
  const Context& context = *work.stream->context;
  launch.start_ns = work.time;
  launch.find_allocation = [&context](uint64_t address) -> std::optional<Range> {
    const AllocationPtr allocation = memory().find_live(address);
    if (allocation != nullptr && allocation->reserved) {
      const Range usable = usable_from(*allocation, address, allocation->range.end, &context);
      return usable.begin != usable.end ? std::optional(usable) : std::nullopt;
    }
    if (allocation == nullptr || !may_use(context, *allocation)) return std::nullopt;
    return allocation->range;
  };
  ptx::Execution execution(function.module->code, *function.kernel, std::move(launch));
  for (;;) {
    const ptx::Result result = execution.run();
    if (!result.output.empty()) platform::print(1, result.output);
    record_accesses(work, result);
    work.time += static_cast<Nanos>(result.duration_ns);
    switch (result.status) {
      case ptx::Status::kOk:
        return;
      case ptx::Status::kWaiting:
        await_memory(work);
        break;
      case ptx::Status::kAssert:
        return fail_on_device(work, cudaErrorAssert, result.message);
      case ptx::Status::kTrap:
        return fail_on_device(work, cudaErrorLaunchFailure, result.message);
      case ptx::Status::kUnsupported:
        return run_as_opaque(work, why_it_cannot_run(work, result));
      case ptx::Status::kTooLong:
        platform::lose_control(result.message);
      case ptx::Status::kNeverEnds:
        add_evidence(describe(work.task.origin), work.task.origin);
        platform::report(trace::FindingKind::kDeadlock, result.message, work.task.origin.site);
      case ptx::Status::kFault:
        report_kernel_failure(work, result);
    }
  }
}

}  // namespace

void run_as_opaque(Work& work, std::string_view why) {
  if (!platform::settings().opaque_kernels) {
    add_evidence(describe(work.task.origin), work.task.origin);
    platform::lose_control(text(why, "; --opaque-kernels runs such kernels as steps that do nothing"));
  }
  platform::journal().remark(
      text("The ", describe(work.task.origin), " was opaque: its results and accesses are missing."));
  work.time += kOpaqueDuration;
}

std::string explain_operator(const Work& work, std::string_view why) {
  return text(work.task.origin.operation, " cannot run: ", why,
              ". Try it on CPU tensors, or try conda-forge's PyTorch with --torch-ptx");
}

void fail_on_device(const Work& work, cudaError_t error, std::string_view message) {
  platform::print(2, std::string(message) + "\n");
  platform::touch(work.stream->context->topic, Access::kWrite);
  process().sticky_error = error;
}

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
            run_kernel(work, function, std::move(whole));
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
