// The parts of stepping that only the core of the runtime needs.
#pragma once

#include "runtime/core/carrier.h"

namespace rankle::runtime {

// The first thing that a new actor does when it is picked.
void begin_actor();

// `step` for a lock that may be given up at a deadline. Returns whether it was.
bool step_until(const Op& op, const char* call, Nanos deadline);

// A scheduling point after a release, so that others can get in before the caller's next plain accesses.
void step_after_release(const char* call, uint64_t site);
// The caller has given up a file lock, and may stand still while others use what it guarded.
void offer_slow_unlock();

// sched_yield(), and whatever else a polling loop does in its place.
void yield(const char* call, uint64_t site);

// What the current actor is about to do could race with another actor.
void end_startup();

// The current actor has finished, or its whole process has.
[[noreturn]] void leave_thread();
[[noreturn]] void leave_process();

// The world says that the schedule is over. `self` is on the processor.
[[noreturn]] void end_schedule(ActorId self);
// What an actor does when it is given the processor after that.
[[noreturn]] void describe_and_pass_on(ActorId self);

// A hash of the caller's native stack.
uint64_t stack_hash();
// Notes the global variable at `address`, if it is one, as the name of the object.
void name_by_address(ObjectId object, const void* address);

// The object for a lock or the like in this process's memory.
inline ObjectId object_at(ObjectKind kind, const void* address) {
  auto& world = the_world();
  const ObjectId object = world.object(kind, local.process, reinterpret_cast<uintptr_t>(address));
  if (world.settings().detailed) name_by_address(object, address);
  return object;
}

// The object for a word that processes may map at different addresses. Words at one offset in a page share it, so a
// wake must go to all of its waiters, or tell them apart: see shared_words.h.
inline ObjectId shared_object_at(ObjectKind kind, const void* address) {
  return the_world().object(kind, kNone, reinterpret_cast<uintptr_t>(address) & 4095);
}

inline bool in_control() { return local.controlled && !local.inside_unwinder; }

// While one exists, futex waits are reported as waits in `call` for `object`. For primitives that glibc implements.
class Via {
 public:
  Via(const char* call, ObjectId object) : thread_(this_thread()), outer_(thread_.via), object_(thread_.via_object) {
    thread_.via = call;
    thread_.via_object = object;
  }
  ~Via() {
    thread_.via = outer_;
    thread_.via_object = object_;
  }
  Via(const Via&) = delete;
  Via& operator=(const Via&) = delete;

 private:
  Thread& thread_;
  const char* outer_;
  ObjectId object_;
};

}  // namespace rankle::runtime
