#include "runtime/core/spin/stall.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "runtime/base/syscall.h"
#include "runtime/core/hooks.h"
#include "runtime/core/signals.h"
#include "runtime/core/steps.h"

namespace rankle::runtime::spin {
namespace {

using trace::kSecond;

constexpr uint32_t kDefaultSeconds = 120;
constexpr uint32_t kTightLoopShare = 6;
constexpr uint32_t kShortLook = 96;
constexpr uint32_t kLongestLook = 1 << 15;

struct Stall {
  uint64_t step;
  uint64_t schedule;
  Nanos began;
  uint32_t nudges;
  bool sprawls;
  uint32_t instruction_count;
  uintptr_t instructions[96];
};
Stall stall;

// The number in a variable of the environment, or 0. `prefix` ends in "=".
uint32_t number_in(std::string_view prefix) {
  uint32_t number = 0;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with(prefix)) std::from_chars(text.begin() + prefix.size(), text.end(), number);
  }
  return number;
}

Nanos limit() {
  if (const uint32_t seconds = number_in("RANKLE_SPIN_LIMIT="); seconds > 0) return seconds * kSecond;
  auto& world = the_world();
  const bool may_wait_for_others = world.my_process().threads > 1 || world.state().live_processes > 1;
  return kDefaultSeconds * kSecond / (!stall.sprawls && may_wait_for_others ? kTightLoopShare : 1);
}

[[noreturn]] void give_up(ucontext_t&) {
  lose_control(
      "a thread ran for a long time with no scheduling point, in a loop that changes its state. If it waits for "
      "another thread, build with -fsanitize=thread or add a yield; if it computes, set RANKLE_SPIN_LIMIT to its "
      "seconds");
}

}  // namespace

Nanos processor_time() {
  timespec time{};
  traceless_sys(SYS_clock_gettime, CLOCK_PROCESS_CPUTIME_ID, &time);
  return time.tv_sec * trace::kSecond + time.tv_nsec;
}

bool is_debugged() { return the_world().settings().stop_at != UINT64_MAX || number_in("RUNNING_UNDER_RR=") != 0; }

uint32_t note_nudge() {
  auto& world = the_world();
  const Nanos now = processor_time();
  if (stall.step != world.scene().step || stall.schedule != world.order().index || stall.nudges == 0) {
    stall = {.step = world.scene().step, .schedule = world.order().index, .began = now};
  }
  ++stall.nudges;
  if (now - stall.began > limit()) return continue_on_thread_stack(give_up), 0;
  // Longer looks find longer cycles. They come ever more seldom, so that a computation loses little.
  return std::min(kShortLook * (stall.nudges & -stall.nudges), kLongestLook);
}

void note_instruction(uintptr_t address) {
  const std::span known(stall.instructions, stall.instruction_count);
  if (stall.sprawls || std::find(known.begin(), known.end(), address) != known.end()) return;
  stall.instructions[stall.instruction_count++] = address;
  stall.sprawls = stall.instruction_count == std::size(stall.instructions);
}

void note_call_in_stall() { stall.sprawls = true; }

}  // namespace rankle::runtime::spin
