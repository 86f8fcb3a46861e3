#include "gpu/kernel_run.h"

#include <algorithm>
#include <cstring>
#include <deque>

#include "gpu/access.h"
#include "gpu/device_heap.h"
#include "gpu/kernel.h"
#include "gpu/kernel_repeats.h"
#include "gpu/kernel_turns.h"
#include "gpu/virtual_memory.h"

namespace rankle::gpu {
namespace {

constexpr Nanos kOpaqueDuration = 10 * trace::kMicrosecond;
constexpr uint64_t kMostChildren = 1'000'000;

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
    if (heap_in(*allocation) != nullptr) summary += ": the memory is in the heap of the device's malloc";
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

std::optional<Range> find_usable(const Context& context, uint64_t address) {
  const AllocationPtr allocation = memory().find_live(address);
  if (allocation != nullptr && allocation->reserved) {
    const Range usable = usable_from(*allocation, address, allocation->range.end, &context);
    return usable.begin != usable.end ? std::optional(usable) : std::nullopt;
  }
  if (allocation == nullptr || !may_use(context, *allocation)) return std::nullopt;
  const DeviceHeap* heap = heap_in(*allocation);
  return heap != nullptr ? heap->find_block(address) : allocation->range;
}

// A kernel that the host has launched, and all that it launches from the device.
class KernelFamily {
 public:
  KernelFamily(Work& work, ptx::Module& module, void* globals)
      : work_(work), module_(module), globals_(globals), turns_(work) {}

  void run(const ptx::Kernel& kernel, ptx::Launch launch) {
    std::deque<ptx::Child> children;
    run_grid(kernel, std::move(launch), children, false);
    run_children(std::move(children));
  }

 private:
  void run_grid(const ptx::Kernel& kernel, ptx::Launch launch, std::deque<ptx::Child>& children, bool has_siblings);
  void run_children(std::deque<ptx::Child> pending);
  void copy(const ptx::Child& child);
  void end_with(const ptx::Result& result);

  Work& work_;
  ptx::Module& module_;
  void* globals_;
  KernelTurns turns_;
  uint64_t children_run_ = 0;
  bool has_failed_ = false;
};

// Leaves in `children` those that have yet to run, with tail launches last.
void KernelFamily::run_grid(const ptx::Kernel& kernel, ptx::Launch launch, std::deque<ptx::Child>& children,
                            bool has_siblings) {
  if (has_failed_ || process().sticky_error != cudaSuccess) return;
  Context& context = *work_.stream->context;
  launch.globals = globals_;
  launch.start_ns = work_.time;
  launch.find_allocation = [&context](uint64_t address) { return find_usable(context, address); };
  launch.heap = {[this](uint64_t bytes) { return device_heap(work_).allocate(bytes); },
                 [this](uint64_t address) { return device_heap(work_).release(address); }};
  if (!platform::settings().first_edition()) {
    launch.pauses_after = [this](uint64_t address, bool writes) { return turns_.pauses_after(address, writes); };
  }
  RepeatedLaunch repeated(kernel, launch);
  std::optional<ptx::Execution> execution;
  for (Nanos waited = 0;;) {
    std::optional<ptx::Result> known = execution ? std::nullopt : repeated.replay();
    if (!known && !execution) execution.emplace(module_, kernel, launch);
    ptx::Result result = known ? std::move(*known) : execution->run(std::exchange(waited, 0));
    if (!known) repeated.learn(result);
    if (!result.output.empty()) platform::print(1, result.output);
    record_accesses(work_, result);
    turns_.wake_watchers(result.atomics);
    work_.time += static_cast<Nanos>(result.duration_ns);
    std::ranges::move(result.children, std::back_inserter(children));
    const auto tail =
        std::stable_partition(children.begin(), children.end(), [](auto& child) { return !child.is_tail; });
    if (result.status == ptx::Status::kPaused) {
      turns_.pause();
    } else if (result.status != ptx::Status::kWaiting && result.status != ptx::Status::kSpinning) {
      return end_with(result);
    } else if (tail != children.begin()) {
      std::deque<ptx::Child> ready(children.begin(), tail);
      children.erase(children.begin(), tail);
      run_children(std::move(ready));
      if (has_failed_) return;
    } else if (has_siblings && result.status == ptx::Status::kWaiting) {
      platform::lose_control(text(result.message, "; kernels that are launched from the device run one at a time"));
    } else {
      waited = turns_.await_memory(result);
    }
  }
}

// A child ends only when its own children have, so those come before its later siblings.
void KernelFamily::run_children(std::deque<ptx::Child> pending) {
  while (!pending.empty() && !has_failed_) {
    if (++children_run_ > kMostChildren) {
      platform::lose_control(text(describe(work_.task.origin), " has launched over ", kMostChildren, " kernels"));
    }
    const ptx::Child child = std::move(pending.front());
    pending.pop_front();
    if (child.kernel.empty()) {
      copy(child);
      continue;
    }
    if (!pending.empty() && !pending.front().is_tail) {
      platform::journal().note_unsearched(
          "Kernels that were launched from the device ran in one order, and races between them were not looked for.",
          world::Risk::kCouldHideBug);
    }
    std::deque<ptx::Child> own;
    run_grid(*module_.find_kernel(child.kernel),
             {child.grid, child.block, child.dynamic_shared_bytes, child.parameters}, own, !pending.empty());
    pending.insert(pending.begin(), own.begin(), own.end());
  }
}

void KernelFamily::copy(const ptx::Child& child) {
  access(work_, child.from, Use::kRead);
  access(work_, child.to, Use::kWrite);
  std::memmove(bytes_at(child.to.begin), bytes_at(child.from.begin), child.to.end - child.to.begin);
}

void KernelFamily::end_with(const ptx::Result& result) {
  has_failed_ = result.status != ptx::Status::kOk;
  switch (result.status) {
    case ptx::Status::kAssert:
      return fail_on_device(work_, cudaErrorAssert, result.message);
    case ptx::Status::kTrap:
      return fail_on_device(work_, cudaErrorLaunchFailure, result.message);
    case ptx::Status::kUnsupported:
      return run_as_opaque(work_, why_it_cannot_run(work_, result));
    case ptx::Status::kTooLong:
      platform::lose_control(result.message);
    case ptx::Status::kNeverEnds:
      add_evidence(describe(work_.task.origin), work_.task.origin);
      platform::report(trace::FindingKind::kDeadlock, result.message, work_.task.origin.site);
    case ptx::Status::kFault:
      report_kernel_failure(work_, result);
    default:
      return;
  }
}

}  // namespace

void run_kernel(Work& work, ptx::Module& module, const ptx::Kernel& kernel, const ptx::Launch& launch) {
  KernelFamily(work, module, launch.globals).run(kernel, launch);
}

void run_as_opaque(Work& work, std::string_view why) {
  if (!platform::settings().opaque_kernels) {
    add_evidence(describe(work.task.origin), work.task.origin);
    platform::lose_control(text(why, "; --opaque-kernels runs such kernels as steps that do nothing"));
  }
  platform::journal().note_unsearched(
      text("The ", describe(work.task.origin), " was opaque: its results and accesses are missing."),
      world::Risk::kCouldHideBug);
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

}  // namespace rankle::gpu
