// Special registers: where a thread is, and what time it is.
#include <algorithm>

#include "gpu/ptx/instructions/families.h"
#include "gpu/ptx/instructions/lanewise.h"

namespace rankle::ptx {
namespace {

uint32_t along(Dim3 shape, uint32_t axis) { return axis == 0 ? shape.x : axis == 1 ? shape.y : shape.z; }

// In these, `variant` is the axis.
void thread_index(Step& step, const Instruction& instruction) {
  const Dim3 shape = step.machine.launch.block;
  const uint64_t first = step.first_thread;
  Lanes& results = step.out(instruction.rows[0]);
  if (instruction.variant == 0 && shape.y == 1 && shape.z == 1)
    return set_lanes(results, step.mask, [&](uint64_t lane) { return first + lane; });
  // A block has at most 1,024 threads, so these products give the exact quotients.
  constexpr uint32_t kShift = 20;
  const uint32_t stride = along({1, shape.x, shape.x * shape.y}, instruction.variant),
                 size = along(shape, instruction.variant);
  const uint32_t by_stride = (1 << kShift) / stride + 1, by_size = (1 << kShift) / size + 1;
  set_lanes(results, step.mask, [&](uint32_t lane) {
    const uint32_t index = (static_cast<uint32_t>(first) + lane) * by_stride >> kShift;
    return index - (index * by_size >> kShift) * size;
  });
}

void block_index(Step& step, const Instruction& instruction) {
  fill(step, instruction.rows[0], along(step.block.index, instruction.variant));
}

template <Dim3 Launch::*kShape>
void launch_shape(Step& step, const Instruction& instruction) {
  fill(step, instruction.rows[0], along(step.machine.launch.*kShape, instruction.variant));
}

void lane_index(Step& step, const Instruction& instruction) {
  set_lanes(step.out(instruction.rows[0]), step.mask, [](uint32_t lane) { return lane; });
}

void warp_index(Step& step, const Instruction& instruction) {
  fill(step, instruction.rows[0], step.first_thread / kWarpSize);
}

void multiprocessor_index(Step& step, const Instruction& instruction) {
  fill(step, instruction.rows[0], step.block.number % DeviceModel::kMultiprocessors);
}

void dynamic_shared_bytes(Step& step, const Instruction& instruction) {
  fill(step, instruction.rows[0], step.machine.launch.dynamic_shared_bytes);
}

// The driver puts the address of a cooperative launch's barrier in %envreg1 (the upper half) and %envreg2.
void grid_workspace(Step& step, const Instruction& instruction) {
  fill(step, instruction.rows[0], step.machine.workspace_range().begin >> instruction.variant);
}

// A loop that only watches the clock would need millions of rounds. Each round moves the clock on by a share of the
// time spent so far, so the loop ends soon, and at most that share too late.
void read_clock(Step& step, const Instruction& instruction) {
  constexpr uint64_t kTightLoopCycles = 200, kShare = 128, kLongestSkip = 10'000'000;
  WarpClock& clock = step.clock;
  ++step.machine.clock_reads;
  if (!step.machine.clock_stands || clock.last_read == 0) {
    if (clock.cycles - clock.last_read > kTightLoopCycles) clock.spin_start = clock.cycles;
    clock.cycles += std::min((clock.cycles - clock.spin_start) / kShare, kLongestSkip);
    clock.last_read = clock.cycles;
  }
  fill(step, instruction.rows[0], (step.machine.launch.start_ns + clock.last_read) >> instruction.variant);
}

struct SpecialRegister {
  std::string_view name;
  Handler read;
  uint32_t variant = 0;
};

constexpr SpecialRegister kScalars[] = {{"%laneid", lane_index},          {"%warpid", warp_index},
                                        {"%smid", multiprocessor_index},  {"%dynamic_smem_size", dynamic_shared_bytes},
                                        {"%envreg1", grid_workspace, 32}, {"%envreg2", grid_workspace},
                                        {"%clock", read_clock},           {"%clock64", read_clock},
                                        {"%clock_hi", read_clock, 32},    {"%globaltimer", read_clock},
                                        {"%globaltimer_lo", read_clock},  {"%globaltimer_hi", read_clock, 32}};

Handler find_lane_mask(std::string_view name) {
  if (name == "%lanemask_eq") return lanewise([](uint32_t lane) { return 1U << lane; });
  if (name == "%lanemask_lt") return lanewise([](uint32_t lane) { return ~(~0U << lane); });
  if (name == "%lanemask_le") return lanewise([](uint32_t lane) { return ~(~1U << lane); });
  if (name == "%lanemask_ge") return lanewise([](uint32_t lane) { return ~0U << lane; });
  if (name == "%lanemask_gt") return lanewise([](uint32_t lane) { return ~1U << lane; });
  return nullptr;
}

}  // namespace

std::optional<Row> read_special_register(Decoder& decoder, std::string_view name) {
  const auto read = [&](Handler handler, uint32_t variant) {
    const Row result = decoder.temporary();
    Instruction& instruction = decoder.emit(handler, {result});
    instruction.variant = variant;
    if (handler == read_clock) instruction.control = Control::kClock;
    return result;
  };
  const SpecialRegister with_axes[] = {{"%tid", vectorized<thread_index>()},
                                       {"%ntid", launch_shape<&Launch::block>},
                                       {"%ctaid", vectorized<block_index>()},
                                       {"%nctaid", launch_shape<&Launch::grid>}};
  for (const SpecialRegister& vector : with_axes) {
    if (!name.starts_with(vector.name)) continue;
    const std::string_view axis = name.substr(vector.name.size());
    if (axis != ".x" && axis != ".y" && axis != ".z") continue;
    const Row result = read(vector.read, axis[1] - 'x');
    if (name.starts_with("%n")) decoder.note_invariant(0);
    return result;
  }
  for (const SpecialRegister& scalar : kScalars) {
    if (name == scalar.name) return read(scalar.read, scalar.variant);
  }
  if (const Handler mask = find_lane_mask(name)) return decoder.compute(mask, {read(lane_index, 0)});
  if (name == "WARP_SZ") return decoder.constant(kWarpSize);
  if (name == "%nsmid") return decoder.constant(DeviceModel::kMultiprocessors);
  if (name == "%nwarpid") return decoder.constant(DeviceModel::kThreadsPerMultiprocessor / kWarpSize);
  return std::nullopt;
}

}  // namespace rankle::ptx
