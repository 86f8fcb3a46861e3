#include "runtime/core/alarms.h"

#include "runtime/core/signals.h"
#include "runtime/core/spin/stall.h"
#include "runtime/core/steps.h"
#include "runtime/core/trap.h"

namespace rankle::runtime {
namespace {

// Real time decides here, and does not repeat. So a computation that may well end is left alone.
constexpr Nanos kShortestComputation = 500 * trace::kMillisecond;
constexpr greg_t kTrapFlag = 0x100;

struct Computation {
  uint64_t step;
  uint64_t schedule;
  Nanos began;
  uint64_t step_after_alarm;
} computation;

// Names the coming alarm across schedules.
uint64_t name_of_alarm() {
  auto& world = the_world();
  uint64_t name = world.scene().actors[world.current()].lineage;
  const Nanos next = world.next_alarm();
  for (const world::Alarm& alarm : world.alarms()) {
    if (alarm.at == next) name = trace::mix(name, alarm.times_set);
  }
  return name | 1;
}

void await_alarm(ucontext_t& context) {
  auto& world = the_world();
  note_unsearched("An alarm interrupted a long computation, at whichever instruction it had reached.",
                  Risk::kCouldHideBug);
  wait({.call = "a long computation",
        .deadline = world.next_alarm(),
        .timer = world::Timer::kWork,
        .interruptible = true});
  computation.step_after_alarm = world.scene().step;
  handle_signals(&context);
}

}  // namespace

bool interrupt_for_alarm(const ucontext_t& context) {
  if (!in_control()) return false;
  auto& world = the_world();
  const greg_t* r = context.uc_mcontext.gregs;
  if (is_runtime_code(r[REG_RIP]) || (r[REG_EFL] & kTrapFlag) != 0 || world.settings().first_edition()) return false;
  if (world.next_alarm() == kForever || world.me().kind != world::ActorKind::kThread || world.me().hides_steps)
    return false;

  const Nanos now = spin::processor_time();
  if (computation.step != world.scene().step || computation.schedule != world.order().index || computation.began == 0) {
    computation = {world.scene().step, world.order().index, now, computation.step_after_alarm};
  }
  const Nanos least = computation.step == computation.step_after_alarm ? 0 : kShortestComputation;
  // Later schedules need not compute for so long again.
  auto& outlasted = world.outlasted_alarms();
  const bool is_known = std::find(outlasted.begin(), outlasted.end(), name_of_alarm()) != outlasted.end();
  if (!is_known && now - computation.began < std::max(world.next_alarm() - world.now(), least)) return false;
  if (!is_known && !outlasted.full()) outlasted.push_back(name_of_alarm());
  continue_on_thread_stack(await_alarm);
  return true;
}

}  // namespace rankle::runtime
