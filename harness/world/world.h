// The world: actors, objects, the clock and the choices of one schedule.
//
// One actor runs at a time, so nothing here is locked. The running actor announces its next operation or blocks, and
// calls `next`, which says who goes on. Handing over the processor is the runtime's job; the world makes no system
// call.
//
// A run has two phases. During start-up nobody is preempted, and an actor that does something that others could race
// with (`end_startup`) is held. When nobody else can run, the search begins. Start-up has no choices, so all schedules
// share it, and it is run once.
//
// Timers fire when nothing else can run. A busy program also ages, by a microsecond for each step, so that a thread
// that works until another one wakes up does end. And the search may hold a thread up until a timer has fired.
#pragma once

#include <utility>

#include "search/searcher.h"
#include "world/actor.h"
#include "world/heap.h"
#include "world/settings.h"

namespace rankle::world {

using trace::Access;
using trace::kForever;
using trace::Op;
using trace::OpKind;

constexpr int32_t kFirstPid = 5'000'000;  // Above the largest real one, 2^22.

constexpr uint8_t kUndecided = UINT8_MAX;

// Hold-ups are offered so often, and so unevenly, that their picks are numbered apart from an actor's other choices: by
// the actor's step, after a first ordinal for each kind.
constexpr uint32_t kFirstHoldUp = 1U << 31;
constexpr uint32_t kHoldUpsOfAKind = 1U << 29;

// How far into Python's libraries a schedule switches threads. Schedule files store these numbers.
enum class LibraryDepth : uint8_t {
  kCalledByUser,
  kAllButThreading,  // All but the standard library's own means of synchronisation.
  kAll,
};

enum class Ending : uint8_t {
  kRunning,
  kPass,
  kBehindFault,  // A pass: everybody waits for what the injected fault holds up.
  kFinding,
  kLostControl,
  kLeftSchedule,
  kWrongSetUp,
  kRedundant,    // Exhaustive search has seen all that can follow.
  kSuspect,      // A light run passed, but ThreadSanitizer might not let it.
  kNothingRuns,  // These two become another ending once the actors have described their waits.
  kOnlyPolling,
};

struct Outcome {
  Ending ending = Ending::kRunning;
  trace::FindingKind kind = trace::FindingKind::kFailure;
  TextId summary = 0;
  ActorId actor = kNone;
  uint64_t cause = 0;  // Equal for findings that have one cause.
};

// What is put back before each schedule, apart from the tables.
struct Progress {
  Nanos now = 0;
  uint64_t trace_hash = 0;
  uint32_t preemptions = 0;
  uint32_t turns_to_last_preemption = 0;
  bool searching = false;
  bool searcher_on = false;
  bool hold_current = false;
  bool last_step_preempted = false;
  bool kill_pending = false;  // There is a kill fault.
  bool killed_any = false;
  bool signals_are_read = false;
  bool idle = false;               // Time is passing between two steps.
  bool build_ran_program = false;  // See RunOptions::control_builds.
  bool needs_judge = false;        // See Ending::kSuspect.
  uint8_t library_depth = kUndecided;
  ProcessId failed_process = kNone;
  uint32_t held = 0;
  uint32_t live_ranks = 0;
  uint32_t launchers = 0;  // Ranks that are still a shell; see RunOptions::skip_launcher.
  uint32_t live_processes = 0;
  uint32_t stateful_processes = 0;  // See Process::holds_kernel_state.
  int32_t next_pid = kFirstPid;
  uint64_t search_began_at = 0;
  uint64_t epoch = 0;             // Counts changes that a polling loop could be waiting for.
  uint32_t idle_polls = 0;        // The most that one actor has made since the last of them.
  uint64_t journalled_steps = 0;  // Whether this run keeps a journal or not.
  uint32_t busy_steps = 0;        // Since time last passed because everybody waited.
  Nanos last_progress = 0;
  Nanos idle_since = 0;
  Nanos yielding_since = 0;
  uint64_t last_clean_step = 0;  // The last step of the start-up before which no process held kernel state.
  uint32_t parcels = 0;          // Descriptors that have been sent and not received.
  bool script_done = false;
  uint64_t hash_after_script = 0;
  uint32_t turn = 0;  // Position in the script.
  uint32_t turn_steps = 0;
  uint32_t alarms = 0;  // Those that are set.
  uint32_t hold_ups = 0;
  ActorId slow_writer = kNone;  // See World::hold_up_writer.
  uint32_t slow_writes = 0;
  Nanos slow_unlocker_until = 0;  // See World::hold_up_unlocker.
  Nanos delay = 0;                // Of all hold-ups.
  ObjectId io = kNone;            // Waits for descriptors and file locks queue here.
  ObjectId last_object = 0;       // A lock is looked up several times in a row.
  Outcome outcome;
};

using Actors = FixedVector<Actor, trace::kMaxActors>;
using Processes = FixedVector<Process, trace::kMaxProcesses>;
using Objects = FixedVector<Object, search::kMaxObjects>;

using PendingSignals = FixedVector<PendingSignal, 1 << 16>;  // Oldest first.
using Alarms = FixedVector<Alarm, 1 << 14>;                  // In the order of their processes.

struct Checkpoint;
struct Snapshot;

// Called just before the search begins, in the process whose step begins it.
extern void (*before_search)();

// Starts as zeroed memory, with the settings and the order filled in. An actor may change its own record and its
// process's; all else changes through operations.
class World {
 public:
  // Makes the ranks' processes and main threads.
  void start(const search::Knowledge& knowledge);

  // Actors and processes. Those that add one return kNone, and end the schedule, when a table is full.
  ActorId current() const { return scene_.current; }
  Actor& me() { return actors_[scene_.current]; }
  Process& my_process() { return processes_[me().process]; }
  ActorId add_actor(ProcessId process, ActorKind kind);
  ProcessId add_process(ProcessId parent);  // With its main thread.
  void finish_actor(ActorId actor);
  // Whether ending with this wait status is a finding.
  bool is_failure(ProcessId process, int status) const;
  // Finishes its actors and tells its parent. The end of the last rank ends the schedule.
  void finish_process(ProcessId process, int status);
  void reap(ProcessId process) {
    touch(fate_of(process), Access::kWrite);
    processes_[process].state = ProcessState::kReaped;
  }
  // Its end and its reaping write this, and a wait for this one child queues here. So the ends of children commute.
  ObjectId fate_of(ProcessId process) { return object(ObjectKind::kProcess, process, 0); }
  void set_group(ProcessId process, int32_t group) { processes_[process].group = group; }
  void note_real_pid(ProcessId process, int32_t pid) { processes_[process].real_pid = pid; }
  void note_kernel_state(ProcessId process, bool holds) {
    state_.stateful_processes += int{holds} - int{std::exchange(processes_[process].holds_kernel_state, holds)};
  }
  uint32_t& parcels() { return state_.parcels; }
  // The process is the one that the finding is about.
  void note_failure(ProcessId process, int status) {
    processes_[process].status = status;
    state_.failed_process = process;
  }
  void note_killed_by_fault() { my_process().killed_by_fault = state_.killed_any = true; }
  // The current process has left its launcher behind.
  void note_launched() {
    my_process().launched = true;
    me().quiet = 0;
    --state_.launchers;
  }
  void print(std::string_view bytes) {
    journal_.print(bytes);
    processes_[my_process().rank].output_end = journal_.mark().output;
  }
  void note_build_ran_program() { state_.build_ran_program = true; }
  void name_actor(ActorId actor, TextId name) { actors_[actor].name = name; }
  void set_hang(ActorId actor, Hang hang) { actors_[actor].hang = hang; }
  // Makes another actor the current one without a step.
  void lend_turn(ActorId actor) { scene_.current = actor; }
  // The futex on which the actor's kernel thread sleeps.
  uint32_t& baton_of(ActorId actor) {
    return settings_.kernel_threads ? actors_[actor].baton : processes_[actors_[actor].process].baton;
  }
  ProcessId find_process(int32_t pid) const;
  ActorId find_thread(int32_t tid) const;

  // Objects. `scope` is the process whose address `name` is, or kNone.
  ObjectId object(ObjectKind kind, ProcessId scope, uint64_t name) {
    const Object& last = objects_[state_.last_object];
    if (last.name != name || last.scope != scope || last.kind != kind)
      state_.last_object = look_up_or_add(kind, scope, name);
    return state_.last_object;
  }
  ObjectId find_object(ObjectKind kind, ProcessId scope, uint64_t name) const;
  void label(ObjectId object, std::string_view text) { objects_[object].label = journal_.intern(text); }
  void set_symbol(ObjectId object, StackId symbol) { objects_[object].symbol = symbol; }
  // For an object whose holder is not known from `acquire`.
  void set_owner(ObjectId object, ActorId owner) { objects_[object].owner = owner; }
  FileHistory& file(ObjectId object) { return objects_[object].file; }

  Nanos now() const { return state_.now; }
  // The step in progress takes that long. Returns the new time.
  Nanos spend(Nanos time) { return state_.now += time; }

  // Locks. `mode` is kExclusive or kShared. The caller has been picked with a fitting Op::blocked_by.
  uint8_t held(ObjectId lock) const { return scene_.objects[lock].held; }
  void acquire(ObjectId lock, uint8_t mode, ActorId owner);
  void release(ObjectId lock);
  void force_open(ObjectId lock);
  // All who wait for a robust mutex queue here, since the end of any holder must wake them.
  ObjectId robust_queue() { return object(ObjectKind::kOther, kNone, trace::hash_text("robust mutexes")); }
  void abandon_robust_locks(ActorId actor);

  // The current actor does one of these three and then calls `next`.
  void announce(const Op& op);
  // The same, but the actor is also picked when the deadline passes, with Actor::wake saying so.
  void announce_until(const Op& op, Nanos deadline);
  // `object` may be kNone. The actor's next step is a kResume that reads the object.
  void block(ObjectId object, Nanos deadline, Timer timer, uint64_t site);

  // Takes a step, and returns who takes it. kNone: the schedule is over, and the outcome says why.
  ActorId next();
  // `announce` and `next` in one, for the common case that nobody is switched to at a minor operation. If it returns
  // false, no step was taken.
  bool take_minor_step(const Op& op) {
    if (!state_.searcher_on || !state_.script_done || (state_.busy_steps + 1) % kStepsPerTick == 0) return false;
    if (scene_.step >= settings_.max_steps || taken_.turns.empty() || over()) return false;
    if (op.blocked_by != 0 && (held(op.object) & op.blocked_by) != 0) return false;
    if (!searcher_.passes_over(scene_, op)) return false;
    scene_.actors[current()].op = op;
    ++state_.busy_steps;
    ++taken_.turns.back().steps;
    count_step(current(), op.kind);
    return true;
  }
  // Holds the current actor at its next announcement, if the search has not begun and the actor is not quiet.
  void end_startup();
  // Whether what this process does to files and channels could race with another process or a kill.
  bool has_company() const { return state_.live_processes > 1 || state_.kill_pending; }
  // Whether a yield at this moment should wait for the others. The first few in a row are only scheduling points.
  bool yield_must_wait();

  void wake(ActorId actor, Wake reason = Wake::kWoken);
  // Ends its wait, even one for a lock, so that it can handle a signal.
  void interrupt(ActorId actor);
  bool wake_one(ObjectId object);  // Which waiter is a choice.
  uint32_t wake_all(ObjectId object);
  uint32_t wake_interested(ObjectId object, uint64_t interests, uint32_t most = UINT32_MAX);
  // Calls `act` with up to `most` of the waiters that `fit`. Which of them is a choice. Returns how many.
  template <class Fits, class Act>
  uint32_t for_some_waiters(ObjectId object, uint32_t most, const Fits& fits, const Act& act);
  // The waiter goes on waiting, but for another word.
  void requeue(ActorId waiter, ObjectId object, uint64_t address);

  // Adds an object to what the step in progress touches. Exhaustive search relies on all of them being told.
  void touch(ObjectId object, Access access) {
    if (state_.searcher_on) searcher_.on_touch(scene_, object, access);
  }
  // The step in progress commutes with no step of this process, as a fork does, which copies all that they change.
  void touch_whole_process(ProcessId process) {
    if (state_.searcher_on) searcher_.on_process_end(scene_, process, false);
  }
  // Adds a result to the trace hash, so that a run that differs is noticed.
  void observe(uint64_t value) { state_.trace_hash = trace::mix(state_.trace_hash, value); }
  // A number below `alternatives`; 0 during start-up.
  uint32_t choose(trace::ChoiceKind kind, uint32_t alternatives);
  // For how long the current actor, which has just been picked, must first stand still. Mostly 0.
  Nanos hold_up() { return timers_.empty() && state_.alarms == 0 ? 0 : choose_hold_up(); }
  // The same before a change to a file. The search may pick one writer that is late to open a file, and then leaves it
  // empty for a moment. Builds are quick meanwhile, so that one of them can read it.
  Nanos hold_up_writer(bool opens);
  // The same after a file lock was given up, for long enough that one who polls for it can take it and finish a build.
  Nanos hold_up_unlocker();
  bool builds_are_quick() const { return state_.slow_writer != kNone || state_.now < state_.slow_unlocker_until; }
  // It holds for all of a schedule, from the beginning of the search.
  LibraryDepth library_depth();
  // Whether all schedules are being run, so that nothing may be left to a share of them.
  bool is_proving() const { return order_.strategy == search::Strategy::kExhaustive && state_.searcher_on; }
  // Whether a detailed run keeps the present step. Further rounds of a polling loop would only push its history out.
  bool is_journalled() const { return state_.idle_polls <= kJournalledPolls; }
  // Something changed that a polling loop could be waiting for.
  void note_progress() {
    ++state_.epoch;
    state_.idle_polls = 0;
    state_.last_progress = state_.idle_since = state_.yielding_since = state_.now;
  }

  // Signals. Returns whether the signal ends the process, which the caller must then do. `thread` may be kNone.
  bool send_signal(ProcessId process, ActorId thread, const Signal& signal);
  // The same for a sender that cannot end a process, such as a timer. The process then ends itself.
  void force_signal(ProcessId process, ActorId thread, const Signal& signal);
  // One of these that is pending for the current actor or its process. Its number is 0 if there is none.
  Signal take_signal(SignalSet among);
  // For one thread, or with kNone for the process and all of its threads.
  void discard_signals(ProcessId process, ActorId thread, SignalSet which);
  bool has_signal() const {
    const Actor& actor = actors_[scene_.current];
    return ((actor.signals_pending | processes_[actor.process].signals_pending) & ~actor.signals_blocked) != 0;
  }
  // From now on, a signal that stays pending wakes those who wait for descriptors.
  void note_signals_are_read() { state_.signals_are_read = true; }

  // Alarms of the current process. A pointer holds until the next of them is added or removed.
  Alarm* add_alarm(const Alarm& alarm);  // Null if there are too many.
  Alarm* find_alarm(int32_t id);         // Null if there is none.
  void set_alarm(Alarm& alarm, Nanos at, Nanos interval);
  // Removes the process's alarms with ids in this range.
  void remove_alarms(ProcessId process, int32_t first, int32_t last = INT32_MAX);
  const Alarms& alarms() const { return alarms_; }
  Nanos next_alarm() const;  // Of any process.

  // The first ending stands.
  void end(Ending ending, std::string_view summary = {});
  void end_with_finding(trace::FindingKind kind, std::string_view summary, uint64_t cause);
  // Whether the schedule goes on past this race, which is suppressed or has been reported.
  bool goes_past(trace::FindingKind kind, uint64_t cause) const;
  bool& needs_judge() { return state_.needs_judge; }
  bool over() const { return state_.outcome.ending != Ending::kRunning; }
  // Turns kNothingRuns or kOnlyPolling into a verdict, from the kWait and kBlocker notes and each Actor::hang.
  void judge_hang();
  // Called once when the schedule is over.
  void conclude();

  void save(Checkpoint& checkpoint) const;
  // The checkpoint lies in the start-up, so every schedule has passed it.
  void restore(const Checkpoint& checkpoint);
  void save(Snapshot& snapshot) const;
  void restore(const Snapshot& snapshot);
  // Whether a fork of each process would be a copy of the program, once their files and shared memory are put back.
  bool can_freeze() const;
  // Whether the steps so far are those of the script, as far as its position shows.
  bool follows_script() const;

  const Progress& state() const { return state_; }
  const Settings& settings() const { return settings_; }
  const Order& order() const { return order_; }
  const Script& taken() const { return taken_; }
  const search::Scene& scene() const { return scene_; }
  const Actors& actors() const { return actors_; }
  const Processes& processes() const { return processes_; }
  const Objects& objects() const { return objects_; }

  // For whoever runs schedules, between two of them.
  Settings& set_up() { return settings_; }
  Order& next_order() { return order_; }

  // Parts that keep rules of their own.
  search::Searcher& searcher() { return searcher_; }
  const search::Searcher& searcher() const { return searcher_; }
  Journal& journal() { return journal_; }
  const Journal& journal() const { return journal_; }
  // Alarms that a computation has outlasted in some schedule, by names that the runtime gives them.
  FixedVector<uint64_t, 256>& outlasted_alarms() { return outlasted_alarms_; }
  Heap& heap() { return heap_; }
  const Heap& heap() const { return heap_; }

 private:
  friend struct Checkpoint;
  static constexpr uint32_t kBuckets = 1 << 18;
  static constexpr uint32_t kStepsPerTick = 1024;
  static constexpr uint32_t kJournalledPolls = 24;
  using Timers = FixedVector<ActorId, trace::kMaxActors>;

  ObjectId look_up_or_add(ObjectKind kind, ProcessId scope, uint64_t name);
  void make_runnable(ActorId actor);
  void remove_runnable(ActorId actor);
  void enqueue(ObjectId object, ActorId actor);
  void dequeue(ActorId actor);
  void wait_at_gate(ActorId actor);
  void open_gate(ObjectId lock);

  ActorId pick();
  ActorId pick_from_script();
  ActorId pick_from_pool();
  bool returns_from_giving_way(ActorId actor) const {
    return scene_.actors[actor].op.kind == OpKind::kResume && actors_[actor].timer == Timer::kFairness;
  }
  ActorId pick_without_preempting();
  void begin_search();
  void start_searcher();
  void take_step(ActorId actor);
  void count_step(ActorId actor, OpKind kind) {
    observe(uint64_t{actor} << 8 | static_cast<uint8_t>(kind));
    ++actors_[actor].streak;
    ++actors_[actor].steps;
    ++scene_.step;
    state_.journalled_steps += is_journalled() ? 1 : 0;
  }

  void start_timer(ActorId actor, Nanos deadline, Timer timer);
  void stop_timer(ActorId actor);
  void sift_timer(uint32_t slot);
  bool pass_time();
  void age();
  void fire_timers();
  void fire_alarms();
  void count_poll(Actor& actor);
  Nanos stretched(Nanos deadline);
  Nanos earliest_deadline(bool (*counts)(const Actor&, uint64_t epoch)) const;
  bool is_clean() const;
  void forget_objects_from(ObjectId first);
  void copy_tables(const Checkpoint& checkpoint);
  void hold(ActorId actor);
  void mark_cycles();

  // The script's alternative for this choice, or else the one that `search` gives.
  template <class Search>
  uint32_t decide(trace::Pick pick, uint32_t alternatives, const Search& search) {
    const trace::Pick* scripted = find_scripted(pick);
    pick.value = scripted != nullptr ? std::min(scripted->value, alternatives - 1) : state_.searcher_on ? search() : 0;
    if (pick.value != 0) record(pick);
    return pick.value;
  }
  const trace::Pick* find_scripted(const trace::Pick& pick) const;
  void record(const trace::Pick& pick);
  bool is_in_share(uint64_t one_in, std::string_view purpose) const;

  Nanos choose_hold_up();
  uint32_t hold_up_in_proof(bool for_poll);
  bool decide_if_slow(trace::ChoiceKind kind, uint32_t first_ordinal, std::string_view purpose);
  void note_deadline(Nanos deadline);

  void tell_parent(const Process& child);
  bool accepts(ActorId actor, int signal) const;
  ActorId choose_taker(ProcessId process, int signal);
  SignalSet& pending_of(ProcessId process, ActorId thread);
  void make_pending(const PendingSignal& signal);

  Progress state_;
  Settings settings_;
  search::Scene scene_;
  Actors actors_;
  Processes processes_;
  Objects objects_;
  PendingSignals signals_;
  Alarms alarms_;
  FixedVector<uint64_t, 256> outlasted_alarms_;
  Order order_;
  Script taken_;  // The choices of this schedule.
  search::Searcher searcher_;
  Journal journal_;
  Heap heap_;
  const search::Knowledge* knowledge_;
  Timers timers_;               // A heap by deadline.
  ObjectId buckets_[kBuckets];  // An object's id plus 1.
};

template <class Fits, class Act>
uint32_t World::for_some_waiters(ObjectId object, uint32_t most, const Fits& fits, const Act& act) {
  touch(object, Access::kWrite);
  uint32_t fitting = 0;
  for (ActorId id = objects_[object].first; id != kNone; id = actors_[id].next) {
    fitting += (actors_[id].fits = fits(actors_[id])) ? 1 : 0;
  }
  const uint32_t count = std::min(most, fitting);
  for (uint32_t done = 0; done < count; ++done) {
    uint32_t skips = count < fitting ? choose(trace::ChoiceKind::kWaiter, fitting - done) : 0;
    ActorId id = objects_[object].first;
    while (!actors_[id].fits || skips-- > 0) id = actors_[id].next;
    actors_[id].fits = false;
    act(id);
  }
  return count;
}

// The world at the moment from which schedules are forked.
struct Checkpoint {
  Progress state;
  Journal::Mark journal;
  search::Scene scene;
  Actors actors;
  Processes processes;
  Objects objects;
  World::Timers timers;
  PendingSignals signals;
  Alarms alarms;
  Heap heap;
};

// The world at a later step, which the last schedule need not have passed.
struct Snapshot {
  // Whether a script's pick would have been taken by now. In doubt it is.
  bool is_past(const trace::Pick& pick) const;

  Script taken;
  Journal::Copy journal;
  Checkpoint tables;
};

}  // namespace rankle::world
