// gpu/platform.h over the preloaded runtime.
#include <pthread.h>
#include <sys/mman.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "gpu/host_access.h"
#include "protocol/station.h"
#include "runtime/core/api.h"
#include "runtime/entry/cuda/entry.h"

namespace rankle::gpu::platform {
namespace {

using runtime::the_world;

// Host functions run on a stream's stack, and so do PyTorch's CPU kernels, which expect a thread's usual size.
size_t stream_stack_bytes() { return size_t{cuda::has_pytorch_adapter() ? 8U : 1U} << 20; }

trace::ObjectId object_of(Topic topic) {
  return topic != kNoTopic ? the_world().object(world::ObjectKind::kGpu, kNone, topic) : kNone;
}

void* run_actor(void* body) {
  cuda::enter_library();
  (*std::unique_ptr<std::function<void()>>(static_cast<std::function<void()>*>(body)))();
  cuda::leave_library();
  return nullptr;
}

}  // namespace

const world::Settings& settings() { return the_world().settings(); }
world::Journal& journal() { return the_world().journal(); }
const char* environment(const char* name) { return std::getenv(name); }

void print(int descriptor, std::string_view bytes) {
  std::FILE* file = descriptor == 1 ? stdout : stderr;
  std::fwrite(bytes.data(), 1, bytes.size(), file);
  std::fflush(file);
}

Process& process() { return lasting<Process>(); }

Thread& thread() {
  [[gnu::tls_model("initial-exec")]] static thread_local Thread* mine = nullptr;
  if (mine == nullptr) mine = new Thread();
  return *mine;
}

ActorId self() { return the_world().current(); }
bool has_finished(ActorId actor) { return the_world().actors()[actor].state == world::ActorState::kFinished; }
ProcessId process_id() { return the_world().me().process; }
int process_rank() { return the_world().my_process().rank; }

Fate fate(ProcessId process) {
  const world::Process& other = the_world().processes()[process];
  if (the_world().state().io != kNone) the_world().touch(the_world().state().io, Access::kRead);
  if (other.state == world::ProcessState::kRunning) return Fate::kAlive;
  return other.killed_by_fault ? Fate::kKilled : Fate::kEnded;
}

Nanos now() { return the_world().now(); }
void advance_clock(Nanos to) { the_world().spend(std::max<trace::Nanos>(to - now(), 0)); }

void step(trace::OpKind kind, const Origin& origin, Topic topic, Access access) {
  close_behind_stream();
  runtime::step({.kind = kind, .access = access, .object = object_of(topic), .site = origin.site}, origin.call);
}

void touch(Topic topic, Access access) {
  if (topic != kNoTopic) the_world().touch(object_of(topic), access);
}

bool searches_exhaustively() {
  return the_world().state().searcher_on && the_world().order().strategy == search::Strategy::kExhaustive;
}

void enable(Topic topic) {
  if (searches_exhaustively()) touch(topic, Access::kWrite);
}

void follow(Topic topic) {
  if (searches_exhaustively()) the_world().searcher().on_follow(the_world().scene(), object_of(topic));
}

void label(Topic topic, std::string_view name) { the_world().label(object_of(topic), name); }

void describe_step(const Origin& origin, std::string_view detail) {
  world::StepRecord& step = journal().last_step();
  step.call = journal().intern(origin.call);
  step.detail = journal().intern(detail);
  step.stack = origin.stack;
}

StackId capture_stack() { return runtime::capture_stack(); }

void block(const Sleep& sleep) {
  const auto describe = [&](runtime::WaitReport& report) {
    const Blocked blocked = sleep.describe();
    report.what << blocked.what;
    report.hang = blocked.hang;
    report.stack = blocked.stack;
    for (const ActorId blocker : blocked.blockers) {
      if (blocker != kNone && !report.blockers.full()) report.blockers.push_back(blocker);
    }
  };
  close_behind_stream();
  runtime::wait({.call = sleep.origin.call,
                 .object = sleep.until_a_process_ends ? the_world().state().io : kNone,
                 .deadline = sleep.deadline,
                 .timer = sleep.timer,
                 .site = sleep.origin.site,
                 .describe = describe});
}

void wake(ActorId actor) { the_world().wake(actor); }

ActorId spawn(std::string_view name, std::function<void()> body) {
  const runtime::Quiet quiet;
  const ActorId actor = the_world().actors().size();
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stream_stack_bytes());
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  sigset_t blocked;  // The program's own threads take its signals.
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT}) sigdelset(&blocked, fault);
  pthread_attr_setsigmask_np(&attributes, &blocked);
  runtime::mark_next_thread(world::ActorKind::kStream, name);
  pthread_t handle;
  const int error = pthread_create(&handle, &attributes, run_actor, new std::function<void()>(std::move(body)));
  pthread_attr_destroy(&attributes);
  if (error != 0) lose_control(text("there is no room for the thread of ", name));
  if (settings().detailed) describe_step(here(), text("starts ", name));
  return actor;
}

void end_startup() { the_world().end_startup(); }
void note_progress() { the_world().note_progress(); }
void note_poll(std::string_view what, Hang hang) { runtime::note_poll(what, hang); }
uint32_t choose(trace::ChoiceKind kind, uint32_t alternatives) { return the_world().choose(kind, alternatives); }

std::optional<uint32_t> sample(uint32_t alternatives) {
  if (!the_world().state().searching) return std::nullopt;
  if (!searches_exhaustively()) return choose(trace::ChoiceKind::kGpuRule, alternatives);
  ++the_world().me().choices;  // A replay makes the choice, and must give the later ones the same numbers.
  return 0;
}

void report(trace::FindingKind kind, std::string_view summary, uint64_t cause) {
  runtime::report_finding(kind, summary, cause);
}
void note_fault_struck(uint32_t index) {
  reinterpret_cast<protocol::Shared*>(protocol::kWorldAddress)->station.faults_struck |= 1U << index;
}

void lose_control(std::string_view why) { runtime::lose_control(why); }
void die_by_fault() { runtime::die_by_fault(); }

uint64_t reserve(uint64_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return 0;
  madvise(start, bytes, MADV_NOHUGEPAGE);
  return reinterpret_cast<uint64_t>(start);
}

void discard(uint64_t address, uint64_t bytes) { madvise(reinterpret_cast<void*>(address), bytes, MADV_DONTNEED); }

void discard_shared(uint64_t address, uint64_t bytes) {
  if (madvise(bytes_at(address), bytes, MADV_REMOVE) != 0) std::memset(bytes_at(address), 0, bytes);
}

// With an old size of 0, mremap leaves a shared mapping where it is, and makes a second one.
void alias(uint64_t address, uint64_t shared_address, uint64_t bytes) {
  if (mremap(bytes_at(shared_address), 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, bytes_at(address)) == MAP_FAILED) {
    lose_control("this kernel's mremap cannot map shared device memory twice");
  }
}

void unalias(uint64_t address, uint64_t bytes) {
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
  if (mmap(bytes_at(address), bytes, PROT_READ | PROT_WRITE, kFlags, -1, 0) == MAP_FAILED) {
    lose_control("shared device memory cannot be unmapped; vm.max_map_count may be too low");
  }
}

void* shared_allocate(size_t bytes) {
  void* block = the_world().heap().allocate(bytes);
  if (block == nullptr)
    lose_control("unfinished collectives and shared device memory do not fit in rankle's shared memory");
  return block;
}

void shared_release(void* block, size_t bytes) { the_world().heap().release(block, bytes); }
void*& shared_root() { return the_world().heap().root<void*>(world::Tenant::kGpu); }

}  // namespace rankle::gpu::platform
