#include "runtime/core/random_instructions.h"

#include "runtime/arch/context.h"
#include "runtime/arch/random.h"
#include "runtime/base/syscall.h"
#include "runtime/core/places.h"
#include "runtime/core/steps.h"

namespace rankle::runtime {
namespace {

// Reading all of PyTorch's code would add seconds to each start. A run that then differs is blamed on rdrand.
constexpr uint64_t kLargestCode = 32 << 20;

void take_over(const Module& module) {
  const AddressRange code = module.range(PF_X);
  // std::random_device is replaced as a whole.
  if (code.size() > kLargestCode || !is_programs(module) || module.name().starts_with("libstdc++")) return;
  for (uintptr_t at = code.begin; (at = find_random_opcode({at, code.end})) != 0; ++at) {
    module.for_each_function_in({at, at + 1}, [&](AddressRange function) {
      for_each_instruction({function.begin, std::min(function.end, at + 1)}, [&](const Instruction& instruction, bool) {
        if (instruction.kind == InstructionKind::kRandom) make_random_instruction_trap(instruction);
      });
    });
  }
}

}  // namespace

void take_over_random_instructions() { Module::for_each(take_over); }

void take_over_random_instructions(AddressRange made_read_only) {
  for (const link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) {
    if (!made_read_only.holds(reinterpret_cast<uintptr_t>(map->l_ld)) || Module::at(map->l_ld)) continue;
    // A library that was linked for another address than 0 has no header there.
    if (char resident = 0; traceless_sys(SYS_mincore, map->l_addr, kPageSize, &resident) != 0) continue;
    take_over({map->l_name, map->l_addr, ElfImage({reinterpret_cast<const char*>(map->l_addr), kPageSize}).segments()});
  }
}

bool emulate_random_instruction(ucontext_t& context) {
  static uint64_t count;
  if (!give_random_number(context, trace::mix(trace::mix(the_world().settings().seed, local.process), count)))
    return false;
  ++count;
  return true;
}

}  // namespace rankle::runtime
