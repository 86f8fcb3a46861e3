// Objects: finding them by name, locking them, and queueing on them.
#include "world/text.h"
#include "world/world.h"

namespace rankle::world {
namespace {

// A release of a mutex lets this many of its oldest waiters compete, so that its cost does not grow with their number.
constexpr uint32_t kContenders = 8;

uint64_t key_of(ObjectKind kind, ProcessId scope, uint64_t name) {
  return trace::mix(uint64_t{scope} << 48 ^ static_cast<uint64_t>(kind) << 40, name);
}

}  // namespace

ObjectId World::find_object(ObjectKind kind, ProcessId scope, uint64_t name) const {
  ObjectId id = buckets_[key_of(kind, scope, name) % kBuckets] - 1;
  while (id != kNone && (objects_[id].name != name || objects_[id].scope != scope || objects_[id].kind != kind)) {
    id = objects_[id].chain;
  }
  return id;
}

ObjectId World::look_up_or_add(ObjectKind kind, ProcessId scope, uint64_t name) {
  if (const ObjectId known = find_object(kind, scope, name); known != kNone) return known;
  if (objects_.full()) {
    end(Ending::kLostControl, Text("the program used more than ", search::kMaxObjects, " locks and files"));
    return state_.io;
  }
  const uint64_t key = key_of(kind, scope, name);
  ObjectId& bucket = buckets_[key % kBuckets];
  objects_.push_back({.kind = kind, .scope = scope, .name = name, .chain = bucket - 1});
  scene_.objects.push_back({.key = key});
  bucket = objects_.size();
  return bucket - 1;
}

void World::acquire(ObjectId lock, uint8_t mode, ActorId owner) {
  touch(lock, mode == kShared ? Access::kRead : Access::kWrite);
  scene_.objects[lock].held = mode;
  objects_[lock].owner = owner;
  ++objects_[lock].count;
}

void World::release(ObjectId lock) {
  if (objects_[lock].count > 1) {
    touch(lock, held(lock) == kShared ? Access::kRead : Access::kWrite);
    --objects_[lock].count;
  } else {
    force_open(lock);
  }
}

void World::force_open(ObjectId lock) {
  touch(lock, held(lock) == kShared ? Access::kRead : Access::kWrite);
  scene_.objects[lock].held = 0;
  objects_[lock].owner = kNone;
  objects_[lock].count = 0;
  if (objects_[lock].first != kNone) open_gate(lock);
}

void World::abandon_robust_locks(ActorId actor) {
  if (actors_[actor].robust_locks == 0) return;
  actors_[actor].robust_locks = 0;
  ++actors_[actor].tenure;
  wake_all(robust_queue());
}

void World::wait_at_gate(ActorId actor) {
  remove_runnable(actor);
  scene_.actors[actor].at_gate = true;
  actors_[actor].since = state_.now;
  enqueue(scene_.actors[actor].op.object, actor);
}

void World::open_gate(ObjectId lock) {
  const bool all = objects_[lock].kind != ObjectKind::kMutex || order_.strategy == search::Strategy::kExhaustive;
  for (uint32_t n = 0; (all || n < kContenders) && objects_[lock].first != kNone; ++n) {
    const ActorId actor = objects_[lock].first;
    dequeue(actor);
    make_runnable(actor);
  }
}

void World::enqueue(ObjectId id, ActorId actor) {
  Object& queue = objects_[id];
  actors_[actor].queue = id;
  actors_[actor].previous = queue.last;
  actors_[actor].next = kNone;
  (queue.last == kNone ? queue.first : actors_[queue.last].next) = actor;
  queue.last = actor;
  ++queue.waiters;
}

void World::dequeue(ActorId id) {
  Actor& actor = actors_[id];
  if (actor.queue == kNone) return;
  Object& queue = objects_[actor.queue];
  (actor.previous == kNone ? queue.first : actors_[actor.previous].next) = actor.next;
  (actor.next == kNone ? queue.last : actors_[actor.next].previous) = actor.previous;
  --queue.waiters;
  actor.queue = kNone;
}

void World::wake(ActorId id, Wake reason) {
  Actor& actor = actors_[id];
  if (actor.state != ActorState::kBlocked) return;
  dequeue(id);
  stop_timer(id);
  actor.state = ActorState::kReady;
  actor.wake = reason;
  make_runnable(id);
  // A thread that a library started in the background has been given work.
  const bool given_work = reason == Wake::kWoken && actor.kind == ActorKind::kThread && actor.process == me().process;
  if (!state_.searching && given_work && me().quiet == 0 && actor.quiet == 0 && !me().settling) begin_search();
}

void World::interrupt(ActorId id) {
  if (actors_[id].state == ActorState::kBlocked) return wake(id, Wake::kInterrupted);
  if (actors_[id].state == ActorState::kFinished) return;
  scene_.actors[id].op.blocked_by = 0;
  if (!scene_.actors[id].at_gate) return;
  dequeue(id);
  make_runnable(id);
}

bool World::wake_one(ObjectId id) {
  touch(id, Access::kWrite);
  ActorId waiter = objects_[id].first;
  if (waiter == kNone) return false;
  for (uint32_t n = choose(trace::ChoiceKind::kWaiter, objects_[id].waiters); n > 0; --n) waiter = actors_[waiter].next;
  wake(waiter);
  return true;
}

uint32_t World::wake_all(ObjectId id) { return wake_interested(id, ~uint64_t{0}); }

uint32_t World::wake_interested(ObjectId id, uint64_t interests, uint32_t most) {
  // Wakes of descriptors commute among themselves; the channel or file has its own object.
  touch(id, id == state_.io ? Access::kRead : Access::kWrite);
  uint32_t woken = 0;
  for (ActorId waiter = objects_[id].first; waiter != kNone && woken < most;) {
    const ActorId following = actors_[waiter].next;
    if ((actors_[waiter].interests & interests) != 0) {
      wake(waiter);
      ++woken;
    }
    waiter = following;
  }
  return woken;
}

void World::requeue(ActorId waiter, ObjectId object, uint64_t address) {
  touch(object, Access::kWrite);
  dequeue(waiter);
  enqueue(object, waiter);
  scene_.actors[waiter].op.object = object;
  actors_[waiter].address = address;
}

}  // namespace rankle::world
