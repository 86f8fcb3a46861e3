// How code that is loaded into the program takes steps. The stand-in GPU libraries use it too, so it is exported.
//
// Rules for the preloaded library, which lives in other people's processes: no static constructors, exceptions, RTTI,
// thread_local or malloc, and no call into libc that a sanitizer intercepts. Its system calls go through
// runtime/base/syscall.h; any other is trapped, as the program's are. A process's own state is put back by the fork
// that starts each schedule; state that processes share belongs in world().heap().
#pragma once

#include <type_traits>

#include "protocol/addresses.h"
#include "runtime/base/export.h"
#include "world/text.h"
#include "world/world.h"

// Where the function that this stands in was called from, for Op::site.
#define RANKLE_SITE reinterpret_cast<uint64_t>(__builtin_return_address(0))

namespace rankle::runtime {

using trace::Access;
using trace::ActorId;
using trace::kForever;
using trace::kNone;
using trace::Nanos;
using trace::ObjectId;
using trace::Op;
using trace::OpKind;
using trace::ProcessId;
using world::ObjectKind;
using world::Risk;
using world::Text;
using world::Wake;

inline world::World& the_world() { return *reinterpret_cast<world::World*>(protocol::kWorldAddress); }

// False in a process that has the library but that rankle did not start, and after the schedule's end.
RANKLE_EXPORT bool controlled();

// A scheduling point. Returns when the calling actor has been picked to do `op`; all that it does until its next
// `step` or `wait` is one step. `call` names the step in reports. Signal handlers may run inside.
RANKLE_EXPORT void step(const Op& op, const char* call);

// Adds words to the step in progress. Free unless settings.detailed is on, but check that before building the text.
RANKLE_EXPORT void detail(std::string_view text);

// What a blocked actor says about its wait when the schedule ends in a hang.
struct WaitReport {
  Text<> what;  // Fills "waits in CALL for ...". Left empty, the object's label is used.
  world::Hang hang = world::Hang::kPlain;
  trace::FixedVector<ActorId, 64> blockers;
  world::StackId stack = 0;  // Shown in place of the actor's own: where a stream's work was queued.
};

// A borrowed callable that fills a WaitReport. It runs on the waiting actor, and may add notes to the journal.
class Describe {
 public:
  Describe() = default;
  template <class Function>
  requires std::is_invocable_v<const Function&, WaitReport&> Describe(
      const Function& function)  // NOLINT(google-explicit-constructor)
      : function_(&function), call_([](const void* f, WaitReport& r) { (*static_cast<const Function*>(f))(r); }) {}
  void operator()(WaitReport& report) const {
    if (call_ != nullptr) call_(function_, report);
  }

 private:
  const void* function_ = nullptr;
  void (*call_)(const void*, WaitReport&) = nullptr;
};

struct Waiting {
  const char* call;
  ObjectId object = kNone;  // World::wake_one, wake_all or wake ends the wait.
  Nanos deadline = kForever;
  world::Timer timer = world::Timer::kTimeout;
  bool interruptible = false;  // By a signal or a cancellation. The caller then runs `handle_signals`.
  uint64_t interests = ~uint64_t{0};
  uint64_t site = 0;
  Describe describe;
  const void* address = nullptr;  // See Actor::address.
};

// Blocks the calling actor. It may return early, so check the condition in a loop.
RANKLE_EXPORT Wake wait(const Waiting& waiting);

// The caller found something unfinished in a query that does not block: a polling loop is made of these. If the
// schedule ends as a livelock, the last `what` of each polling actor is shown. `what` may be empty unless detailed.
RANKLE_EXPORT void note_poll(std::string_view what, world::Hang hang = world::Hang::kPlain);

// Declares what this run leaves unsearched, in one sentence that names it and, if there is one, the way to search it.
// Every pass lists these. Call it when the thing happens, as often as you like. Below the runtime, use the journal's.
inline void note_unsearched(std::string_view sentence, Risk risk) {
  the_world().journal().note_unsearched(sentence, risk);
}

// The next thread that the caller creates is an actor of this kind and name.
RANKLE_EXPORT void mark_next_thread(world::ActorKind kind, std::string_view name);

// The caller's stack, native and Python. Slow, and 0 unless settings.detailed is on: each finding is run again with it.
RANKLE_EXPORT world::StackId capture_stack();

// These end the schedule. `cause` is equal for findings that have one cause, such as a hash of the call sites. Add the
// evidence to the journal first. The other actors' waits are added to the report.
[[noreturn]] RANKLE_EXPORT void report_finding(trace::FindingKind kind, std::string_view summary, uint64_t cause);
[[noreturn]] RANKLE_EXPORT void lose_control(std::string_view why);  // Inconclusive. Name what is not modelled.
[[noreturn]] RANKLE_EXPORT void refuse(std::string_view why);        // Wrong set-up. Say what to do instead.

// SIGKILLs the caller's process as an injected fault.
[[noreturn]] RANKLE_EXPORT void die_by_fault();

// While on, the calling actor's operations are no steps, unless they have to wait. For rankle's own computations.
RANKLE_EXPORT void hide_steps(bool on);

// Has the explorer build the adapter for the PyTorch that `library` belongs to. It takes no step and no virtual time.
struct Adapter {
  const char* path;  // Null if that failed.
  const char* error;
};
RANKLE_EXPORT Adapter ask_for_pytorch_adapter(const char* library);

// While one exists, the calling actor is not preempted. It still gives way when it has to wait.
class Quiet {
 public:
  Quiet() { ++the_world().me().quiet; }
  ~Quiet() { --the_world().me().quiet; }
  Quiet(const Quiet&) = delete;
  Quiet& operator=(const Quiet&) = delete;
};

}  // namespace rankle::runtime
