// Actors, processes and the objects that they share.
#pragma once

#include "world/journal.h"
#include "world/signals.h"

namespace rankle::world {

using trace::ProcessId;

enum class ActorKind : uint8_t {
  kThread,
  kStream,
  kService,  // A thread of rankle's or a sanitizer's own. It is left out of reports and never makes a hang.
};

enum class ActorState : uint8_t {
  kReady,    // It has announced an operation, which may need a lock that is taken.
  kBlocked,  // It waits for a wake or its deadline.
  kHeld,     // It has ended its start-up, and waits for the others to end theirs.
  kFinished,
};

enum class Wake : uint8_t { kWoken, kTimeout, kInterrupted };

// Why an actor waits with a deadline. Time is stretched for polling loops only in ways that they cannot tell from a
// slow machine.
enum class Timer : uint8_t {
  kTimeout,  // The deadline bounds a wait for something else.
  kSleep,
  kYield,
  kFairness,  // A yield that rankle forces on an actor that has run for long.
  kWork,      // The actor is busy until then: a compiler, a kernel. Its end counts as progress.
};

// How a wait that never ends is judged.
enum class Hang : uint8_t {
  kPlain,
  kIdle,         // Nothing is wrong with it: a stream with no work.
  kImplicit,     // It waits for a collective that it did not ask for.
  kBehindFault,  // It waits, by name, for what an injected fault holds up.
};

struct Actor {
  ActorKind kind = ActorKind::kThread;
  ActorState state = ActorState::kReady;
  Wake wake = Wake::kWoken;
  Timer timer = Timer::kTimeout;
  Hang hang = Hang::kPlain;
  bool settling = false;     // Made by a quiet actor, and has not really waited yet.
  bool hides_steps = false;  // It computes for rankle, and takes a step only to wait.
  bool fits = false;         // For World::for_some_waiters.
  bool in_cycle = false;
  uint8_t edges = 0;  // For finding cycles.
  ProcessId process = 0;
  int32_t tid = 0;  // What the program sees.
  // While above 0, the actor is not preempted, and does not end the start-up.
  uint32_t quiet = 0;
  uint32_t steps = 0;
  uint32_t pooled_steps = 0;
  uint32_t scripted_returns = 0;  // Steps of the script with which it came back from giving way.
  uint32_t choices = 0;
  uint32_t children = 0;
  uint32_t channels = 0;
  uint32_t robust_locks = 0;  // How many robust mutexes it holds.
  uint32_t tenure = 0;        // Raised when it exits or execs with some, which are then abandoned.
  ObjectId life = kNone;      // Held until the actor finishes.

  ObjectId queue = kNone;  // The object in whose queue it stands.
  ActorId next = kNone;
  ActorId previous = kNone;
  uint32_t timer_slot = kNone;
  uint32_t streak = 0;  // Steps since it last waited.
  uint32_t polls = 0;   // Sleeps, yields and timeouts since `polls_epoch`.
  uint64_t polls_epoch = 0;
  uint64_t streak_epoch = 0;  // The epoch when it last had to give way.
  Nanos deadline = trace::kForever;
  Nanos since = 0;
  uint64_t interests = 0;  // Of a wait that only some wakes end; see World::wake_interested.
  uint64_t address = 0;    // Of the word that it waits on, where one object stands for several.

  SignalSet signals_blocked = 0;
  SignalSet signals_awaited = 0;  // In sigwait.
  SignalSet signals_pending = 0;
  uint64_t place = 0;  // A hash of its stack, when the schedule ends in a hang.
  TextId name = 0;
  uint32_t baton = 0;  // A futex, for an actor that has a kernel thread to itself.
};

enum class ProcessState : uint8_t { kRunning, kZombie, kReaped };

struct Process {
  ProcessState state = ProcessState::kRunning;
  bool killed_by_fault = false;
  bool has_execed = false;
  bool is_execing = false;
  bool is_tool = false;
  bool launched = false;  // No longer a shell.
  bool holds_kernel_state =
      false;  // An open file, shared memory or the like, which two forks of the process would share.
  int32_t rank = 0;
  ProcessId parent = kNone;
  int32_t pid = 0;  // What the program sees.
  int32_t group = 0;
  int32_t session = 0;
  int32_t real_pid = 0;
  int32_t status = 0;      // As wait() gives it.
  int32_t last_errno = 0;  // Of the last failed call before exec; posix_spawn returns it.
  int32_t parent_death_signal = 0;
  uint32_t threads = 0;
  ActorId main = kNone;
  ObjectId events = kNone;  // Woken when a child execs or ends.
  int32_t timers_made = 0;
  SignalSet signals_handled = 0;
  SignalSet signals_ignored = 0;
  SignalSet signals_pending = 0;
  uint64_t random = 0;      // The state behind its random bytes.
  uint64_t output_end = 0;  // How much had been printed after its last write, or that of a process of its rank.
  TextId command = 0;
  uint32_t baton = 0;  // A futex.
};

enum class ObjectKind : uint8_t {
  kMutex,
  kRwLock,
  kCondition,
  kSemaphore,
  kBarrier,
  kOnce,
  kFutex,
  kMemory,
  kActor,
  kProcess,
  kFile,
  kChannel,
  kGpu,
  kOther,
};

// Bits of search::Gate::held.
constexpr uint8_t kExclusive = 1;
constexpr uint8_t kShared = 2;

// What this schedule has done to a file.
struct FileHistory {
  bool written = false;  // So reading it is a scheduling point.
  bool in_scratch = false;
  bool locked = false;  // So closing it is a scheduling point.
  Nanos modified = 0;
};

struct Object {
  ObjectKind kind = ObjectKind::kOther;
  ProcessId scope = kNone;
  uint64_t name = 0;  // An address, or a hash.
  ObjectId chain = kNone;
  ActorId owner = kNone;
  uint32_t count = 0;  // Of readers, or of recursive holds.
  ActorId first = kNone;
  ActorId last = kNone;
  uint32_t waiters = 0;
  FileHistory file;
  TextId label = 0;
  StackId symbol = 0;  // One frame, with the object's address if it is a global variable.
};

}  // namespace rankle::world
