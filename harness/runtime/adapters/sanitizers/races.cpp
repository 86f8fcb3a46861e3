// The functions that read a report are those of compiler-rt's tsan_debugging.cpp, which LLDB uses too.
#include "runtime/adapters/sanitizers/races.h"

#include <algorithm>

#include "protocol/sanitizer_names.h"
#include "runtime/adapters/sanitizers/openmp.h"
#include "runtime/arch/patch.h"
#include "runtime/core/hooks.h"
#include "runtime/core/places.h"
#include "runtime/core/steps.h"
#include "runtime/core/trap.h"

namespace rankle::runtime::sanitizers {
namespace {

constexpr size_t kDepth = 128;

uintptr_t on_report;
int (*get_data)(void* report, const char** kind, int* count, int* stacks, int* accesses, int* locations, int* mutexes,
                int* threads, int* unique_threads, uintptr_t* sleep_trace, size_t depth);
int (*get_access)(void* report, size_t index, int* thread, uintptr_t* address, int* size, int* writes, int* atomic,
                  uintptr_t* trace, size_t depth);
int (*get_thread)(void* report, size_t index, int* thread, uint64_t* tid, int* running, const char** name, int* parent,
                  uintptr_t* trace, size_t depth);
int (*get_location)(void* report, size_t index, const char** kind, uintptr_t* address, uintptr_t* start, size_t* size,
                    int* thread, int* fd, int* suppressable, uintptr_t* trace, size_t depth);

// Return addresses, innermost first, up to a zero.
struct Trace {
  uintptr_t addresses[kDepth + 1] = {};

  // The sanitizer repeats an address for each call that was inlined there.
  std::span<const uintptr_t> frames() {
    uintptr_t* end = std::unique(addresses, std::find(addresses, addresses + kDepth, 0));
    *end = 0;
    return {addresses, end};
  }

  world::StackId intern() {
    trace::FixedVector<world::RawFrame, kDepth> raw{};
    for (const uintptr_t address : frames()) {
      if (!is_runtime_code(address)) raw.push_back(to_raw_frame(address - 1));
    }
    return the_world().journal().intern(raw);
  }
};

struct MemoryAccess {
  int thread = 0;
  uintptr_t address = 0;
  int size = 0;
  int writes = 0;
  int atomic = 0;
  Trace trace;

  // The access itself, and the call of the library function in which it may be.
  std::span<const uintptr_t> sites() { return trace.frames().first(std::min<size_t>(trace.frames().size(), 2)); }
};

struct Report {
  void* raw;
  std::string_view kind;
  int accesses = 0;
  int locations = 0;
  int threads = 0;
};

Report read_report(void* raw) {
  Report report{raw};
  const char* kind = nullptr;
  int unused = 0;
  Trace sleep;
  get_data(raw, &kind, &unused, &unused, &report.accesses, &report.locations, &unused, &report.threads, &unused,
           sleep.addresses, kDepth);
  report.kind = kind;
  return report;
}

ActorId actor_of(const Report& report, int thread) {
  auto& world = the_world();
  if (thread == 0) return world.my_process().main;
  for (int index = 0; index < report.threads; ++index) {
    int id = 0;
    int unused = 0;
    uint64_t tid = 0;
    const char* name = nullptr;
    Trace created;
    get_thread(report.raw, index, &id, &tid, &unused, &name, &unused, created.addresses, kDepth);
    for (ActorId actor = 0; id == thread && actor < world.actors().size(); ++actor) {
      if (static_cast<uint64_t>(world.actors()[actor].tid) == tid) return actor;
    }
  }
  return kNone;
}

// The stand-in GPU libraries order their own memory, and their streams, through the world, which the sanitizer does not
// see.
bool is_in_stand_in(uintptr_t address) {
  if (is_runtime_code(address)) return false;  // It calls main().
  const Module module = Module::at(address);
  const std::string_view path = module ? module.path() : "";
  return !path.empty() && std::string_view(the_world().settings().preload).find(path) != std::string_view::npos;
}

void remember_sites(MemoryAccess& access) {
  auto& known = shared().station.racy_sites;
  for (const uintptr_t address : access.sites()) {
    const uint64_t site = site_name(address);
    if (!known.full() && std::find(known.begin(), known.end(), site) == known.end()) known.push_back(site);
  }
}

// Says what the memory is, and fills `origin` with where it was made, if that is known.
Text<> describe_memory(const Report& report, uintptr_t address, Trace& origin, ActorId& maker) {
  char buffer[256];
  if (const std::string_view name = variable_at(address, buffer, sizeof buffer); !name.empty()) return Text(name);
  if (report.locations == 0) return Text("memory");
  const char* kind = nullptr;
  uintptr_t global = 0;
  uintptr_t start = 0;
  size_t size = 0;
  int thread = 0;
  int fd = 0;
  int unused = 0;
  get_location(report.raw, 0, &kind, &global, &start, &size, &thread, &fd, &unused, origin.addresses, kDepth);
  maker = actor_of(report, thread);
  const std::string_view where = kind;
  if (where == "heap") return Text("byte ", address - start, " of a heap block of ", size, " bytes");
  if (where == "fd") return Text("file descriptor ", fd);
  return Text(where == "stack" ? "a local variable" : where == "tls" ? "a thread-local variable" : "a global variable");
}

[[noreturn]] void report_race(const Report& report, MemoryAccess& later, MemoryAccess& earlier) {
  auto& world = the_world();
  const auto add_evidence = [&](std::string_view text, ActorId actor, Trace& trace) {
    world.journal().add(world::Note{.kind = world::NoteKind::kEvidence,
                                    .actor = actor,
                                    .text = world.journal().intern(text),
                                    .stack = trace.intern()});
  };
  if (world.settings().detailed) {
    Trace origin;
    ActorId maker = kNone;
    const Text memory = describe_memory(report, later.address, origin, maker);
    for (MemoryAccess* access : {&earlier, &later}) {
      const bool frees = access == &earlier && report.kind.starts_with("heap-use-after-free");
      const char* verb = frees ? "frees " : access->writes != 0 ? "writes " : "reads ";
      add_evidence(Text(access->atomic != 0 ? "atomically " : "", verb, memory.view()),
                   access == &later ? world.current() : actor_of(report, access->thread), access->trace);
    }
    if (!origin.frames().empty()) add_evidence(protocol::kOriginLabel, maker, origin);
  }
  // Either access may come first.
  uint64_t cause = 0;
  for (MemoryAccess* access : {&earlier, &later}) {
    uint64_t place = 0;
    for (const uintptr_t address : access->sites()) place = trace::mix(place, site_name(address));
    cause += place;
  }
  report_finding(trace::FindingKind::kDataRace, {}, cause);
}

// Stands in for __tsan::OnReport. True keeps the sanitizer from printing the report, and from failing at exit.
bool handle_report(void* raw, bool suppressed) {
  if (!in_control()) return suppressed;
  auto& world = the_world();
  const Report report = read_report(raw);
  if (report.accesses != 2) {
    if (!suppressed)
      world.journal().remark(Text("ThreadSanitizer also reported a ", report.kind, ", which is no race."));
    return true;
  }
  MemoryAccess accesses[2];
  for (MemoryAccess& access : accesses) {
    get_access(raw, &access - accesses, &access.thread, &access.address, &access.size, &access.writes, &access.atomic,
               access.trace.addresses, kDepth);
    const auto sites = access.sites();
    const ActorId actor = actor_of(report, access.thread);
    const bool on_stream = actor != kNone && world.actors()[actor].kind == world::ActorKind::kStream;
    if (on_stream || openmp::is_own_access(access.trace.frames()) ||
        std::any_of(sites.begin(), sites.end(), is_in_stand_in))
      return true;
  }
  for (MemoryAccess& access : accesses) remember_sites(access);
  if (!suppressed && !world.settings().ignore_races) report_race(report, accesses[0], accesses[1]);
  world.journal().remark("ThreadSanitizer's races were suppressed, and their accesses became scheduling points.");
  return true;
}

}  // namespace

void offer_for_reports(std::string_view name, uintptr_t function) {
  const auto keep = [&](std::string_view wanted, auto& pointer) {
    if (name == wanted) pointer = reinterpret_cast<std::remove_reference_t<decltype(pointer)>>(function);
  };
  keep("_ZN6__tsan8OnReportEPKNS_10ReportDescEb", on_report);
  keep("__tsan_get_report_data", get_data);
  keep("__tsan_get_report_mop", get_access);
  keep("__tsan_get_report_thread", get_thread);
  keep("__tsan_get_report_loc", get_location);
}

bool take_over_reports() {
  return on_report != 0 && get_data != nullptr && get_access != nullptr && get_thread != nullptr &&
         get_location != nullptr && replace_function(on_report, reinterpret_cast<uintptr_t>(handle_report));
}

}  // namespace rankle::runtime::sanitizers
