#include "gpu/faults.h"

#include "gpu/shared.h"

namespace rankle::gpu {
namespace {

using trace::FaultKind;

// A fault's rank is a process under --ranks, and otherwise a GPU.
bool aims_at(const trace::Fault& fault, const Context& context) {
  return fault.rank < 0 || fault.rank == (platform::settings().ranks > 1 ? platform::process_rank() : context.gpu);
}

// Without `nth`, the fault happens once, where the search picks.
bool is_due(uint32_t index, uint64_t count) {
  const trace::Fault& fault = platform::settings().faults[index];
  if (fault.nth != 0) return count == static_cast<uint64_t>(fault.nth);
  if (fault.kind == FaultKind::kSlowRank && fault.rank >= 0) return true;
  const Topic topic = subtopic(kNoTopic, "fault", index);
  platform::touch(topic, Access::kRead);
  uint32_t& placed = shared().faults_placed;
  if ((placed >> index & 1) != 0 || platform::choose(trace::ChoiceKind::kGpuFault, 2) == 0) return false;
  platform::touch(topic, Access::kWrite);
  placed |= 1U << index;
  return true;
}

}  // namespace

Strike strike_operation(const Context& context, FaultCounts& counts,
                        const std::function<bool(std::string_view)>& has_kind) {
  Strike strike;
  const auto& faults = platform::settings().faults;
  for (uint32_t index = 0; index < faults.size(); ++index) {
    const trace::Fault& fault = faults[index];
    const bool of_operations =
        fault.kind == FaultKind::kKill ? fault.in_collective : fault.kind != FaultKind::kFailedAllocation;
    if (!of_operations || !aims_at(fault, context)) continue;
    if (fault.collective[0] != '\0' && !has_kind(fault.collective)) continue;
    if (!is_due(index, ++counts[index])) continue;
    platform::note_fault_struck(index);
    strike.stuck |= fault.kind == FaultKind::kStuckCollective;
    strike.error |= fault.kind == FaultKind::kNcclError;
    strike.kill |= fault.kind == FaultKind::kKill;
    strike.delay += fault.delay;
  }
  return strike;
}

bool allocation_fails(Context& context) {
  ++context.allocations;
  const auto& faults = platform::settings().faults;
  for (uint32_t index = 0; index < faults.size(); ++index) {
    if (faults[index].kind != FaultKind::kFailedAllocation || !aims_at(faults[index], context)) continue;
    platform::touch(context.topic, Access::kWrite);
    if (!is_due(index, context.allocations)) continue;
    platform::note_fault_struck(index);
    if (detailed()) platform::describe_step(here(), "fails, as --fault failed-allocation asks");
    return true;
  }
  return false;
}

}  // namespace rankle::gpu
