// The part of a warp that calls functions and returns from them.
#include <cstring>

#include "gpu/ptx/bytes.h"
#include "gpu/ptx/warp.h"

namespace rankle::ptx {
namespace {

constexpr uint32_t kDeepestCall = 4096;

void grow_stacks(WarpMemory& memory, uint32_t needed) {
  WarpMemory grown{.stack_bytes = std::bit_ceil(needed)};
  grown.stacks.resize(size_t{grown.stack_bytes} * kWarpSize);
  for (uint32_t lane = 0; lane < kWarpSize; ++lane)
    std::copy_n(memory.stack(lane), memory.stack_bytes, grown.stack(lane));
  memory.stacks = std::move(grown.stacks);
  memory.stack_bytes = grown.stack_bytes;
}

}  // namespace

void Warp::make_room(const Frame& frame) {
  WarpMemory& memory = own_->memory;
  if (frame.local_end > memory.stack_bytes) grow_stacks(memory, frame.local_end);
  if (const size_t rows = frame.first_row + frame.function->rows; rows > memory.registers.size())
    memory.registers.resize(rows);
}

std::shared_ptr<const Frame> Warp::push_frame(const Function& function, const Path& caller) {
  const Frame& below = *caller.frame;
  Frame frame{.caller = caller.frame,
              .function = &function,
              .call_pc = caller.pc,
              .depth = below.depth + 1,
              .first_row = below.first_row + below.function->rows,
              .local_begin = static_cast<uint32_t>(align_up(below.local_end, function.local_alignment))};
  frame.local_end = frame.local_begin + function.local_bytes;
  if (frame.depth > kDeepestCall || frame.local_end > kLargestStack) {
    throw Stop{Status::kFault, "the stack overflows", first_lane(caller.mask)};
  }
  make_room(frame);
  return std::make_shared<const Frame>(std::move(frame));
}

void Warp::call(Path& path, const Step& step, const Instruction& instruction) {
  // Lanes that call another function than the first lane's make this call again later.
  const Lanes& addresses = step.in(instruction.rows[0]);
  const uint64_t address = addresses[first_lane(path.mask)];
  Mask others = 0;
  for_each_lane(path.mask, [&](uint32_t lane) { others |= Mask{addresses[lane] != address} << lane; });
  if (others != 0) own_->split.push_back({path.pc, others, path.frame});
  path.mask &= ~others;

  const auto& functions = machine_.code.functions;
  const auto callee =
      address - kFunctionWindow < kWindowBytes ? functions.find(address - kFunctionWindow) : functions.end();
  if (callee == functions.end()) {
    throw Stop{Status::kFault, "a call goes through a pointer to no function of this module", first_lane(path.mask)};
  }
  auto frame = push_frame(callee->second, path);
  const CallSite& site = machine_.code.calls[instruction.immediate];
  copy_slots(path.mask, *path.frame, site.arguments, *frame, callee->second.parameters);
  path.frame = std::move(frame);
  path.pc = callee->second.entry;
}

void Warp::return_from(Path& path) {
  const std::shared_ptr<const Frame> frame = path.frame;
  path.frame = frame->caller;
  path.pc = frame->call_pc;
  const CallSite& site = machine_.code.calls[instruction_at(path).immediate];
  copy_slots(path.mask, *frame, frame->function->results, *path.frame, site.results);
  ++path.pc;
}

void Warp::copy_slots(Mask mask, const Frame& from, std::span<const Slot> sources, const Frame& to,
                      std::span<const Slot> targets) {
  for (size_t index = 0; index < std::min(sources.size(), targets.size()); ++index) {
    for_each_lane(mask, [&](uint32_t lane) {
      std::byte* stack = own_->memory.stack(lane);
      std::copy_n(stack + from.local_begin + sources[index].offset, std::min(sources[index].size, targets[index].size),
                  stack + to.local_begin + targets[index].offset);
    });
  }
}

}  // namespace rankle::ptx
