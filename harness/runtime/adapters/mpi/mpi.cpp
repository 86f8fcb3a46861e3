// MPI libraries wait by spinning in a progress engine, over shared memory and with counters that hide the cycle. So
// each idle turn of the engine is a poll, and each call of MPI is a scheduling point. Open MPI's engine is
// opal_progress, and MPICH's calls UCX's in every turn.
#include "runtime/arch/detour.h"
#include "runtime/base/elf_file.h"
#include "runtime/base/real.h"
#include "runtime/core/steps.h"

namespace rankle::runtime::mpi {
namespace {

char names[1024][48];  // Of the functions with a detour, which holds the index.
uint32_t name_count;
const char* last_calls[trace::kMaxActors];
const char* attached;  // The library's path.

bool contains_any(std::string_view name, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return name.find(part) != std::string_view::npos; });
}

// A loop of these polls. Any other call shows that the program has moved on.
bool only_asks(std::string_view name) { return contains_any(name, {"_Test", "_Iprobe", "_Improbe", "_get_status"}); }
bool is_local(std::string_view name) {
  return contains_any(
      name, {"_Wti", "_rank", "_size", "2c", "2f", "_Type_", "_Info_", "_Get_count", "_Group_", "_attr", "_T_"});
}

ObjectId messages() { return the_world().object(ObjectKind::kOther, kNone, trace::hash_text("MPI")); }

void before_call(const Detour& detour, Caller& caller) {
  if (!in_control()) return;
  const char* name = names[detour.size << 8 | detour.operation];
  last_calls[the_world().current()] = name;
  if (the_world().settings().detailed) the_world().label(messages(), "MPI's messages");
  end_startup();
  step({.kind = OpKind::kChannel, .object = messages(), .site = caller.return_address}, name);
  if (!only_asks(name)) the_world().note_progress();
}

void attach(const Module& library) {
  ElfFile(library.file()).for_each_function([&](std::string_view name, const Elf64_Sym& symbol) {
    if (!name.starts_with("MPI_") || is_local(name) || symbol.st_size < 16 || name_count == std::size(names)) return;
    const Detour detour{before_call, static_cast<uint8_t>(name_count >> 8), static_cast<uint8_t>(name_count)};
    name.copy(names[name_count], sizeof names[0] - 1);
    if (add_detour(library.bias() + symbol.st_value, detour)) ++name_count;
  });
}

// The function may belong to a library that was opened with RTLD_LOCAL, or that has been closed and opened again.
template <class Function>
Function* find_real(Function*& cache, std::string_view library, const char* name) {
  if (const Module known = Module::at(cache); known && known.name().starts_with(library)) return cache;
  cache = nullptr;
  Module::for_each([&](const Module& module) {
    const bool is_mpi = module.name().starts_with("libmpi.") || module.name().starts_with("libmpich.");
    if (is_mpi && in_control() && std::exchange(attached, module.path()) != module.path()) attach(module);
    if (!module.name().starts_with(library)) return;
    ElfFile(module.file()).for_each_function([&](std::string_view function, const Elf64_Sym& symbol) {
      if (function == name) cache = reinterpret_cast<Function*>(module.bias() + symbol.st_value);
    });
  });
  return find_next(cache, name);
}

void after_turn(bool was_busy, uint64_t site) {
  if (!in_control()) return;
  auto& world = the_world();
  note_unsearched("MPI's ranks were switched at its calls and while it waited, and not inside its own queues.",
                  Risk::kCouldHideBug);
  world.touch(messages(), Access::kWrite);
  if (was_busy) return world.note_progress();
  note_poll("another rank");
  const char* call = last_calls[world.current()];
  yield(call != nullptr ? call : "MPI", site);
}

}  // namespace

// Before version 5 it returns nothing, so its result is only passed on.
RANKLE_ENTRY int opal_progress() {
  static decltype(&opal_progress) engine;
  const int events = find_real(engine, "libopen-pal", "opal_progress")();
  after_turn(false, RANKLE_SITE);
  return events;
}

// Only so that MPICH's calls are known from the first one on.
RANKLE_ENTRY int8_t ucp_worker_create(void* context, const void* parameters, void** worker) {
  static decltype(&ucp_worker_create) create;
  return find_real(create, "libucp", "ucp_worker_create")(context, parameters, worker);
}

RANKLE_ENTRY unsigned ucp_worker_progress(void* worker) {
  static decltype(&ucp_worker_progress) engine;
  const unsigned events = find_real(engine, "libucp", "ucp_worker_progress")(worker);
  after_turn(events > 0, RANKLE_SITE);
  return events;
}

}  // namespace rankle::runtime::mpi
