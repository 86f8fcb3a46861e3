// Virtual time: timers, and telling a polling loop that will end from one that will not.
//
// A loop that polls may be counting, or watching the clock, in memory that rankle does not see. So it is given both
// many polls and a long time before it is called a livelock. To get there quickly, sleeps are stretched once the
// program has polled for long, which is no more than a slow machine does.
#include "world/world.h"

namespace rankle::world {
namespace {

using trace::kMillisecond;
using trace::kSecond;

struct Patience {
  uint32_t before_stretching;
  uint32_t before_livelock;
};
constexpr Patience kPatient{20'000, 120'000};
constexpr Patience kHasty{100, 300};
constexpr Nanos kLivelockTime = kSecond * 86400 * 30;
constexpr Nanos kLongestStretch = 3600 * kSecond;
constexpr uint32_t kPollsOfAPoller = 16;
// libstdc++'s atomic waits yield four times before they sleep, and a lost wake-up needs the sleep to come first.
constexpr uint32_t kFreeYields = 4;

bool is_yield(Timer timer) { return timer == Timer::kYield || timer == Timer::kFairness; }

bool is_poller(const Actor& actor, uint64_t epoch) {
  if (actor.kind == ActorKind::kService) return true;
  return actor.timer != Timer::kWork && actor.timer != Timer::kFairness && actor.polls_epoch == epoch &&
         actor.polls >= kPollsOfAPoller;
}

}  // namespace

void World::start_timer(ActorId actor, Nanos deadline, Timer timer) {
  actors_[actor].deadline = deadline;
  actors_[actor].timer = timer;
  timers_.push_back(actor);
  sift_timer(timers_.size() - 1);
  if (timer == Timer::kSleep || timer == Timer::kTimeout) note_deadline(deadline);
}

void World::stop_timer(ActorId actor) {
  const uint32_t slot = actors_[actor].timer_slot;
  if (slot == kNone) return;
  actors_[actor].timer_slot = kNone;
  timers_[slot] = timers_.back();
  timers_.pop_back();
  if (slot < timers_.size()) sift_timer(slot);
}

void World::sift_timer(uint32_t slot) {
  const ActorId actor = timers_[slot];
  const auto earlier = [&](ActorId a, ActorId b) {
    return actors_[a].deadline != actors_[b].deadline ? actors_[a].deadline < actors_[b].deadline : a < b;
  };
  const auto move_from = [&](uint32_t other) {
    timers_[slot] = timers_[other];
    actors_[timers_[slot]].timer_slot = slot;
    slot = other;
  };
  while (slot > 0 && earlier(actor, timers_[(slot - 1) / 2])) move_from((slot - 1) / 2);
  for (uint32_t child = 0; (child = 2 * slot + 1) < timers_.size(); move_from(child)) {
    if (child + 1 < timers_.size() && earlier(timers_[child + 1], timers_[child])) ++child;
    if (!earlier(timers_[child], actor)) break;
  }
  timers_[slot] = actor;
  actors_[actor].timer_slot = slot;
}

Nanos World::earliest_deadline(bool (*counts)(const Actor&, uint64_t epoch)) const {
  Nanos earliest = next_alarm();
  for (const ActorId actor : timers_) {
    if (counts(actors_[actor], state_.epoch)) earliest = std::min(earliest, actors_[actor].deadline);
  }
  return earliest;
}

void World::count_poll(Actor& actor) {
  if (actor.polls_epoch != state_.epoch) actor.polls = 0;
  actor.polls_epoch = state_.epoch;
  if (++actor.polls < kPollsOfAPoller) state_.idle_since = state_.now;
  if (actor.kind != ActorKind::kService) state_.idle_polls = std::max(state_.idle_polls, actor.polls);
}

bool World::yield_must_wait() {
  if (me().polls_epoch == state_.epoch && me().polls >= kFreeYields) return true;
  count_poll(me());
  return false;
}

void World::fire_timers() {
  while (!timers_.empty() && actors_[timers_[0]].deadline <= state_.now) {
    const ActorId id = timers_[0];
    Actor& actor = actors_[id];
    stop_timer(id);
    if (!is_yield(actor.timer)) state_.yielding_since = state_.now;
    if (actor.timer == Timer::kWork) {
      note_progress();
    } else if (actor.timer != Timer::kFairness) {
      count_poll(actor);
    }
    interrupt(id);
    actor.wake = Wake::kTimeout;
  }
  if (state_.alarms > 0) fire_alarms();
}

// How far time goes when the first timer is due at `deadline`. May end the schedule instead.
Nanos World::stretched(Nanos deadline) {
  if (timers_.empty()) return deadline;
  const Actor& first = actors_[timers_[0]];
  const bool hasty = order_.hasty || first.hang == Hang::kBehindFault;
  const Patience& patience = hasty ? kHasty : kPatient;
  if (state_.idle_polls >= patience.before_stretching) {
    const Nanos limit = earliest_deadline([](const Actor& actor, uint64_t epoch) { return !is_poller(actor, epoch); });
    const Nanos idle = state_.now - state_.idle_since;
    if (limit == kForever && state_.idle_polls >= patience.before_livelock && idle >= kLivelockTime) {
      end(Ending::kOnlyPolling);
    }
    return std::max(deadline, std::min(limit, state_.now + std::min(idle / 64, kLongestStretch)));
  }
  if (first.timer != Timer::kYield) return deadline;
  // A loop of yields takes ever longer turns, up to the moment at which somebody else wakes.
  const Nanos limit = earliest_deadline([](const Actor& actor, uint64_t) { return actor.timer != Timer::kYield; });
  return std::max(deadline, std::min(limit, state_.now + std::min((state_.now - state_.yielding_since) / 8, kSecond)));
}

bool World::pass_time() {
  const bool only_services =
      std::all_of(timers_.begin(), timers_.end(), [&](ActorId a) { return actors_[a].kind == ActorKind::kService; });
  if (only_services && state_.alarms == 0) return false;
  const Nanos deadline = std::min(next_alarm(), timers_.empty() ? kForever : actors_[timers_[0]].deadline);
  const Nanos target = stretched(deadline);
  if (over()) return true;
  if (timers_.empty() || actors_[timers_[0]].timer != Timer::kFairness) state_.busy_steps = 0;
  state_.now = std::max(state_.now, target);
  state_.idle = true;
  fire_timers();
  state_.idle = false;
  return true;
}

void World::age() {
  // Work that goes on and on may be waiting for a sleeper to stop it, so sleeps, but not timeouts, get shorter.
  constexpr uint32_t kStepsPerDoubling = 1 << 14;
  const Nanos sleep = earliest_deadline([](const Actor& actor, uint64_t) { return actor.timer == Timer::kSleep; });
  const Nanos timeout = earliest_deadline([](const Actor& actor, uint64_t) { return actor.timer == Timer::kTimeout; });
  Nanos tick = kMillisecond;
  if (sleep < timeout) {
    const Nanos hurried = kMillisecond << std::min(state_.busy_steps / kStepsPerDoubling, 30U);
    tick = std::clamp(sleep - state_.now, tick, hurried);
    if (state_.now + tick >= sleep) state_.busy_steps = 0;
  }
  state_.now += tick;
  fire_timers();
}

}  // namespace rankle::world
