// Busy loops that take steps. Each must let the others run, and one that provably goes nowhere is a polling loop.
//
// Now and then, an actor that has given way is watched for a few steps while it runs alone. If its registers and all
// memory come back to what they were, its next waits count as polls, and the world's rules for polling apply.
#include <utility>

#include "runtime/core/spin/fingerprint.h"
#include "runtime/core/spin/spin.h"
#include "runtime/core/steps.h"

namespace rankle::runtime::spin {
namespace {

using world::Timer;

constexpr uint32_t kLapsWatched = 200;
constexpr uint32_t kLongestBackoff = 255;
constexpr uint32_t kFirstTrust = 16;
constexpr uint32_t kLongestTrust = 8192;  // Far fewer polls than make a livelock.
constexpr uint32_t kStepsOfAPoll = 4;

struct Window {
  uint32_t left;
  uint32_t turns;
  uint32_t comparisons;
  Context anchor;
  uint64_t memory;
};

struct Watch {
  Window window;
  uint32_t trust;    // Polls that the last proof was good for.
  uint32_t polls;    // Of those, still to come.
  uint32_t backoff;  // Waits between windows. A proof reads all memory, so a loop that does work is seldom asked.
  uint32_t skips;
  uint64_t last_step;
  uint64_t calls;   // Since `last_step`.
  uint64_t offset;  // Bytes read since the last open or seek, which the kernel counts and the program may not.
};
Watch watches[trace::kMaxActors];

enum class Verdict : uint8_t { kOpen, kRepeats, kChanges, kDisturbed };

Verdict look(Watch& watch) {
  Window& window = watch.window;
  if (the_world().taken().turns.size() != window.turns) return Verdict::kDisturbed;
  if (--window.left == 0) return Verdict::kChanges;
  const Context context = context_of_caller();
  // The runtime's own frames leave litter in deeper ones, so the loop is compared at its outermost call.
  if (context.stack > window.anchor.stack || (window.left == kLapsWatched / 2 && window.comparisons == 0)) {
    window.anchor = context;
    window.comparisons = 0;
    return Verdict::kOpen;
  }
  if (context.hash != window.anchor.hash) return Verdict::kOpen;
  const uint64_t memory = trace::mix(hash_memory(context.stack), watch.offset);
  if (window.comparisons++ == 0) window.memory = memory;
  if (window.comparisons > 1 && memory == window.memory) return Verdict::kRepeats;
  return window.comparisons > 2 ? Verdict::kChanges : Verdict::kOpen;
}

void conclude(Watch& watch, Verdict verdict) {
  watch.window = {};
  if (verdict == Verdict::kRepeats) {
    watch.polls = watch.trust = std::clamp(2 * watch.trust, kFirstTrust, kLongestTrust);
    watch.backoff = 0;
    return;
  }
  if (verdict == Verdict::kChanges && watch.trust > 0) {
    the_world().note_progress();  // It has left the loop, so its polls so far say nothing.
    watch.trust = 0;
  }
  watch.skips = watch.backoff;
  watch.backoff = std::min(2 * watch.backoff + 1, kLongestBackoff);
}

}  // namespace

void give_way(const char* call, uint64_t site, ObjectId object) {
  auto& world = the_world();
  Watch& watch = watches[world.current()];
  const uint64_t epoch = world.state().epoch;
  const bool idle = std::exchange(world.me().streak_epoch, epoch) == epoch;
  if (!idle) watch.window.left = watch.trust = watch.polls = 0;
  if (watch.window.left > 0) {
    const Verdict verdict = look(watch);
    if (verdict == Verdict::kOpen) return;
    conclude(watch, verdict);
  }
  const bool polls = watch.polls > 0;
  const bool watched = idle && !polls && watch.skips == 0;
  if (polls) --watch.polls;
  if (idle && watch.skips > 0) --watch.skips;
  // With a deadline of its own, it wakes alone.
  const Nanos pause = trace::kMicrosecond + (watched ? 1 + world.current() : 0);
  wait({.call = call,
        .object = object,
        .deadline = world.now() + pause,
        .timer = polls ? Timer::kYield : Timer::kFairness,
        .site = site});
  if (world.state().epoch != epoch) return;
  if (watched) watch.window = {.left = kLapsWatched, .turns = world.taken().turns.size()};
  if (polls || watched) world.me().streak = most(Lap::kStep) - (polls ? kStepsOfAPoll : 0);
}

void note_call(const Syscall& call, long result) {
  auto& world = the_world();
  Watch& watch = watches[world.current()];
  if (call.number == SYS_read || call.number == SYS_readv) watch.offset += std::max(result, 0L);
  if (call.number == SYS_openat || call.number == SYS_lseek) watch.offset = 0;
  if (watch.last_step != world.scene().step) watch.calls = 0;
  if (world.me().quiet == 0 && is_suspected(Lap::kSystemCall, watch.calls++) &&
      is_suspected(Lap::kStep, world.me().streak += kStepsOfAPoll)) {
    give_way(call.name(), call.site());
  }
  watch.last_step = world.scene().step;
}

}  // namespace rankle::runtime::spin
