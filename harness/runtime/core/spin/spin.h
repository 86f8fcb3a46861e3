// Is this thread spinning? It is if it comes back to a state that it was in, and nothing has changed since.
//
// A thread is suspected when it has gone round too often without letting the others run, or when a cheap hash of its
// state comes back at an access to shared memory. It then gives way, so a wrong suspicion costs only time. Before its
// waits count as polls, and so towards a livelock, its registers and all memory must come back: loops.cpp shows that
// for a loop that takes steps, and single_step.cpp for one that takes none.
#pragma once

#include <ucontext.h>

#include <csignal>

#include "runtime/core/call.h"

namespace rankle::runtime::spin {

// What a loop can be seen to do in each lap, and after how many of them it is suspected.
enum class Lap : uint32_t {
  kClockRead = 1000,      // Since its last step.
  kMinorStep = 1000,      // Since it last waited. From here on they must not be minor, or it would never give way.
  kStep = 2000,           // Since it last waited.
  kSystemCall = 20'000,   // Since its last step.
  kPassedOver = 100'000,  // Places where an adapter could have taken a step, since it last took one.
};
constexpr uint32_t most(Lap lap) { return static_cast<uint32_t>(lap); }
constexpr bool is_suspected(Lap lap, uint64_t count) { return count >= most(lap); }

// Whether the world or `writes` has changed since the current actor last asked. If so, its states are forgotten.
bool has_moved_on(uint64_t writes);
// Whether it has now come back to this state more often than `laps`.
bool comes_back_to(uint64_t state, uint32_t laps);

// Called in each lap by an actor that spins or has run for long. It waits until nothing else can run, or `object` is
// woken.
void give_way(const char* call, uint64_t site, ObjectId object = kNone);

// Called after each system call, since a loop may be made of those that take no step.
void note_call(const Syscall& call, long result);

// The nudge, and SIGTRAP. Returns whether the signal was ours.
bool on_signal(int signal, siginfo_t* info, ucontext_t* context);

// While one exists, the current actor is between two instructions and not in a call, so all its registers are state.
class Interrupted {
 public:
  explicit Interrupted(const ucontext_t& context);
  ~Interrupted();
  Interrupted(const Interrupted&) = delete;
  Interrupted& operator=(const Interrupted&) = delete;
};

}  // namespace rankle::runtime::spin
