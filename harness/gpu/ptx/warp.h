// Runs the 32 threads of a warp together for as long as they take the same way.
//
// A branch that the lanes disagree on splits a path in two. The path that is furthest behind runs first, and paths
// merge when they meet. As on devices since Volta, a path that polls lets the others go on.
#pragma once

#include "gpu/ptx/step.h"

namespace rankle::ptx {

struct Barrier {
  static constexpr uint32_t kPerBlock = 16;

  std::array<Mask, 32> arrived{};  // By warp.
  uint32_t expected_threads = 0;   // 0 means all that have not exited.
  uint32_t threads = 0, true_predicates = 0;
};

struct Barriers {
  std::array<Barrier, Barrier::kPerBlock> each;
  uint32_t in_use = 0;  // One bit for each.
};

// A running hash of the state of threads, to notice that it repeats.
struct Fingerprint {
  uint64_t value = 0;
  void add(uint64_t word) { value = (std::rotl(value, 23) ^ word) * 0x9e3779b97f4a7c15 + 1; }
};

struct Path {
  enum class State : uint8_t { kReady, kYielded, kAtExchange, kAtBarrier };

  uint32_t pc;
  Mask mask;
  std::shared_ptr<const Frame> frame;
  State state = State::kReady;
  uint32_t barrier = 0;
};

// What a warp that has exited hands on, so that the next need allocate nothing.
struct WarpStorage {
  WarpMemory memory;
  bool is_prepared = false;  // Executable::invariants have run on it.
  std::vector<Path> paths;
  std::vector<Path> split;  // New paths, kept apart while a reference into `paths` is in use.
};
using SpareStorage = std::vector<std::unique_ptr<WarpStorage>>;

class Warp {
 public:
  Warp(Machine& machine, BlockMemory& block, Barriers& barriers, uint32_t index, Mask lanes)
      : machine_(machine), block_(block), barriers_(barriers), index_(index), live_(lanes) {}

  bool has_started() const { return live_ == 0 || own_ != nullptr; }
  void start(std::unique_ptr<WarpStorage> storage);
  std::unique_ptr<WarpStorage> take_storage() { return std::move(own_); }

  // Runs until every lane has exited or waits, or it is another warp's turn. Throws Stop.
  void run();
  bool can_run() const {
    return own_ != nullptr &&
           std::ranges::any_of(own_->paths, [](const Path& path) { return path.state <= State::kYielded; });
  }
  Mask live() const { return live_; }
  uint64_t cycles() const { return clock_.cycles; }
  void release(uint32_t barrier, uint64_t cycles);

  void add_to(Fingerprint& fingerprint) const;
  // Says where the first unfinished thread stands.
  std::string position() const { return position(own_->paths.front().pc, first_lane(own_->paths.front().mask)); }

 private:
  using State = Path::State;

  // warp.cpp
  const Instruction& instruction_at(const Path& path) const { return machine_.code.instructions[path.pc]; }
  Step step_for(const Path& path);
  void take_turn();
  Path* pick();
  Path* merge_and_pick();
  void run_path(Path& path);
  void count(uint32_t begin, uint32_t end, Mask mask);
  void transfer(Path& path, const Step& step, const Instruction& instruction);
  void branch(Path& path, const Step& step, const Instruction& instruction);
  void loop_back(Path& path);
  void arrive(Path& path, const Step& step, const Instruction& instruction);
  Mask members_of(const Path& path);
  bool complete_exchanges();
  std::string position(uint32_t pc, uint32_t lane) const;

  // calls.cpp
  void make_room(const Frame& frame);
  std::shared_ptr<const Frame> push_frame(const Function& function, const Path& caller);
  void call(Path& path, const Step& step, const Instruction& instruction);
  void return_from(Path& path);
  void copy_slots(Mask mask, const Frame& from, std::span<const Slot> sources, const Frame& to,
                  std::span<const Slot> targets);

  Machine& machine_;
  BlockMemory& block_;
  Barriers& barriers_;
  uint32_t index_;
  Mask live_;
  std::unique_ptr<WarpStorage> own_;  // While it runs.
  WarpClock clock_;
  uint32_t loops_left_ = 0;  // In this turn.
  uint32_t uncounted_ = 0;   // The first step of the running path that is not in the counts yet.
  uint64_t polls_seen_ = 0, changes_seen_ = 0;
};

}  // namespace rankle::ptx
