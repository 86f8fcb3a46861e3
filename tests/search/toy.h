// Tiny programs that run on the real World without a process, for testing the search in microseconds.
#pragma once

#include <map>
#include <memory>

#include "explorer/runner.h"

namespace rankle::toy {

// Each instruction is one step. A thread has one register, `seen`.
enum class Do : uint8_t {
  kLoad,       // seen = variable a
  kStore,      // variable a = b
  kStoreSeen,  // variable a = seen + b
  kAdd,        // seen = variable a, which grows by b
  kCopy,       // variable b = variable a. Only the read is announced.
  kLock,       // Lock a, like the three below.
  kReadLock,
  kTryLock,  // seen = whether it got the lock
  kUnlock,   // If the thread holds it.
  kWait,     // If variable a is b, until woken.
  kWakeOne,  // Adds b to variable a first, like the next.
  kWakeAll,
  kAwait,   // While variable a is b, as for a descriptor: every kPost wakes it.
  kPost,    // Adds b to variable a.
  kSleep,   // For a milliseconds.
  kSpawn,   // Body a.
  kJoin,    // The thread's child number a.
  kChoose,  // seen = a number below a
  kMayDie,  // The process may be killed here.
  kExit,    // Ends the process.
  kQuiet,   // The next step follows without a pick.
  kSwitch,  // Touches nothing, like a hand-over of the GIL.
  kProceed,
  // These take no step.
  kSkipIf,  // If seen is a, skips b instructions.
  kFailIf,  // If seen is a.
};

struct Instruction {
  Do what;
  int a = 0;
  int b = 0;
  bool operator==(const Instruction&) const = default;
};

using Body = std::vector<Instruction>;

struct Program {
  std::vector<Body> bodies;  // The first `ranks` are the processes' main threads. A process ends with its last thread.
  uint32_t ranks = 1;
};

// A main thread that starts the given ones, joins them, and then does `last`.
Program threads(const std::vector<Body>& bodies, const Body& last = {});

// A seeded mix of all the instructions, short enough for brute force.
Program random_program(uint64_t seed);

// Zeroed memory, as the explorer gives to the world.
std::shared_ptr<void> map_zeroed(size_t bytes);

template <class T>
std::shared_ptr<T> zeroed() {
  return std::static_pointer_cast<T>(map_zeroed(sizeof(T)));
}

class Machine : public explorer::Runner {
 public:
  explicit Machine(Program program, search::Strategy strategy = search::Strategy::kExhaustive, uint64_t seed = 0,
                   std::shared_ptr<search::Knowledge> knowledge = zeroed<search::Knowledge>());
  ~Machine() override;

  explorer::Run run(world::Mode mode, const trace::Choices& script, bool hasty) override;
  world::World& world() override;
  bool must_stop() const override { return false; }

  // Of the last run: a hash of how it ended, the variables, and all that each thread saw.
  uint64_t outcome() const;
  // The instruction of a step of the last run.
  Instruction instruction_at(uint64_t step) const;
  uint64_t runs() const;

  // Runs every sequence of picks, without the search's help. Gives each outcome's fewest preemptions, or nothing if
  // that takes more than `most_runs`.
  std::optional<std::map<uint64_t, uint32_t>> brute_force(uint64_t most_runs);

 private:
  class State;
  std::unique_ptr<State> state_;
};

struct Search {
  std::optional<explorer::Run> failure;
  std::vector<uint64_t> trace_hashes;
  std::map<uint64_t, uint32_t> outcomes;  // How often each was seen.
  uint64_t distinct = 0;
  uint64_t last_new_at = 0;
};

// Runs rounds of schedules as the explorer does, up to the first failure.
Search explore(const Program& program, search::Strategy strategy, uint64_t seed, uint64_t schedules,
               uint32_t workers = 1);

}  // namespace rankle::toy
