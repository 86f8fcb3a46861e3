// LLVM's OpenMP waits for tasks in a loop that makes no call out of the library, and that draws a random victim to
// steal from in each lap. Its state never comes back, so it is not seen to spin. The function that it calls in each
// lap, __kmp_execute_tasks_32 in kmp_tasking.cpp, has no symbol in packaged builds, and is found from that loop.
#include "runtime/arch/decoder.h"
#include "runtime/arch/detour.h"
#include "runtime/base/elf_file.h"
#include "runtime/base/words.h"
#include "runtime/core/hooks.h"
#include "runtime/core/spin/spin.h"
#include "runtime/core/steps.h"

namespace rankle::runtime::openmp {
namespace {

constexpr uint32_t kLapsOfAWait = 8;

bool attached;
uint64_t last_step;
uint32_t laps;  // Since then.

void before_lap(const Detour&, Caller& caller) {
  if (!in_control()) return;
  if (last_step != the_world().scene().step) laps = 0;
  if (++laps >= kLapsOfAWait) spin::give_way("a wait for OpenMP tasks", caller.return_address);
  last_step = the_world().scene().step;
}

// What the function calls in its shortest loop that has a call, or 0.
uintptr_t callee_in_loop(AddressRange function) {
  uintptr_t callee = 0, shortest = UINTPTR_MAX;
  Instruction call;
  for (uintptr_t address = function.begin; address < function.end;) {
    const Instruction next = decode(address);
    if (next.size == 0) break;
    if (next.kind == InstructionKind::kCall) call = next;
    if (next.kind == InstructionKind::kBranch && next.target <= call.address && address - next.target < shortest) {
      shortest = address - next.target;
      callee = call.memory.empty() ? call.target : 0;
    }
    address = next.end();
  }
  return callee;
}

}  // namespace

void note_thread(uintptr_t address) {
  if (attached || the_world().settings().first_edition()) return;
  const Module module = Module::at(address);
  if (!module || !(module.name().starts_with("libomp") || module.name().starts_with("libiomp"))) return;
  attached = true;
  ElfFile(module.file()).for_each_function([&](std::string_view name, const Elf64_Sym& symbol) {
    if (name != "__kmpc_omp_taskwait") return;
    const uintptr_t start = module.bias() + symbol.st_value;
    if (const uintptr_t callee = callee_in_loop({start, start + symbol.st_size})) add_detour(callee, {before_lap});
  });
}

}  // namespace rankle::runtime::openmp
