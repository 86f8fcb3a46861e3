#include "gpu/ptx/warp.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace rankle::ptx {
namespace {

constexpr uint32_t kLoopsPerTurn = 128;

std::string to_string(Dim3 index) {
  return std::string("(") + std::to_string(index.x) + "," + std::to_string(index.y) + "," + std::to_string(index.z) +
         ")";
}

}  // namespace

void Warp::start(std::unique_ptr<WarpStorage> storage) {
  own_ = std::move(storage);
  const Frame& frame = machine_.kernel_frame;
  // The launch owns this frame, so its pointers count no references.
  const Path& path = own_->paths.emplace_back(Path{frame.function->entry, live_, {std::shared_ptr<void>(), &frame}});
  if (std::exchange(own_->is_prepared, true)) return;
  make_room(frame);
  Step step = step_for(path);
  step.mask = ~Mask{0};
  for (const Instruction& instruction : machine_.code.invariants) instruction.run(step, instruction);
}

void Warp::run() {
  try {
    take_turn();
  } catch (Stop& stop) {
    const auto path = std::find_if(own_->paths.begin(), own_->paths.end(),
                                   [&](const Path& each) { return each.mask >> stop.lane & 1; });
    if (uncounted_ <= path->pc) count(uncounted_, path->pc + 1, path->mask);
    stop.what = position(path->pc, stop.lane) + ": " + stop.what;
    throw;
  }
}

void Warp::take_turn() {
  loops_left_ = kLoopsPerTurn;
  polls_seen_ = machine_.polls;
  changes_seen_ = machine_.changes;
  for (Path& path : own_->paths) {
    if (path.state == State::kYielded) path.state = State::kReady;
  }
  while (true) {
    Path* path = pick();
    if (!path && std::ranges::find(own_->paths, State::kAtExchange, &Path::state) != own_->paths.end() &&
        complete_exchanges())
      continue;
    if (!path || loops_left_ == 0 || machine_.pausing) return;
    run_path(*path);
    if (own_->split.empty()) continue;
    for (Path& added : own_->split) own_->paths.push_back(std::move(added));
    own_->split.clear();
  }
}

Step Warp::step_for(const Path& path) {
  return {machine_,
          block_,
          own_->memory,
          clock_,
          *path.frame,
          index_ * kWarpSize,
          path.mask,
          {own_->memory.registers.data() + path.frame->first_row, const_cast<Lanes*>(machine_.code.constants.data())}};
}

// The ready path that is furthest behind.
[[gnu::always_inline]] inline Path* Warp::pick() {
  if (own_->paths.size() != 1) return own_->paths.empty() ? nullptr : merge_and_pick();
  Path& only = own_->paths.front();
  if (only.mask != 0) return only.state == State::kReady ? &only : nullptr;
  own_->paths.pop_back();
  return nullptr;
}

Path* Warp::merge_and_pick() {
  for (auto path = own_->paths.begin(); path != own_->paths.end(); ++path) {
    for (auto other = own_->paths.begin(); other != path && path->state != State::kAtBarrier; ++other) {
      if (other->pc == path->pc && other->frame == path->frame && other->state == path->state) {
        other->mask |= std::exchange(path->mask, 0);
      }
    }
  }
  std::erase_if(own_->paths, [](const Path& path) { return path.mask == 0; });
  Path* best = nullptr;
  for (Path& path : own_->paths) {
    if (path.state != State::kReady) continue;
    if (!best || std::pair(best->frame->depth, path.pc) < std::pair(path.frame->depth, best->pc)) best = &path;
  }
  return best;
}

void Warp::count(uint32_t begin, uint32_t end, Mask mask) {
  const Instruction* code = machine_.code.instructions.data();
  const uint64_t issued = code[end].issued_before - code[begin].issued_before;
  const uint64_t cycles = code[end].cycles_before - code[begin].cycles_before;
  machine_.work.issue_cycles += cycles;
  machine_.warp_instructions += issued;
  machine_.thread_instructions += issued * (mask == ~Mask{0} ? kWarpSize : std::popcount(mask));
  clock_.cycles += cycles * kCyclesPerIssue;
  uncounted_ = UINT32_MAX;
}

// Runs up to where another path stands, or up to and including a transfer of control after which another may be next.
[[gnu::always_inline]] inline void Warp::run_path(Path& path) {
  uint32_t meeting = UINT32_MAX;
  bool is_last = true;  // And so it stays the next to run, until it gets to the meeting.
  for (const Path& other : own_->paths) {
    if (&other == &path || other.state != State::kReady) continue;
    is_last &= other.pc > path.pc;
    if (other.pc > path.pc) meeting = std::min(meeting, other.pc);
  }
  Step step = step_for(path);
  const Instruction* const code = machine_.code.instructions.data();
  for (;;) {
    const uint32_t begin = uncounted_ = path.pc;
    uint32_t pc = begin;
    for (const Instruction* next = code + pc; next->control == Control::kNone && pc != meeting; ++next, path.pc = ++pc)
      next->run(step, *next);
    count(begin, pc == meeting ? pc : pc + 1, step.mask);
    if (pc == meeting) return;
    if (machine_.warp_instructions > machine_.launch.instruction_limit) {
      throw Stop{Status::kTooLong,
                 "still running after " + std::to_string(machine_.launch.instruction_limit) + " warp instructions",
                 first_lane(path.mask)};
    }
    const Instruction& instruction = code[pc];
    if (instruction.control == Control::kBranch) {
      branch(path, step, instruction);
      if (!is_last || path.pc >= meeting || path.mask != step.mask || path.state != State::kReady || loops_left_ == 0 ||
          machine_.pausing)
        return;
    } else if (instruction.control == Control::kClock) {
      instruction.run(step, instruction);
      ++path.pc;
    } else if (instruction.control == Control::kPausePoint && !machine_.pausing) {
      ++path.pc;
    } else {
      return transfer(path, step, instruction);
    }
  }
}

void Warp::transfer(Path& path, const Step& step, const Instruction& instruction) {
  switch (instruction.control) {
    case Control::kPausePoint:
      ++path.pc;
      return;
    case Control::kCall:
      return call(path, step, instruction);
    case Control::kBarrier:
      return arrive(path, step, instruction);
    case Control::kWarpExchange:
      path.state = State::kAtExchange;
      complete_exchanges();
      return;
    case Control::kReturn:
      if (path.frame->caller) return return_from(path);
      [[fallthrough]];
    default:
      live_ &= ~std::exchange(path.mask, 0);
  }
}

[[gnu::always_inline]] inline void Warp::branch(Path& path, const Step& step, const Instruction& instruction) {
  const Lanes& predicate = step.in(instruction.rows[0]);
  const bool is_uniform = instruction.rows[0] >= kConstantRow;
  const Mask where = is_uniform ? -static_cast<Mask>(predicate[0] & 1) : machine_.lanes_where(predicate);
  const Mask taken = path.mask & (instruction.variant ? ~where : where);
  const uint32_t next = path.pc + 1;
  if (taken == 0) {
    path.pc = next;
    return;
  }
  if (taken != path.mask) own_->split.push_back({next, path.mask & ~taken, path.frame});
  path.mask = taken;
  path.pc = instruction.immediate;
  if (path.pc < next) loop_back(path);
}

// A loop that has polled, and has changed nothing or has had a whole turn, may be waiting for other lanes.
void Warp::loop_back(Path& path) {
  --loops_left_;
  const bool polled = std::exchange(polls_seen_, machine_.polls) != machine_.polls;
  const bool changed = std::exchange(changes_seen_, machine_.changes) != machine_.changes;
  if (!polled || (changed && loops_left_ > 0)) return;
  path.state = State::kYielded;
  loops_left_ = std::max(loops_left_, 1U);
}

[[gnu::always_inline]] inline void Warp::arrive(Path& path, const Step& step, const Instruction& instruction) {
  const uint32_t lane = first_lane(path.mask);
  path.barrier = step.in(instruction.rows[1])[lane];
  if (path.barrier >= Barrier::kPerBlock) throw Stop{Status::kFault, "a barrier's number is above 15", lane};
  Barrier& barrier = barriers_.each[path.barrier];
  barriers_.in_use |= 1U << path.barrier;
  barrier.arrived[index_] |= path.mask;
  barrier.expected_threads = step.in(instruction.rows[2])[lane];
  barrier.threads += path.mask == ~Mask{0} ? kWarpSize : std::popcount(path.mask);
  if (static_cast<BarrierKind>(instruction.variant) >= BarrierKind::kCount)
    barrier.true_predicates += std::popcount(path.mask & machine_.lanes_where(step.in(instruction.rows[3])));
  if (static_cast<BarrierKind>(instruction.variant) == BarrierKind::kArrive) {
    ++path.pc;
    path.state = State::kYielded;  // So that the block sees this arrival before the next.
  } else {
    path.state = State::kAtBarrier;
  }
}

void Warp::release(uint32_t barrier, uint64_t cycles) {
  if (own_ == nullptr) return;
  const Barrier& state = barriers_.each[barrier];
  for (Path& path : own_->paths) {
    if (path.state != State::kAtBarrier || path.barrier != barrier) continue;
    const Instruction& instruction = instruction_at(path);
    const auto kind = static_cast<BarrierKind>(instruction.variant);
    if (kind != BarrierKind::kSync) {
      const uint32_t count = state.true_predicates;
      const uint32_t result = kind == BarrierKind::kAll   ? count == state.threads
                              : kind == BarrierKind::kAny ? count > 0
                                                          : count;
      Lanes& out = step_for(path).out(instruction.rows[0]);
      for_each_lane(path.mask, [&](uint32_t lane) { out[lane] = result; });
    }
    ++path.pc;
    path.state = State::kReady;
    clock_.cycles = std::max(clock_.cycles, cycles);
  }
}

Mask Warp::members_of(const Path& path) {
  const Lanes& masks = step_for(path).in(instruction_at(path).rows[1]);
  Mask members = masks[first_lane(path.mask)];
  if (members != ~Mask{0}) for_each_lane(path.mask, [&](uint32_t lane) { members |= masks[lane]; });
  return members & live_;
}

// The members of a shuffle or vote may reach it through different instructions (PTX ISA, `shfl.sync`).
bool Warp::complete_exchanges() {
  Mask present = 0;
  for (const Path& path : own_->paths) present |= path.state == State::kAtExchange ? path.mask : 0;
  for (Mask before = 0; present != 0 && present != before;) {
    before = present;
    for (const Path& path : own_->paths) {
      if ((path.mask & present) && (members_of(path) & ~present)) present &= ~path.mask;
    }
  }
  if (present == 0) return false;
  Exchange exchange{.present = present};
  for (const Path& path : own_->paths) {
    if (!(path.mask & present)) continue;
    const Lanes& offered = step_for(path).in(instruction_at(path).rows[2]);
    if (path.mask == ~Mask{0}) {
      exchange.values = offered;
    } else {
      for_each_lane(path.mask, [&](uint32_t lane) { exchange.values[lane] = offered[lane]; });
    }
  }
  for (Path& path : own_->paths) {
    if (!(path.mask & present)) continue;
    Step step = step_for(path);
    step.exchange = &exchange;
    instruction_at(path).run(step, instruction_at(path));
    ++path.pc;
    path.state = State::kReady;
  }
  return true;
}

void Warp::add_to(Fingerprint& fingerprint) const {
  if (own_ == nullptr) return;
  for (const Path& path : own_->paths) {
    fingerprint.add(uint64_t{path.pc} << 32 | path.mask);
    fingerprint.add(static_cast<uint64_t>(path.state));
    for (const Frame* frame = path.frame.get(); frame; frame = frame->caller.get()) fingerprint.add(frame->call_pc);
  }
  for (const Lanes& row : own_->memory.registers) {
    for_each_lane(live_, [&](uint32_t lane) { fingerprint.add(row[lane]); });
  }
  for (size_t at = 0; at < own_->memory.stacks.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &own_->memory.stacks[at], sizeof word);
    fingerprint.add(word);
  }
}

std::string Warp::position(uint32_t pc, uint32_t lane) const {
  const Dim3 thread = unflatten(index_ * kWarpSize + lane, machine_.launch.block);
  std::string text = "block " + to_string(block_.index) + ", thread " + to_string(thread);
  const Location& location = machine_.code.locations[machine_.code.instructions[pc].location];
  if (!location.file.empty())
    text.append(", at ").append(location.file).append(":").append(std::to_string(location.line));
  return text;
}

}  // namespace rankle::ptx
