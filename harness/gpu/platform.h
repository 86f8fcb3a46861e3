// What the GPU rules need from their surroundings. The stand-in libraries define these functions over the runtime, and
// the unit tests over a small simulator.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "world/actor.h"
#include "world/settings.h"
#include "world/text.h"

namespace rankle::gpu {

using trace::Access;
using trace::ActorId;
using trace::kNone;
using trace::Nanos;
using trace::ProcessId;
using world::Hang;
using world::StackId;

template <class... Parts>
std::string text(const Parts&... parts) {
  return std::string(world::Text<1024>(parts...).view());
}

// Names a piece of state for the search. Two steps commute unless they touch one topic and one of them writes it.
using Topic = uint64_t;
constexpr Topic kNoTopic = 0;

constexpr Topic subtopic(Topic parent, std::string_view part, uint64_t index = 0) {
  return trace::mix(trace::mix(parent, trace::hash_text(part)), index) | 1;
}

// The call that asked for something.
struct Origin {
  const char* call = "";
  const char* kernel = nullptr;  // Its mangled name, for a launch.
  uint64_t site = 0;
  StackId stack = 0;
  ActorId actor = kNone;
  const char* operation = nullptr;  // The framework's operator that made the call, such as "aten::add_".
  uint64_t step = 0;                // In which it was made.
};

// What a blocked actor says about its wait.
struct Blocked {
  std::string what;
  Hang hang = Hang::kPlain;
  std::vector<ActorId> blockers;
  StackId stack = 0;  // In place of the actor's own.
};

enum class Rights : uint8_t { kNothing, kRead, kAll };

struct Process;
struct Thread;

namespace platform {

const world::Settings& settings();
world::Journal& journal();
const char* environment(const char* name);
void print(int descriptor, std::string_view bytes);

// The calling process's and actor's state, made at first use.
Process& process();
Thread& thread();

ActorId self();
bool has_finished(ActorId actor);
ProcessId process_id();
int process_rank();
enum class Fate : uint8_t { kAlive, kEnded, kKilled };
Fate fate(ProcessId process);

Nanos now();
void advance_clock(Nanos to);

// A scheduling point.
void step(trace::OpKind kind, const Origin& origin, Topic topic, Access access);
void touch(Topic topic, Access access);
// Exhaustive search needs to know which step lets which go on. Others do not, so these two then do nothing.
bool searches_exhaustively();
void enable(Topic topic);
void follow(Topic topic);  // The step in progress could not come before the topic's last `enable` or write.
// Words for reports; they are kept only if settings().detailed is on.
void label(Topic topic, std::string_view name);
void describe_step(const Origin& origin, std::string_view detail);
StackId capture_stack();

struct Sleep {
  const Origin& origin;
  std::function<Blocked()> describe;
  Nanos deadline = trace::kForever;
  world::Timer timer = world::Timer::kWork;
  bool until_a_process_ends = false;
};
// Blocks until `wake` or the deadline, or less. Resuming is a step.
void block(const Sleep& sleep);
void wake(ActorId actor);
ActorId spawn(std::string_view name, std::function<void()> body);

void end_startup();
void note_progress();
void note_poll(std::string_view what, Hang hang);
uint32_t choose(trace::ChoiceKind kind, uint32_t alternatives);
// A choice among so many that exhaustive search takes only the first. Empty during start-up, which it does not end.
std::optional<uint32_t> sample(uint32_t alternatives);

[[noreturn]] void report(trace::FindingKind kind, std::string_view summary, uint64_t cause);
void note_fault_struck(uint32_t index);  // Into Settings::faults.
[[noreturn]] void lose_control(std::string_view why);
[[noreturn]] void die_by_fault();

// Runs the program's own code, which a sanitizer watches, on a stream.
void call_program(const std::function<void()>& function);

// Zeroed address space that costs memory only where it is written. 0 if there is none.
uint64_t reserve(uint64_t bytes);
// Makes whole pages zero again, and gives their memory back.
void discard(uint64_t address, uint64_t bytes);
// What the rights of these pages forbid is shown to host_access.h.
void protect(uint64_t address, uint64_t bytes, Rights rights);

// Memory that all processes see at one address.
void* shared_allocate(size_t bytes);
void shared_release(void* block, size_t bytes);
void*& shared_root();
// `discard` for whole pages of it.
void discard_shared(uint64_t address, uint64_t bytes);
// Makes such pages appear at `address` too, in place of what is there.
void alias(uint64_t address, uint64_t shared_address, uint64_t bytes);
// Puts private zeroes there again.
void unalias(uint64_t address, uint64_t bytes);

}  // namespace platform
}  // namespace rankle::gpu
