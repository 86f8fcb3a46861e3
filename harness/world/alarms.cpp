// Timers that send signals.
#include "world/world.h"

namespace rankle::world {

Alarm* World::add_alarm(const Alarm& alarm) {
  if (alarms_.full()) return nullptr;
  alarms_.push_back(alarm);
  Alarm* place = std::ranges::upper_bound(alarms_.begin(), alarms_.end() - 1, alarm.process, {}, &Alarm::process);
  std::rotate(place, alarms_.end() - 1, alarms_.end());
  return place;
}

Alarm* World::find_alarm(int32_t id) {
  for (Alarm& alarm : alarms_) {
    if (alarm.process == me().process && alarm.id == id) return &alarm;
  }
  return nullptr;
}

void World::set_alarm(Alarm& alarm, Nanos at, Nanos interval) {
  state_.alarms += static_cast<int>(at != kForever) - static_cast<int>(alarm.at != kForever);
  alarm.at = at;
  alarm.interval = interval;
  ++alarm.times_set;
  note_deadline(at);
}

void World::remove_alarms(ProcessId process, int32_t first, int32_t last) {
  const Alarm* kept = std::remove_if(alarms_.begin(), alarms_.end(), [&](const Alarm& alarm) {
    const bool goes = alarm.process == process && alarm.id >= first && alarm.id <= last;
    if (goes && alarm.at != kForever) --state_.alarms;
    return goes;
  });
  alarms_.resize(kept - alarms_.begin());
}

Nanos World::next_alarm() const {
  Nanos earliest = kForever;
  if (state_.alarms == 0) return earliest;
  for (const Alarm& alarm : alarms_) earliest = std::min(earliest, alarm.at);
  return earliest;
}

void World::fire_alarms() {
  for (Alarm& alarm : alarms_) {
    if (alarm.at > state_.now) continue;
    if (alarm.id == Alarm::kOfSetitimer) {
      set_alarm(alarm, alarm.interval > 0 ? state_.now + alarm.interval : kForever, alarm.interval);
      force_signal(alarm.process, kNone, alarm.signal);
      continue;
    }
    // A timer has one signal on its way at most, which counts the other expirations: timer_getoverrun(2).
    const Nanos missed = alarm.interval > 0 ? (state_.now - alarm.at) / alarm.interval : 0;
    set_alarm(alarm, alarm.interval > 0 ? alarm.at + (missed + 1) * alarm.interval : kForever, alarm.interval);
    PendingSignal* pending = std::ranges::find_if(signals_, [&](const PendingSignal& other) {
      return other.process == alarm.process && other.signal.code == SI_TIMER && other.signal.sender == alarm.id;
    });
    if (pending != signals_.end()) {
      pending->signal.overrun = static_cast<int32_t>(std::min<Nanos>(pending->signal.overrun + missed + 1, INT32_MAX));
    } else if (alarm.signal.number != 0) {
      Signal signal = alarm.signal;
      signal.overrun = static_cast<int32_t>(std::min<Nanos>(missed, INT32_MAX));
      force_signal(alarm.process, alarm.thread, signal);
    }
  }
}

}  // namespace rankle::world
