// Creating, joining, naming and cancelling threads. glibc sets up each thread's stack and storage as it always does;
// only its clone() and exit() are ours.

#include <pthread.h>
#include <sched.h>

#include <cerrno>
#include <utility>

#include "runtime/base/real.h"
#include "runtime/core/hooks.h"
#include "runtime/core/plain_code.h"
#include "runtime/core/steps.h"
#include "runtime/entry/syscalls/futex.h"
#include "runtime/entry/syscalls/lifetime.h"

namespace rankle::runtime {
namespace {

using world::ActorKind;

// The newest actor of this process with that handle. glibc reuses handles.
ActorId actor_of(pthread_t handle) {
  auto& world = the_world();
  if (handle == this_thread().tls) return world.current();
  const ObjectId entry = world.find_object(ObjectKind::kActor, local.process, handle);
  if (entry != kNone) return world.objects()[entry].owner;
  const ActorId main = world.my_process().main;
  return threads[main].tls == handle ? main : kNone;
}

}  // namespace

long create_thread(const Syscall& call) {
  auto& world = the_world();
  const long flags = call.arg[0];
  if ((flags & CLONE_SETTLS) == 0 || (flags & CLONE_FILES) == 0 || (flags & CLONE_FS) == 0) {
    lose_control("the program cloned a thread that is not like a pthread, which is not modelled");
  }
  if (python::before_step != nullptr) python::before_step(nullptr);
  note_plain_code();
  Thread& parent = this_thread();
  const ActorId child = world.add_actor(local.process, std::exchange(parent.next_kind, ActorKind::kThread));
  if (child == kNone) end_schedule(world.current());
  const world::Actor& actor = world.actors()[child];
  world.name_actor(child, std::exchange(parent.next_name, 0));
  threads[child] = {.tls = static_cast<uintptr_t>(call.arg[4]),
                    .clear_tid = (flags & CLONE_CHILD_CLEARTID) != 0 ? call.pointer<int>(3) : nullptr};
  if ((flags & CLONE_PARENT_SETTID) != 0) *call.pointer<int>(2) = actor.tid;
  if ((flags & CLONE_CHILD_SETTID) != 0) *call.pointer<int>(3) = actor.tid;
  world.set_owner(world.object(ObjectKind::kActor, local.process, threads[child].tls), child);
  prepare_thread(child, *call.context, call.arg[1]);
  // pthread_create takes this step itself, once glibc has unblocked the signals.
  if (parent.via == nullptr) step({.kind = OpKind::kSpawn, .site = call.site()}, "clone");
  return actor.tid;
}

void exit_thread(const Syscall& call) {
  auto& world = the_world();
  step({.kind = OpKind::kExit, .minor = true, .object = world.me().life, .site = call.site()}, "thread exit");
  if (world.me().kind == ActorKind::kThread && world.my_process().threads == 1) exit_process(0);
  if (int* word = this_thread().clear_tid) clear_and_wake(word);
  leave_thread();
}

RANKLE_ENTRY int pthread_create(pthread_t* handle, const pthread_attr_t* attributes, void* (*routine)(void*),
                                void* argument) noexcept {
  if (!in_control()) return RANKLE_REAL(pthread_create)(handle, attributes, routine, argument);
  if (sanitizers::is_background_thread(routine)) return *handle = 0, 0;
  openmp::note_thread(reinterpret_cast<uintptr_t>(routine));
  const bool visible = this_thread().next_kind != ActorKind::kService;
  int error = 0;
  {
    const Via via("pthread_create", kNone);
    error = RANKLE_REAL(pthread_create)(handle, attributes, routine, argument);
  }
  if (error == 0 && sanitizers::expect_handshake(visible, RANKLE_SITE)) return 0;
  if (visible) step({.kind = OpKind::kSpawn, .site = RANKLE_SITE}, "pthread_create");
  return error;
}

RANKLE_ENTRY int pthread_join(pthread_t handle, void** result) {
  const ActorId target = in_control() ? actor_of(handle) : kNone;
  auto& world = the_world();
  if (target != kNone && target != world.current()) {
    const ObjectId life = world.actors()[target].life;
    do {
      if (this_thread().cancelled) pthread_testcancel();
      step({.kind = OpKind::kJoin,
            .access = Access::kRead,
            .blocked_by = world::kExclusive,
            .object = life,
            .site = RANKLE_SITE},
           "pthread_join");
    } while (world.held(life) != 0);
  }
  return RANKLE_REAL(pthread_join)(handle, result);
}

// glibc interrupts only its own waits, so ours are ended here, and then test for cancellation.
RANKLE_ENTRY int pthread_cancel(pthread_t handle) {
  const ActorId target = in_control() ? actor_of(handle) : kNone;
  if (target == kNone) return RANKLE_REAL(pthread_cancel)(handle);
  auto& world = the_world();
  step({.kind = OpKind::kSignal, .object = world.actors()[target].life, .site = RANKLE_SITE}, "pthread_cancel");
  const Quiet quiet;
  const int error = RANKLE_REAL(pthread_cancel)(handle);
  threads[target].cancelled = true;
  world.note_progress();
  if (target != world.current()) world.interrupt(target);
  return error;
}

RANKLE_ENTRY int pthread_setname_np(pthread_t handle, const char* name) noexcept {
  const ActorId target = in_control() ? actor_of(handle) : kNone;
  if (target == kNone) return RANKLE_REAL(pthread_setname_np)(handle, name);
  if (std::string_view(name).size() > 15) return ERANGE;
  the_world().name_actor(target, the_world().journal().intern(name));
  return 0;
}

RANKLE_ENTRY int pthread_getname_np(pthread_t handle, char* buffer, size_t size) noexcept {
  const ActorId target = in_control() ? actor_of(handle) : kNone;
  if (target == kNone) return RANKLE_REAL(pthread_getname_np)(handle, buffer, size);
  if (size < 16) return ERANGE;
  buffer[the_world().journal().text(the_world().actors()[target].name).copy(buffer, 15)] = '\0';
  return 0;
}

}  // namespace rankle::runtime
