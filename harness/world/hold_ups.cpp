// Hold-ups: a thread that could run stands still while time passes, as it does on a busy machine. Without them a timer
// would fire only when everybody waits.
#include "world/world.h"

namespace rankle::world {
namespace {

// The alternatives of ChoiceKind::kHoldUp, shortest first. Those between the last two here double, one after another.
constexpr uint32_t kUntilTimer = 1;
constexpr uint32_t kPastTimer = 2;
constexpr uint32_t kAllThatIsLeft = 7;

constexpr uint32_t kMostInAProof = 3;
constexpr uint32_t kFirstOrdinalOfWriter = kFirstHoldUp + 2 * kHoldUpsOfAKind;
constexpr uint32_t kFirstOrdinalOfUnlocker = kFirstHoldUp + 3 * kHoldUpsOfAKind;

constexpr uint64_t kSlowShare = 4;
constexpr Nanos kEmptyFileTime = 20 * trace::kMillisecond;
constexpr Nanos kSlowUnlockerTime = 100 * trace::kMillisecond;

bool waits_for_time(const Actor& actor) {
  return actor.kind == ActorKind::kThread && (actor.timer == Timer::kSleep || actor.timer == Timer::kTimeout);
}

}  // namespace

void World::note_deadline(Nanos deadline) {
  if (!is_proving() || deadline - state_.now > settings_.max_delay - state_.delay || deadline <= state_.now) return;
  // Any step that comes later may be held up until then.
  for (ProcessId id = 0; id < processes_.size(); ++id) touch_whole_process(id);
}

// Exhaustive search tries the shortest and the longest, a few times in a schedule.
uint32_t World::hold_up_in_proof(bool for_poll) {
  if (state_.hold_ups >= (for_poll ? 1 : kMostInAProof)) {
    if (for_poll) {
      journal_.note_unsearched("After a hold-up, a loop that polls was taken to wait.", Risk::kHarmless);
    } else {
      journal_.note_unsearched(
          "No schedule had more than three hold-ups. With --max-delay 0 a proof covers a machine that is never late.",
          Risk::kCouldHideBug);
    }
    return 0;
  }
  constexpr uint32_t kTried[] = {0, kUntilTimer, kAllThatIsLeft};
  return kTried[searcher_.choose(scene_, trace::ChoiceKind::kHoldUp, std::size(kTried))];
}

Nanos World::choose_hold_up() {
  Actor& actor = me();
  const uint32_t ordinal = kFirstHoldUp | actor.steps;
  const Nanos left = settings_.max_delay - state_.delay;
  const Nanos alarm = next_alarm();
  if (std::min(alarm, timers_.empty() ? kForever : actors_[timers_[0]].deadline) - state_.now > left) return 0;
  if (!state_.searching || actor.kind != ActorKind::kThread || actor.quiet > 0) return 0;

  Nanos deadline = alarm;
  bool for_poll = false;
  for (const ActorId id : timers_) {
    const Actor& sleeper = actors_[id];
    if (!waits_for_time(sleeper) || sleeper.deadline >= deadline) continue;
    deadline = sleeper.deadline;
    for_poll = sleeper.polls_epoch == state_.epoch && sleeper.polls > 0;
    if (id == timers_[0]) break;
  }
  const Nanos until_timer = deadline - state_.now;
  if (until_timer > left || until_timer <= 0) return 0;

  const uint32_t value = decide({current(), ordinal}, kAllThatIsLeft + 1, [&] {
    return is_proving() ? hold_up_in_proof(for_poll)
                        : searcher_.choose(scene_, trace::ChoiceKind::kHoldUp, kAllThatIsLeft + 1);
  });
  if (value == 0) return 0;
  const Nanos past_timer = std::min(until_timer + trace::kMicrosecond, left);
  const Nanos delay = value == kUntilTimer  ? until_timer
                      : value == kPastTimer ? past_timer
                                            : std::max(past_timer, left >> (kAllThatIsLeft - value));
  state_.delay += delay;
  ++state_.hold_ups;
  return delay;
}

// Exhaustive search needs none: it tries builds that take no time in every place.
bool World::decide_if_slow(trace::ChoiceKind kind, uint32_t first_ordinal, std::string_view purpose) {
  const auto search = [&]() -> uint32_t {
    return !is_proving() && is_in_share(kSlowShare, purpose) ? searcher_.choose(scene_, kind, 2) : 0;
  };
  return decide({current(), first_ordinal | me().steps}, 2, search) != 0;
}

Nanos World::hold_up_writer(bool opens) {
  if (settings_.max_delay - state_.delay <= kEmptyFileTime || me().quiet > 0 || !state_.searching) return 0;
  Nanos delay = 0;
  if (state_.slow_writer == current()) {
    // It is picked for the open again, and then for the first write.
    if (++state_.slow_writes == 2) delay = kEmptyFileTime, state_.slow_writer = kNone;
  } else if (opens && state_.slow_writer == kNone && state_.slow_writes == 0 && actors_.size() > 1) {
    if (decide_if_slow(trace::ChoiceKind::kSlowWriter, kFirstOrdinalOfWriter, "writer"))
      delay = trace::kMicrosecond, state_.slow_writer = current();
  }
  state_.delay += delay;
  return delay;
}

Nanos World::hold_up_unlocker() {
  const Nanos delay = std::min(settings_.max_delay - state_.delay, kSlowUnlockerTime);
  if (delay <= 0 || me().quiet > 0 || !state_.searching || state_.slow_unlocker_until != 0 || actors_.size() < 2)
    return 0;
  if (!decide_if_slow(trace::ChoiceKind::kSlowUnlocker, kFirstOrdinalOfUnlocker, "unlocker")) return 0;
  state_.slow_unlocker_until = state_.now + delay;
  state_.delay += delay;
  return delay;
}

}  // namespace rankle::world
