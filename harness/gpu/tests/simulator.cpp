#include "gpu/tests/simulator.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <random>

namespace rankle::gpu {
namespace {

constexpr size_t kStackBytes = 128 << 10;

void* map_zeroes(size_t bytes) {
  return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

struct Coroutine {
  enum State : uint8_t { kReady, kBlocked, kFinished };
  std::function<void()> body;
  bool is_thread = false;
  uint32_t weight = 1;  // Far apart, so that one actor often runs well ahead of another.
  State state = kReady;
  Nanos deadline = trace::kForever;
  Thread thread;
  std::unique_ptr<char[]> stack{new char[kStackBytes]};
  ucontext_t context{};
};

struct Simulation {
  explicit Simulation(uint64_t seed) : random(seed) {}

  std::mt19937_64 random;
  std::deque<Coroutine> actors;
  ActorId current = 0;
  ucontext_t scheduler{};
  Nanos now = 0;
  tests::Ending ending;
  Process process;
  void* shared_root = nullptr;
  std::vector<std::unique_ptr<std::byte[]>> shared_blocks;
  std::vector<std::span<std::byte>> mappings;
};

Simulation* simulation = nullptr;

world::Settings& mutable_settings() {
  static auto* const settings = static_cast<world::Settings*>(map_zeroes(sizeof(world::Settings)));
  return *settings;
}

Coroutine& me() { return simulation->actors[simulation->current]; }
void give_way() { swapcontext(&me().context, &simulation->scheduler); }

void run_body() {
  me().body();
  me().state = Coroutine::kFinished;
}

// kNone if nothing can run, even after a wait.
ActorId pick() {
  auto& actors = simulation->actors;
  uint64_t total = 0;
  ActorId picked = kNone;
  ActorId earliest = 0;
  for (ActorId id = 0; id < actors.size(); ++id) {
    if (actors[id].deadline < actors[earliest].deadline) earliest = id;
    if (actors[id].state != Coroutine::kReady) continue;
    total += actors[id].weight;
    if (simulation->random() % total < actors[id].weight) picked = id;
  }
  if (picked != kNone || actors[earliest].deadline == trace::kForever) return picked;
  platform::advance_clock(actors[earliest].deadline);
  platform::wake(earliest);
  return earliest;
}

}  // namespace

tests::Ending tests::simulate(uint64_t seed, uint32_t gpus, const std::function<void()>& main) {
  mutable_settings().gpus = gpus;
  mutable_settings().ranks = 1;
  mutable_settings().edition = trace::kCurrentEdition;
  mutable_settings().stall_limit = trace::kSecond;
  Simulation run(seed);
  simulation = &run;
  start_thread(0, main);
  while (!run.ending.finding.has_value() && (run.current = pick()) != kNone) swapcontext(&run.scheduler, &me().context);
  for (const Coroutine& actor : run.actors) {
    const bool is_stuck = actor.is_thread && actor.state != Coroutine::kFinished;
    run.ending.hangs |=
        is_stuck && run.ending.finding.value_or(trace::FindingKind::kSyncStall) == trace::FindingKind::kSyncStall;
  }
  for (const std::span<std::byte> mapping : run.mappings) munmap(mapping.data(), mapping.size());
  return run.ending;
}

void tests::start_thread(int device, std::function<void()> body) {
  const ActorId actor = platform::spawn("", [device, body = std::move(body)] {
    thread().origin = {.call = "a test", .actor = platform::self()};
    initialize();
    make_current(*primary_context(device));
    body();
  });
  simulation->actors[actor].is_thread = true;
}

namespace platform {

const world::Settings& settings() { return mutable_settings(); }

world::Journal& journal() {
  static auto* const one = static_cast<world::Journal*>(map_zeroes(sizeof(world::Journal)));
  return *one;
}

const char* environment(const char*) { return nullptr; }
void print(int, std::string_view) {}
Process& process() { return simulation->process; }
Thread& thread() { return me().thread; }
ActorId self() { return simulation->current; }
bool has_finished(ActorId actor) { return simulation->actors[actor].state == Coroutine::kFinished; }
ProcessId process_id() { return 0; }
int process_rank() { return 0; }
Fate fate(ProcessId) { return Fate::kAlive; }
Nanos now() { return simulation->now; }
void advance_clock(Nanos to) { simulation->now = std::max(now(), to); }
void step(trace::OpKind, const Origin&, Topic, Access) { give_way(); }
void touch(Topic, Access) {}
bool searches_exhaustively() { return false; }
void enable(Topic) {}
void follow(Topic) {}
void label(Topic, std::string_view) {}
void describe_step(const Origin&, std::string_view) {}
StackId capture_stack() { return 0; }

void block(const Sleep& sleep) {
  me().state = Coroutine::kBlocked;
  me().deadline = sleep.deadline;
  give_way();
}

void wake(ActorId id) {
  Coroutine& actor = simulation->actors[id];
  if (actor.state == Coroutine::kBlocked) actor.state = Coroutine::kReady;
  actor.deadline = trace::kForever;
}

ActorId spawn(std::string_view, std::function<void()> body) {
  Coroutine& actor = simulation->actors.emplace_back();
  actor.body = std::move(body);
  actor.weight = 1U << simulation->random() % 4 * 3;
  getcontext(&actor.context);
  actor.context.uc_stack = {.ss_sp = actor.stack.get(), .ss_size = kStackBytes};
  actor.context.uc_link = &simulation->scheduler;
  makecontext(&actor.context, run_body, 0);
  return simulation->actors.size() - 1;
}

void end_startup() {}
void note_progress() {}
void note_poll(std::string_view, Hang) {}
uint32_t choose(trace::ChoiceKind, uint32_t alternatives) { return simulation->random() % alternatives; }
std::optional<uint32_t> sample(uint32_t alternatives) { return choose(trace::ChoiceKind::kGpuRule, alternatives); }

void report(trace::FindingKind kind, std::string_view summary, uint64_t cause) {
  simulation->ending = {.finding = kind, .summary = std::string(summary), .cause = cause};
  give_way();
  std::abort();
}

void note_fault_struck(uint32_t) {}
void lose_control(std::string_view why) {
  std::fprintf(stderr, "%s\n", std::string(why).c_str());
  std::abort();
}

void die_by_fault() { lose_control("the simulator has one process"); }
void call_program(const std::function<void()>& function) { function(); }

uint64_t reserve(uint64_t bytes) {
  return reinterpret_cast<uint64_t>(
      simulation->mappings.emplace_back(static_cast<std::byte*>(map_zeroes(bytes)), bytes).data());
}

void discard(uint64_t address, uint64_t bytes) { madvise(reinterpret_cast<void*>(address), bytes, MADV_DONTNEED); }
void protect(uint64_t, uint64_t, Rights) {}
void discard_shared(uint64_t, uint64_t) { lose_control("the simulator shares no memory"); }
void alias(uint64_t, uint64_t, uint64_t) { lose_control("the simulator shares no memory"); }
void unalias(uint64_t, uint64_t) { lose_control("the simulator shares no memory"); }
void* shared_allocate(size_t bytes) { return simulation->shared_blocks.emplace_back(new std::byte[bytes]).get(); }
void shared_release(void*, size_t) {}
void*& shared_root() { return simulation->shared_root; }

}  // namespace platform
}  // namespace rankle::gpu
