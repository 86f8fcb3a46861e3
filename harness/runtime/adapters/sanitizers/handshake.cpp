// Starting a thread under ThreadSanitizer.
//
// Its pthread_create waits on a futex until the new thread has registered itself. Here the new thread does that at
// once, within its parent's step, so that the search sees one spawn and one start, as in any other build.
#include "runtime/adapters/sanitizers/light/light.h"
#include "runtime/adapters/sanitizers/openmp.h"
#include "runtime/core/hooks.h"
#include "runtime/core/steps.h"

namespace rankle::runtime::sanitizers {
namespace {

struct Handshake {
  bool open;
  bool visible;
  ActorId parent;
  ActorId child;
  uint64_t step;
  uint64_t site;
};
Handshake handshake;
void* (*background)(void*);

// If either thread has had to take a step, the two go on as ordinary threads.
bool is_open() { return handshake.open && handshake.step == the_world().scene().step; }

void lend_processor(ActorId self, ActorId other) {
  the_world().lend_turn(other);
  hand_over(self);
}

}  // namespace

// The sanitizer starts it just before the program's first thread.
bool is_background_thread(void* (*routine)(void*)) {
  if (has_thread_sanitizer() && is_running() && background == nullptr) background = routine;
  return routine == background;
}

bool expect_handshake(bool visible, uint64_t site) {
  auto& world = the_world();
  if (has_thread_sanitizer() && !is_running()) return light::note_spawn(world.actors().size() - 1), false;
  if (has_thread_sanitizer()) openmp::attach();
  handshake = {has_thread_sanitizer(), visible, world.current(), world.actors().size() - 1, world.scene().step, site};
  return handshake.open;
}

bool in_handshake() { return is_open() && the_world().current() == handshake.child; }

bool shake_hands(bool waits) {
  if (!is_open()) return false;
  const Handshake now = handshake;
  if (in_handshake()) {
    if (waits) return false;
    lend_processor(now.child, now.parent);
    begin_actor();
  } else if (waits) {
    lend_processor(now.parent, now.child);
    handshake.open = false;
    if (now.visible) step({.kind = OpKind::kSpawn, .site = now.site}, "pthread_create");
  }
  return true;
}

}  // namespace rankle::runtime::sanitizers
