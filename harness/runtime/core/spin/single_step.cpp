// Threads that spin without any call, such as `while (!flag.load());` in a plain build.
//
// The nudge comes at a real time, so it must not decide anything. It only starts a trial, in which the processor traps
// after each instruction. If the registers and all memory come back to what they were, the thread goes round a cycle
// for ever, and it does not matter how many laps it made before the nudge. It then yields at the cycle's lowest
// address, which is the same in every run. Any other trial leaves no trace.
//
// A debugger needs those traps for itself. Under one, the state at one nudge is compared with that at later ones.
#include <utility>

#include "runtime/arch/context.h"
#include "runtime/base/elf.h"
#include "runtime/core/signals.h"
#include "runtime/core/spin/fingerprint.h"
#include "runtime/core/spin/spin.h"
#include "runtime/core/spin/stall.h"
#include "runtime/core/steps.h"
#include "runtime/core/trap.h"

namespace rankle::runtime::spin {
namespace {

constexpr uint32_t kFirstTrust = 64;
constexpr uint32_t kLongestTrust = 8192;

enum class Phase : uint8_t {
  kOff,
  kSeek,     // For registers that come back, by Brent's method.
  kMeasure,  // One lap, to see that memory comes back too, and to find the lowest address.
  kAlign,    // Up to that address.
};

using Place = std::pair<uintptr_t, uint64_t>;  // The instruction, and a hash of the registers.

struct Trial {
  Phase phase;
  uint32_t left;  // Instructions.
  uint32_t length;
  uint32_t power;
  Place anchor;
  Place lowest;
  uint64_t memory;
  uint32_t trust;  // After a yield, the registers alone are compared this many times.
  uint32_t yields;
};
constinit Trial trial{};

struct Sample {
  Place place;
  uint64_t step;
  uint64_t memory;
  Nanos time;
};
constinit Sample samples[64]{};

uint64_t idle_steps;  // Taken by threads of this process that only spun on.

Place place_of(const ucontext_t& context) { return {instruction_pointer(context), hash_registers(context)}; }

uint64_t memory_of(const ucontext_t& context) { return hash_memory(stack_pointer(context) - kRedZone); }

// The runtime is not part of the cycle's state.
bool can_step(const ucontext_t& context) {
  return !is_runtime_code(instruction_pointer(context)) && can_single_step(instruction_pointer(context));
}

void set_trap_flag(ucontext_t& context) {
  if (trial.phase != Phase::kOff && (trial.left == 0 || !can_step(context))) trial.phase = Phase::kOff;
  set_single_stepping(context, trial.phase != Phase::kOff);
}

// Returns whether the thread's state must still be what it was.
bool yield_once(uint64_t site) {
  auto& world = the_world();
  const uint64_t others = world.scene().step - idle_steps;
  const uint64_t handlers = handlers_run();
  note_poll("");
  yield("a spin loop", site);
  return world.scene().step - idle_steps == others + 1 && handlers_run() == handlers;
}

void yield_in_cycle(ucontext_t& context) {
  Trial mine = std::exchange(trial, {});
  for (bool unchanged = true; unchanged && mine.yields < mine.trust; ++mine.yields) {
    if (mine.yields > 0) ++idle_steps;
    unchanged = yield_once(mine.lowest.first);
  }
  trial = mine;
  trial.left = 4 * mine.length + 16;
  trial.phase = mine.yields < mine.trust ? Phase::kAlign : Phase::kMeasure;
  if (trial.phase == Phase::kMeasure) {
    trial.anchor = mine.lowest;
    trial.memory = memory_of(context);
  }
  set_trap_flag(context);
}

void advance(ucontext_t& context) {
  const Place place = place_of(context);
  --trial.left;
  if (trial.phase == Phase::kSeek) {
    note_instruction(place.first);
    ++trial.length;
    if (place == trial.anchor) {
      trial.phase = Phase::kMeasure;
      trial.left = 2 * trial.length + 2;
      trial.lowest = place;
      trial.memory = memory_of(context);
    } else if (trial.length >= trial.power) {
      trial.anchor = place;
      trial.power = 2 * trial.length;
      trial.length = 0;
    }
    return;
  }
  if (trial.phase == Phase::kMeasure) {
    trial.lowest = std::min(trial.lowest, place);
    if (place != trial.anchor) return;
    trial.phase = memory_of(context) == trial.memory ? Phase::kAlign : Phase::kOff;
    trial.trust = std::clamp(2 * trial.trust, kFirstTrust, kLongestTrust);
    trial.yields = 0;
  }
  if (trial.phase == Phase::kAlign && place == trial.lowest) continue_on_thread_stack(yield_in_cycle);
}

void compare_with_last_nudges(const ucontext_t& context) {
  constexpr Nanos kRealRun = 2 * trace::kMillisecond;  // A thread that sat at a breakpoint has not gone round.
  const Place place = place_of(context);
  Sample& sample = samples[place.second % std::size(samples)];
  const uint64_t step = the_world().scene().step;
  const bool seen = sample.place == place && sample.step == step;
  if (seen && processor_time() - sample.time < kRealRun) return;
  const uint64_t memory = seen ? memory_of(context) : 0;
  if (seen && memory == sample.memory) {
    continue_on_thread_stack([](ucontext_t& same) {
      while (yield_once(instruction_pointer(same))) {
      }
    });
  }
  sample = {place, step, memory, processor_time()};
}

}  // namespace

bool on_signal(int signal, siginfo_t* info, ucontext_t* context) {
  if (signal == protocol::kNudgeSignal) {
    if (is_single_stepping(*context) || is_runtime_code(instruction_pointer(*context)) || !in_control()) return true;
    const uint32_t instructions = note_nudge();
    if (instructions == 0) return true;
    // The virtual GPUs know themselves when a kernel spins.
    const Module module = Module::at(instruction_pointer(*context));
    if (module && module.name() == "librankle_cuda.so") return note_call_in_stall(), true;
    if (is_debugged()) return compare_with_last_nudges(*context), true;
    trial = {.phase = Phase::kSeek, .left = instructions};
    if (!can_step(*context)) note_call_in_stall();
  } else if (info->si_code != TRAP_TRACE) {
    return false;
  } else if (trial.phase != Phase::kOff) {
    advance(*context);
    if (trial.phase == Phase::kSeek && !can_step(*context)) note_call_in_stall();
  }
  set_trap_flag(*context);
  return true;
}

}  // namespace rankle::runtime::spin
