#include "gpu/ptx/grid.h"

#include <cxxabi.h>

#include <cstdlib>
#include <utility>

#include "gpu/ptx/errors.h"

namespace rankle::ptx {
namespace {

constexpr uint64_t kLargestBlock = 1024;
constexpr uint64_t kQuietRoundsPerSample = 16;
constexpr uint64_t kFirstRoundWithoutClock = 4, kLastRoundWithoutClock = 128;

uint64_t volume(Dim3 shape) {
  uint64_t result = 0;
  return __builtin_mul_overflow(uint64_t{shape.x} * shape.y, shape.z, &result) ? UINT64_MAX : result;
}

}  // namespace

std::string describe_kernel(const std::string& mangled) {
  constexpr size_t kLongest = 200;
  std::string name = mangled;
  if (char* plain =
          mangled.starts_with("_Z") ? abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr) : nullptr) {
    name = plain;
    std::free(plain);
  }
  return "kernel " + (name.size() > kLongest ? name.substr(0, kLongest) + "..." : name);
}

Grid::Grid(const Executable& code, const Kernel& kernel, Launch launch, uint64_t globals_bytes)
    : name_(kernel.name), machine_{code, std::move(launch)}, blocks_(volume(machine_.launch.grid)) {
  const Launch& shape = machine_.launch;
  const uint64_t threads = volume(shape.block);
  const uint64_t shared_bytes = uint64_t{code.static_shared_bytes} + shape.dynamic_shared_bytes;
  if (blocks_ == 0 || threads == 0 || threads > kLargestBlock)
    throw Malformed("the grid or block has an invalid shape");
  if (shared_bytes > DeviceModel::kSharedBytesPerMultiprocessor) throw Malformed("it asks for too much shared memory");
  if (shape.parameters.size() < kernel.parameter_bytes) throw Malformed("the launch has too few bytes of parameters");
  if (globals_bytes > 0 && !shape.globals) throw Malformed("the launch has no storage for the module's variables");
  blocks_per_multiprocessor_ = resident_blocks(threads, shared_bytes);
  const Function& function = code.functions.at(code.kernel);
  machine_.kernel_frame = {.function = &function, .local_end = function.local_bytes};
  machine_.parameters.assign(shape.parameters.begin(), shape.parameters.end());
  const auto globals = reinterpret_cast<uint64_t>(shape.globals);
  machine_.globals = {globals, globals + globals_bytes};
}

Result Grid::run(uint64_t waited_ns) {
  Result result;
  machine_.launch.start_ns += waited_ns;
  machine_.pausing = machine_.clock_stands = false;
  machine_.allocations.fill({});
  try {
    run_to_end();
    if (machine_.pausing && (!resident_.empty() || started_ != blocks_)) result.status = Status::kPaused;
  } catch (const Stop& stop) {
    result = {
        .status = stop.status, .message = describe_kernel(name_) + ", " + stop.what, .fault_address = stop.address};
  }
  const auto take = [&](Access access) {
    std::vector<Range> ranges = machine_.footprints[static_cast<size_t>(access)].take();
    const Range own = machine_.workspace_range();
    std::erase_if(ranges, [&](const Range& range) { return range.begin >= own.begin && range.end <= own.end; });
    return ranges;
  };
  result.reads = take(Access::kRead);
  result.writes = take(Access::kWrite);
  result.atomics = take(Access::kAtomicWrite);
  result.atomic_reads = take(Access::kAtomicRead);
  result.output = std::exchange(machine_.output, {});
  result.children = std::exchange(machine_.children, {});
  result.read_clock = std::exchange(machine_.clock_reads, 0) != 0;
  result.used_heap = std::exchange(machine_.used_heap, false);
  if (result.status == Status::kPaused) return result;  // So that pauses do not change how long the kernel takes.
  for (Resident& resident : resident_) count(resident);
  result.duration_ns = duration_ns(std::exchange(machine_.work, {}), blocks_per_multiprocessor_);
  result.thread_instructions = std::exchange(machine_.thread_instructions, 0);
  return result;
}

void Grid::run_to_end() {
  Repetition repetition;
  while (!resident_.empty() || start_block()) {
    const uint64_t changes = machine_.changes, polls = machine_.polls, global_polls = machine_.global_polls;
    const size_t blocks = resident_.size();
    run_round();
    if (machine_.pausing) return;
    machine_.clock_stands = false;
    if (machine_.polls != polls && resident_.size() == blocks) start_block();
    if (machine_.changes != changes || resident_.size() != blocks) {
      repetition = {};
    } else if (state_repeats(repetition) && !start_block()) {
      const std::string position = resident_.front().block.position();
      if (machine_.global_reads == repetition.global_reads)
        throw Stop{Status::kNeverEnds, position + ": loops for ever"};
      throw Stop{Status::kWaiting, position + ": polls memory that no running thread of the kernel changes"};
    } else if (machine_.global_polls != global_polls) {
      note_polling_round(repetition);
    }
  }
}

void Grid::note_polling_round(Repetition& repetition) {
  const uint64_t rounds = ++repetition.polling_rounds;
  machine_.clock_stands = rounds >= kFirstRoundWithoutClock && rounds <= kLastRoundWithoutClock;
  if (rounds < rounds_to_spin_) return;
  rounds_to_spin_ *= 2;
  throw Stop{Status::kSpinning, resident_.front().block.position() + ": polls memory"};
}

void Grid::run_round() {
  for (auto resident = resident_.begin(); resident != resident_.end() && !machine_.pausing;) {
    resident->block.run();
    if (resident->block.has_finished()) {
      count(*resident);
      resident = resident_.erase(resident);
    } else {
      ++resident;
    }
  }
}

bool Grid::start_block() {
  if (started_ == blocks_ || resident_.size() == blocks_per_multiprocessor_ * DeviceModel::kMultiprocessors)
    return false;
  resident_.emplace_back(machine_, started_++, spare_);
  return true;
}

bool Grid::state_repeats(Repetition& repetition) const {
  if (++repetition.quiet_rounds % kQuietRoundsPerSample != 0) return false;
  Fingerprint fingerprint;
  for (const Resident& resident : resident_) resident.block.add_to(fingerprint);
  if (repetition.samples > 0 && fingerprint.value == repetition.fingerprint) return true;
  if (std::has_single_bit(++repetition.samples)) {
    repetition.fingerprint = fingerprint.value;
    repetition.global_reads = machine_.global_reads;
  }
  return false;
}

void Grid::count(Resident& resident) {
  const uint64_t total = resident.block.cycles();
  const uint64_t cycles = total - std::exchange(resident.cycles_counted, total);
  Work& work = machine_.work;
  ++work.blocks;
  work.block_cycles += cycles;
  work.longest_block_cycles = std::max(work.longest_block_cycles, cycles);
}

}  // namespace rankle::ptx
