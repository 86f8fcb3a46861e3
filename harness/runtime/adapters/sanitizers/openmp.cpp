// One rule serves every construct of both runtimes. A thread that goes into the runtime, by a call or by returning from
// a region or a task, takes a step and then releases. While it is inside it acquires all that has been released.
//
// That is more order than OpenMP promises, so a correct program has no race. Two pieces of code that OpenMP leaves
// unordered still race in any schedule where one runs while the other waits at its step.
#include "runtime/adapters/sanitizers/openmp.h"

#include <bitset>

#include "runtime/arch/detour.h"
#include "runtime/arch/patch.h"
#include "runtime/base/elf_file.h"
#include "runtime/base/words.h"
#include "runtime/core/hooks.h"
#include "runtime/core/steps.h"

extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __tsan_acquire(void*);
[[gnu::weak, gnu::visibility("default")]] void __tsan_release(void*);
}

namespace rankle::runtime::sanitizers::openmp {
namespace {

constexpr uint32_t kDeepest = 1024;

struct Member {
  bool inside;  // It may have come out since. Acquiring too much is safe.
  bool leads;   // It has called the runtime from outside any region.
  uint32_t depth;
  uint32_t callbacks;
  std::bitset<kDeepest> is_callback;  // By depth.
};
constinit Member members[4096]{};  // Later threads take the place of earlier ones.

AddressRange runtime_code;
constinit AddressRange interceptors{UINTPTR_MAX, 0};
uintptr_t function_entry, function_exit, thread_finish, fork_interceptor;
uint64_t order;  // Its address names the sanitizer's clock.

Member& me() { return members[the_world().current() % std::size(members)]; }

void acquire_if_inside() {
  if (me().inside) __tsan_acquire(&order);
}

void go_in(const char* call, uint64_t site) {
  auto& world = the_world();
  me().inside = false;
  if (world.my_process().threads > 1) {
    const ObjectId object = object_at(ObjectKind::kOther, &order);
    if (world.settings().detailed) world.label(object, "the OpenMP runtime");
    step({.kind = OpKind::kTryLock, .object = object, .site = site}, call);
  }
  __tsan_release(&order);
  __tsan_acquire(&order);
}

void before_call(const Detour&, Caller& caller) {
  if (!in_control() || runtime_code.holds(caller.return_address)) return;
  go_in("OpenMP", caller.return_address);
  me().inside = true;
  me().leads |= me().callbacks == 0;
}

void before_function(const Detour&, Caller& caller) {
  if (!in_control()) return;
  Member& member = me();
  const bool is_callback = runtime_code.holds(caller.argument[0]);
  member.is_callback[++member.depth % kDeepest] = is_callback;
  member.inside = false;
  if (!is_callback) return;
  ++member.callbacks;
  __tsan_acquire(&order);
}

void after_function(const Detour&, Caller& caller) {
  if (!in_control()) return;
  Member& member = me();
  member.inside = false;
  if (!member.is_callback[member.depth-- % kDeepest]) return;
  go_in("end of an OpenMP region or task", caller.return_address);
  member.inside = --member.callbacks > 0 || member.leads;
}

// The sanitizer must not be called during these.
void before_fork(const Detour&, Caller&) {
  if (in_control()) me().inside = false;
}
void before_finish(const Detour&, Caller&) {
  if (in_control()) me() = {};
}

bool gives_order(std::string_view name) {
  if (name.starts_with("omp_"))
    return contains(name, "set_") ? contains(name, "_lock")
                                  : name.starts_with("omp_test_") || name.starts_with("omp_fulfill");
  if (name.starts_with("GOMP_")) return !name.starts_with("GOMP_PLUGIN");
  // A detour would not keep the floating-point arguments of the atomics.
  return name.starts_with("__kmpc_") && !name.starts_with("__kmpc_atomic_") && !contains(name, "_for_static_") &&
         !contains(name, "_thread_num");
}

void must_detour(uintptr_t function, std::string_view name, decltype(Detour::before) before) {
  if (function == 0 || !add_detour(function, {before}))
    lose_control(Text("rankle cannot patch ", name, ", so ThreadSanitizer would not see OpenMP's order"));
}

}  // namespace

void offer(std::string_view name, AddressRange function) {
  if (name == "__tsan_func_entry") function_entry = function.begin;
  if (name == "__tsan_func_exit") function_exit = function.begin;
  if (name == "__interceptor_fork") fork_interceptor = function.begin;
  if (name == "_ZN6__tsan12ThreadFinishEPNS_11ThreadStateE") thread_finish = function.begin;
  if (name.starts_with("__interceptor_"))
    interceptors = {std::min(interceptors.begin, function.begin), std::max(interceptors.end, function.end)};
}

void attach() {
  if (!runtime_code.empty() || the_world().settings().first_edition()) return;
  Module::for_each([](const Module& module) {
    const std::string_view file = module.name();
    const bool is_runtime = file.starts_with("libgomp") || file.starts_with("libiomp5") ||
                            file.starts_with("libomp.") || file.starts_with("libomp-");
    if (!is_runtime || !runtime_code.empty()) return;
    runtime_code = module.range(PF_X);
    runtime::openmp::note_thread(runtime_code.begin);  // Its threads start in the sanitizer.
    ElfFile(module.file()).for_each_function([&](std::string_view name, const Elf64_Sym& symbol) {
      if (symbol.st_size >= kJumpSize && gives_order(name) && !contains(name, "."))
        must_detour(module.bias() + symbol.st_value, name, before_call);
    });
  });
  if (runtime_code.empty()) return;
  must_detour(function_entry, "__tsan_func_entry", before_function);
  must_detour(function_exit, "__tsan_func_exit", after_function);
  must_detour(fork_interceptor, "fork", before_fork);
  must_detour(thread_finish, "ThreadFinish", before_finish);
  me().leads = true;  // If the runtime was loaded late, this thread is in it, and makes its first team.
  on_resume = acquire_if_inside;
}

bool is_own_access(std::span<const uintptr_t> frames) {
  const auto caller = std::ranges::find_if(frames, [](uintptr_t frame) { return !interceptors.holds(frame); });
  return caller != frames.end() && runtime_code.holds(*caller);
}

}  // namespace rankle::runtime::sanitizers::openmp
