#include "tests/search/toy.h"

#include <sys/mman.h>

#include <array>
#include <utility>

namespace rankle::toy {
namespace {

using trace::Access;
using trace::ActorId;
using trace::kNone;
using trace::mix;
using trace::OpKind;
using world::Ending;
using world::ObjectKind;

struct Thread {
  int body = 0;
  int next = -1;  // -1 until it has started.
  int seen = 0;
  uint64_t history = 0;
  uint32_t locks = 0;
  bool waiting = false;
  std::vector<ActorId> children;
};

// A pick or a value choice of a run, with what else it could have been.
struct Fork {
  ActorId actor;
  std::vector<ActorId> others;
  uint32_t ordinal = kNone;  // Of a value choice.
  uint32_t value = 0;
  uint32_t alternatives = 0;
};

}  // namespace

std::shared_ptr<void> map_zeroed(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return {memory, [bytes](void* mapped) { munmap(mapped, bytes); }};
}

class Machine::State {
 public:
  State(Program program, search::Strategy strategy, uint64_t seed, std::shared_ptr<search::Knowledge> shared)
      : knowledge(std::move(shared)), program_(std::move(program)) {
    for (const Body& each : program_.bodies) {
      for (const Instruction& instruction : each) {
        const bool exits = instruction.what == Do::kExit || instruction.what == Do::kMayDie;
        may_cut_off_ |= exits && program_.ranks == 1;
      }
    }
    world.set_up().seed = seed;
    world.set_up().ranks = program_.ranks;
    world.set_up().max_steps = 10'000'000;
    world.next_order().strategy = strategy;
    world.start(*knowledge);
    world.save(*checkpoint_);
  }

  explorer::Run run(world::Mode mode, const trace::Choices& script) {
    ++runs;
    world.restore(*checkpoint_);
    world.next_order().mode = mode;
    world.next_order().pooled_turns = script.pooled_turns;
    world.next_order().script.turns.assign(script.turns);
    auto& picks = world.next_order().script.picks;
    picks.assign(script.picks);
    std::sort(picks.begin(), picks.end(), [](const auto& a, const auto& b) {
      return std::pair(a.actor, a.ordinal) < std::pair(b.actor, b.ordinal);
    });
    variables_ = {};
    exits_ = 0;
    threads_.clear();
    steps.clear();
    forks.clear();
    for (uint32_t rank = 0; rank < program_.ranks; ++rank) threads_.push_back({.body = static_cast<int>(rank)});
    while (take_step()) {
    }
    world.judge_hang();
    world.conclude();
    explorer::Run run = explorer::outcome_of(world);
    run.choices = explorer::choices_of(world);
    return run;
  }

  uint64_t outcome() const {
    uint64_t hash = mix(1, static_cast<uint64_t>(world.state().outcome.ending));
    // How far the exit that ends a passing run lets the others get is no part of its outcome.
    if (may_cut_off_ && world.state().outcome.ending == Ending::kPass) return hash + exits_;
    for (const int value : variables_) hash = mix(hash, value);
    for (ActorId id = 0; id < threads_.size(); ++id)
      hash += mix(world.scene().actors[id].lineage, threads_[id].history);
    return hash;
  }

  std::shared_ptr<world::World> memory = zeroed<world::World>();
  std::shared_ptr<search::Knowledge> knowledge;
  world::World& world = *memory;
  std::vector<Instruction> steps;
  std::vector<Fork> forks;
  bool keeps_forks = false;
  uint64_t runs = 0;

 private:
  Thread& me() { return threads_[world.current()]; }
  const Body& body() { return program_.bodies[me().body]; }
  trace::ObjectId variable(int name) { return world.object(ObjectKind::kMemory, kNone, name); }
  trace::ObjectId lock(int name) { return world.object(ObjectKind::kRwLock, kNone, name); }
  void see(int value) { me().history = mix(me().history + 1, me().seen = value); }

  bool take_step() {
    const ActorId previous = world.current();
    const ActorId actor = world.next();
    if (actor == kNone) return false;
    world.lend_turn(previous);
    const bool forced = std::exchange(world.me().quiet, 0) > 0 && actor == previous;
    world.lend_turn(actor);
    if (keeps_forks && world.state().searching) {
      forks.push_back({actor, {}});
      for (ActorId other = 0; other < threads_.size() && !forced; ++other) {
        if (other != actor && world.scene().can_run(other)) forks.back().others.push_back(other);
      }
    }
    const bool plain = me().next < 0 || (std::exchange(me().waiting, false) && body()[me().next].what != Do::kAwait);
    steps.push_back(plain ? Instruction{Do::kProceed} : body()[me().next]);
    note_choices([&] { execute(steps.back()); });
    if (!world.over() && world.me().state == world::ActorState::kReady) announce_next();
    return true;
  }

  template <class Function>
  void note_choices(const Function& function) {
    const uint32_t ordinal = world.me().choices;
    const uint32_t picks = world.taken().picks.size();
    function();
    if (!keeps_forks || world.me().choices == ordinal) return;
    const uint32_t value = world.taken().picks.size() > picks ? world.taken().picks.back().value : 0;
    forks.push_back({world.current(), {}, ordinal, value, alternatives_});
  }

  void announce_next() {
    while (++me().next < std::ssize(body())) {
      const Instruction& next = body()[me().next];
      if (next.what == Do::kSkipIf) {
        if (me().seen == next.a) me().next += next.b;
      } else if (next.what == Do::kFailIf) {
        if (me().seen == next.a) return world.end_with_finding(trace::FindingKind::kFailure, "failed", site());
      } else {
        trace::Op op = op_of(next);
        op.site = next.what == Do::kSpawn ? next.a : site();  // As if equal threads were started in a loop.
        world.end_startup();
        return world.announce(op);
      }
    }
    if (world.my_process().threads == 1) return world.finish_process(world.me().process, 0);
    world.finish_actor(world.current());
  }

  uint64_t site() { return uint64_t{1} + me().body * 100'000 + me().next; }

  trace::Op op_of(const Instruction& next) {
    constexpr uint8_t kAny = world::kExclusive | world::kShared;
    switch (next.what) {
      case Do::kLoad:
      case Do::kCopy:
        return {.kind = OpKind::kAtomic, .access = Access::kRead, .object = variable(next.a)};
      case Do::kStore:
      case Do::kStoreSeen:
      case Do::kAdd:
      case Do::kWait:
      case Do::kWakeOne:
      case Do::kWakeAll:
      case Do::kAwait:
      case Do::kPost:
        return {.kind = OpKind::kAtomic, .object = variable(next.a)};
      case Do::kLock:
        return {.kind = OpKind::kLock, .blocked_by = kAny, .object = lock(next.a)};
      case Do::kReadLock:
        return {
            .kind = OpKind::kLock, .access = Access::kRead, .blocked_by = world::kExclusive, .object = lock(next.a)};
      case Do::kTryLock:
        return {.kind = OpKind::kTryLock, .object = lock(next.a)};
      case Do::kUnlock:
        return {OpKind::kUnlock, Access::kRead, 0, true, lock(next.a)};
      case Do::kJoin:
        if (next.a >= std::ssize(me().children)) return {.minor = true};
        return {OpKind::kJoin, Access::kRead, kAny, false, world.actors()[me().children[next.a]].life};
      case Do::kSpawn:
        return {.kind = OpKind::kSpawn};
      case Do::kSwitch:
        return {};
      default:
        return {.minor = true};
    }
  }

  void take(int name, uint8_t mode) {
    world.acquire(lock(name), mode, world.current());
    me().locks |= 1U << name;
  }

  void block(trace::ObjectId object, trace::Nanos deadline) {
    me().waiting = true;
    world.block(object, deadline, world::Timer::kSleep, site());
  }

  void execute(Instruction instruction) {
    const auto [what, a, b] = instruction;
    switch (what) {
      case Do::kLoad:
        return see(variables_[a]);
      case Do::kStore:
      case Do::kStoreSeen:
        variables_[a] = b + (what == Do::kStoreSeen ? me().seen : 0);
        return;
      case Do::kAdd:
        return see(std::exchange(variables_[a], variables_[a] + b));
      case Do::kCopy:
        world.touch(variable(b), Access::kWrite);
        variables_[b] = variables_[a];
        return;
      case Do::kLock:
      case Do::kReadLock:
        return take(a, what == Do::kLock ? world::kExclusive : world::kShared);
      case Do::kTryLock:
        see(world.held(lock(a)) == 0 ? 1 : 0);
        if (me().seen == 1) take(a, world::kExclusive);
        return;
      case Do::kUnlock:
        if ((me().locks >> a & 1) != 0) world.release(lock(a));
        me().locks &= ~(1U << a);
        return;
      case Do::kWait:
        if (variables_[a] == b) block(variable(a), trace::kForever);
        return;
      case Do::kWakeOne:
        variables_[a] += b;
        alternatives_ = world.objects()[variable(a)].waiters;
        world.wake_one(variable(a));
        return;
      case Do::kWakeAll:
        variables_[a] += b;
        world.wake_all(variable(a));
        return;
      case Do::kAwait:
        world.touch(variable(a), Access::kRead);
        if (variables_[a] == b) block(world.state().io, trace::kForever);
        return;
      case Do::kPost:
        variables_[a] += b;
        world.wake_all(world.state().io);
        return;
      case Do::kSleep:
        return block(kNone, world.now() + a * trace::kMillisecond);
      case Do::kSpawn:
        me().children.push_back(world.add_actor(world.me().process, world::ActorKind::kThread));
        threads_.push_back({.body = a});
        return;
      case Do::kChoose:
        return see(static_cast<int>(world.choose(trace::ChoiceKind::kGpuRule, alternatives_ = a)));
      case Do::kMayDie:
        if (world.choose(trace::ChoiceKind::kKill, alternatives_ = 2) == 0) return;
        see(-me().next);
        [[fallthrough]];
      case Do::kExit:
        exits_ += mix(world.scene().actors[world.current()].lineage, me().history);
        return world.finish_process(world.me().process, 0);
      case Do::kQuiet:
        world.me().quiet = 1;
        return;
      default:
        return;
    }
  }

  Program program_;
  std::shared_ptr<world::Checkpoint> checkpoint_ = zeroed<world::Checkpoint>();
  std::array<int, 16> variables_{};
  std::vector<Thread> threads_;
  bool may_cut_off_ = false;   // There is one process, and a thread may end it before the others.
  uint64_t exits_ = 0;         // A hash of what the threads that ended processes saw.
  uint32_t alternatives_ = 0;  // Of the last value choice.
};

Machine::Machine(Program program, search::Strategy strategy, uint64_t seed,
                 std::shared_ptr<search::Knowledge> knowledge)
    : state_(std::make_unique<State>(std::move(program), strategy, seed, std::move(knowledge))) {}
Machine::~Machine() = default;

explorer::Run Machine::run(world::Mode mode, const trace::Choices& script, bool) { return state_->run(mode, script); }
world::World& Machine::world() { return state_->world; }
uint64_t Machine::outcome() const { return state_->outcome(); }
Instruction Machine::instruction_at(uint64_t step) const { return state_->steps.at(step); }
uint64_t Machine::runs() const { return state_->runs; }

std::optional<std::map<uint64_t, uint32_t>> Machine::brute_force(uint64_t most_runs) {
  state_->keeps_forks = true;
  std::map<uint64_t, uint32_t> outcomes;
  std::vector<Fork> path;
  do {
    if (most_runs-- == 0) return std::nullopt;
    trace::Choices script;
    for (const Fork& fork : path) {
      if (fork.ordinal == kNone) {
        script.turns.push_back({fork.actor, 1});
      } else {
        script.picks.push_back({fork.actor, fork.ordinal, fork.value});
      }
    }
    const uint32_t preemptions = state_->run(world::Mode::kGuide, script).preemptions;
    uint32_t& fewest = outcomes.try_emplace(outcome(), preemptions).first->second;
    fewest = std::min(fewest, preemptions);
    path.insert(path.end(), state_->forks.begin() + std::ssize(path), state_->forks.end());
    while (!path.empty() && path.back().others.empty() && ++path.back().value >= path.back().alternatives)
      path.pop_back();
    if (!path.empty() && !path.back().others.empty()) {
      path.back().actor = path.back().others.back();
      path.back().others.pop_back();
    }
  } while (!path.empty());
  return outcomes;
}

}  // namespace rankle::toy
