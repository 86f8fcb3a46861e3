#include "runtime/adapters/python/gil.h"

#include <pthread.h>

#include "runtime/adapters/python/objects.h"
#include "runtime/adapters/python/origin.h"
#include "runtime/adapters/python/tracing.h"
#include "runtime/core/hooks.h"
#include "runtime/core/spin/spin.h"

namespace rankle::runtime::python {

bool (*on_sync_call)(SyncCall call, void* object, void* mutex, int& answer);
bool (*before_step)(const Op* op);

namespace {

// CPython's struct _gil_runtime_state.
struct Gil {
  uint64_t interval;
  void* last_holder;
  int locked;
  uint64_t switch_number;
  pthread_cond_t condition;
  pthread_mutex_t mutex;
  pthread_cond_t switch_condition;
  pthread_mutex_t switch_mutex;
};

constexpr uint32_t kSpinStride = 64;  // A library that may be spinning gets a step at one switch in this many.

struct State {
  Gil* gil;
  void* last_mutex;
  const void* holder;  // A thread pointer, which unlike an actor stays the same across fork().
  const void* dropper;
  uint64_t dropped_at;  // The step.
  uint64_t touched_at;
  uint32_t passed_over;
  uint32_t teardown_calls;
  bool shares_memory;
  bool changed_process;  // The holder has, since its last switch point: its umask, for example.
  int32_t pid;           // Whose lock `object` is.
  ObjectId object;
} state;

const void* this_thread() { return __builtin_thread_pointer(); }

ObjectId gil_object() {
  world::World& world = the_world();
  if (state.pid != world.my_process().pid) {
    state.pid = world.my_process().pid;
    // Not a mutex, whose release lets in only a few waiters and counts on them to release it in turn.
    state.object = world.object(ObjectKind::kOther, world.me().process, reinterpret_cast<uintptr_t>(state.gil));
    world.label(state.object, "GIL");
  }
  return state.object;
}

// Any Python code may touch any Python object, so all steps that run some conflict.
void touch_heap() {
  world::World& world = the_world();
  if (state.touched_at == world.scene().step) return;
  state.touched_at = world.scene().step;
  world.touch(gil_object(), Access::kWrite);
  if (state.shares_memory) world.touch(world.object(ObjectKind::kMemory, kNone, 0), Access::kWrite);
}

void step_for_gil(OpKind kind, bool minor, const char* call) {
  const uint64_t site = site_of(Frame::innermost(live_thread_state()));
  step({.kind = kind, .blocked_by = world::kExclusive, .minor = minor, .object = gil_object(), .site = site}, call);
}

void ask_for_gil() {
  const ThreadState* thread = live_thread_state();
  if (thread == nullptr) return;
  if (const size_t offset = interpreter.layout->eval_breaker; offset != 0) {
    const void* shared = field<void*>(thread, kThreadInterpreter);
    field<int>(shared, offset) = field<int>(shared, offset + sizeof(int)) = 1;
  } else {
    field<uintptr_t>(thread, kThreadEvalBreaker) |= 1;
  }
}

void on_taken() {
  state.holder = this_thread();
  touch_heap();
  const ThreadState* thread = live_thread_state();
  if (interpreter.is_finalizing() == 0 && has_rivals(thread) && !renew_after_entry(thread, ask_for_gil)) ask_for_gil();
}

void on_dropped() {
  world::World& world = the_world();
  touch_heap();
  if (world.held(gil_object()) != 0) world.release(gil_object());
  state.holder = nullptr;
  state.dropper = this_thread();
  state.dropped_at = world.scene().step;
}

// The thread wants the GIL back. If it took a step without it, that was its scheduling point.
void before_taking() {
  if (state.dropper != this_thread() || state.dropped_at != the_world().scene().step) return;
  const ThreadState* thread = live_thread_state();
  if (!has_rivals(thread)) return;
  // No other thread could run at the change itself, so this is the point that the strategies must be able to aim at.
  if (std::exchange(state.changed_process, false)) return step_for_gil(OpKind::kLock, false, "Python");
  const Switch kind = switch_at(Frame::innermost(thread));
  const uint32_t passed_over = kind == Switch::kNever ? ++state.passed_over : 0;
  if (kind == Switch::kNever &&
      (!spin::is_suspected(spin::Lap::kPassedOver, passed_over) || passed_over % kSpinStride != 0))
    return;
  step_for_gil(OpKind::kProceed,
               kind == Switch::kMinor && !spin::is_suspected(spin::Lap::kMinorStep, the_world().me().streak), "Python");
  state.passed_over = passed_over;
}

bool on_gil_call(SyncCall call, void* object, void* /*mutex*/, int& answer) {
  Gil& gil = *state.gil;
  if (object < &gil.condition || object > &gil.switch_mutex) return false;
  if (object == &gil.mutex && call == SyncCall::kLock) {
    if (state.holder == nullptr) before_taking();
  } else if (object == &gil.mutex && call == SyncCall::kUnlock) {
    if (gil.locked == 0 && state.holder != nullptr) on_dropped();
    if (gil.locked != 0 && (state.holder == nullptr || state.holder == this_thread())) on_taken();
  } else if (object == &gil.condition && call == SyncCall::kWait) {
    step_for_gil(OpKind::kLock, true, "take_gil");
  }
  answer = 0;
  return true;
}

// The interpreter's own locks, and threading.Lock, are semaphores. Only the GIL's holder takes them without waiting.
bool is_private_to_interpreter(const Op& op) {
  if (op.blocked_by != 0 || !interpreter.holds(op.site)) return false;
  if (op.object == kNone) return op.kind == OpKind::kProceed;  // The point after a release.
  const world::Object& object = the_world().objects()[op.object];
  return object.kind == ObjectKind::kSemaphore && object.scope != kNone;
}

// The destructors of a large library take tens of thousands of locks that nobody else wants. As steps they would draw
// the search's preemptions and faults away from the program.
bool is_lone_teardown(const Op& op) {
  const world::World& world = the_world();
  if (interpreter.is_finalizing() == 0 || ++state.teardown_calls % spin::most(spin::Lap::kMinorStep) == 0) return false;
  const bool locks = (op.kind == OpKind::kLock || op.kind == OpKind::kUnlock) && op.object != kNone &&
                     world.objects()[op.object].scope != kNone && (world.held(op.object) & op.blocked_by) == 0;
  if (!locks && (op.kind != OpKind::kProceed || op.object != kNone)) return false;
  const ProcessId process = world.actors()[world.current()].process;
  return std::none_of(world.scene().runnable.begin(), world.scene().runnable.end(), [&](ActorId other) {
    return other != world.current() && world.actors()[other].process == process && world.scene().can_run(other);
  });
}

bool prepare_step(const Op* op) {
  world::World& world = the_world();
  if (op != nullptr && is_lone_teardown(*op)) return false;
  if (state.holder == this_thread()) {
    if (op != nullptr && is_private_to_interpreter(*op)) return false;
    if (op != nullptr && starts_python_thread(*op)) {
      name_new_thread(Frame::innermost(live_thread_state()));
      ask_for_gil();
    }
    state.changed_process |= op != nullptr && op->kind == OpKind::kFile && op->object == world.my_process().events &&
                             !world.settings().first_edition();
    // The world hears of the GIL only now that another thread may run.
    touch_heap();
    if (world.held(gil_object()) == 0) world.acquire(gil_object(), world::kExclusive, world.current());
  }
  state.passed_over = 0;
  keep_quiet_in_import(Frame::innermost(live_thread_state()));
  return true;
}

// Dropping the GIL locks its mutex and signals its condition.
bool look_for_gil(SyncCall call, void* object, void* /*mutex*/, int& /*answer*/) {
  if (call == SyncCall::kLock) state.last_mutex = object;
  if (call == SyncCall::kSignal && state.gil == nullptr) {
    auto* gil = reinterpret_cast<Gil*>(static_cast<char*>(object) - offsetof(Gil, condition));
    if (state.last_mutex == &gil->mutex) state.gil = gil;
  }
  return false;
}

}  // namespace

void take_over_gil() {
  const Quiet quiet;
  on_sync_call = look_for_gil;
  interpreter.restore_thread(interpreter.save_thread());
  if (state.gil == nullptr) lose_control(Text<>("rankle cannot find the GIL of Python ", interpreter.version));
  state.holder = this_thread();
  on_sync_call = on_gil_call;
  before_step = prepare_step;
}

void note_shared_memory() {
  state.shares_memory = true;
  if (state.gil != nullptr) ask_for_gil();
}

bool is_gil_free() { return state.gil != nullptr && state.gil->locked == 0; }

bool has_rivals(const ThreadState* thread) {
  return thread != nullptr && (state.shares_memory || has_other_threads(thread));
}

bool has_other_threads(const ThreadState* thread) {
  return field<void*>(thread, kThreadPrevious) != nullptr || field<void*>(thread, kThreadNext) != nullptr;
}

const ThreadState* live_thread_state() {
  if (!interpreter.is_set_up || (interpreter.is_finalizing() != 0 && state.holder != this_thread())) return nullptr;
  return interpreter.this_thread();
}

AddressRange running_bytecode() {
  const Frame frame = Frame::innermost(live_thread_state());
  return frame ? frame.bytecode() : AddressRange();
}

}  // namespace rankle::runtime::python
